"""Where the user's keys and logins are, and which of them a sandboxed command may not use."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from harness.core.paths import read_text
from harness.core.process_spec import ProcessSpec, Sandbox
from harness.process import other_logins


@dataclass(frozen=True)
class Login:
    """One kind of login. A path starts at `~`, `{config}`, `{runtime}` or the root, or is a `$VARIABLE`."""

    name: str
    locations: str
    tokens: str = ""
    """The environment variables that hold the login itself."""
    channels: str = ""
    """The environment variables that lead to a program which acts for the user."""
    missed: str = ""
    """A pattern for the errors that programs print when this login is missing."""
    used_by: str = ""
    """A pattern for the words in an agent CLI's settings by which it reaches its model with this login."""


_HELPER = r"""(apiKeyHelper|apiKey['"]: *['"]!)[^\n,]*"""
"""The start of a command from which an agent CLI gets its key."""
AGENT_CLIS = Login(
    "an agent CLI's login",
    "~/.claude ~/.claude.json ~/.codex ~/.gemini ~/.pi ~/.local/share/opencode/auth.json {config}/opencode "
    "{config}/github-copilot $CLAUDE_CONFIG_DIR $CODEX_HOME $PI_CODING_AGENT_DIR ~/.qwen ~/.copilot "
    "{config}/cursor/auth.json {config}/goose ~/.local/share/amp/secrets.json ~/.aider.conf.yml",
)
GIT_PASSWORDS = "~/.git-credentials"
"""In `readable` it stands for all of git's passwords: also its helpers, and those in its settings."""
GIT = Login(
    "git's stored passwords",
    "~/.git-credentials {config}/git/credentials ~/.git-credential-cache ~/.cache/git/credential ~/.gcm "
    "$VSCODE_GIT_IPC_HANDLE",
    channels="GIT_ASKPASS VSCODE_GIT_IPC_HANDLE",
    missed="could not read (Username|Password) for",
)
PERSONAL = (
    Login(
        "your SSH keys",
        "~/.ssh $SSH_AUTH_SOCK ~/.1password {runtime}/ssh-agent.socket {runtime}/openssh_agent {runtime}/gcr",
        channels="SSH_AUTH_SOCK SSH_ASKPASS",
        missed=r"Permission denied \(publickey|Host key verification failed|authentication agent"
        "|connecting to agent",
    ),
    Login(
        "your signing keys",
        "~/.gnupg $GNUPGHOME {runtime}/gnupg",
        missed="No secret key|gpg failed to",
        used_by=rf"{_HELPER}\b(gpg|pass|gopass) ",
    ),
    GIT,
    Login(
        "your login to GitHub",
        "{config}/gh $GH_CONFIG_DIR {config}/hub",
        "GH_TOKEN GITHUB_TOKEN GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN GH_PAT GITHUB_PAT "
        "GITHUB_ACCESS_TOKEN GITHUB_PERSONAL_ACCESS_TOKEN",
        missed="gh auth login",
        used_by=rf"copilot|{_HELPER}\bgh ",
    ),
    Login(
        "your login to GitLab",
        "{config}/glab-cli",
        "GITLAB_TOKEN GITLAB_ACCESS_TOKEN GL_TOKEN",
        missed="glab auth login",
    ),
    Login("your login to Gitea", "{config}/tea", "GITEA_TOKEN GITEA_SERVER_TOKEN FORGEJO_TOKEN"),
    Login(
        "your login to AWS",
        "~/.aws $AWS_SHARED_CREDENTIALS_FILE $AWS_WEB_IDENTITY_TOKEN_FILE ~/.boto ~/.s3cfg",
        "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN",
        missed=r"Unable to locate credentials|Could not load credentials|config profile \(.*\) could not be",
        used_by=rf"bedrock|_USE_MANTLE|_USE_ANTHROPIC_AWS|{_HELPER}\baws ",
    ),
    Login(
        "your login to Google Cloud",
        "{config}/gcloud $CLOUDSDK_CONFIG $GOOGLE_APPLICATION_CREDENTIALS",
        "CLOUDSDK_AUTH_ACCESS_TOKEN GOOGLE_OAUTH_ACCESS_TOKEN",
        missed="default credentials|gcloud auth",
        used_by=rf"vertex|application_credentials|{_HELPER}\bgcloud ",
    ),
    Login(
        "your login to Azure",
        "~/.azure $AZURE_CONFIG_DIR",
        "AZURE_CLIENT_SECRET ARM_CLIENT_SECRET",
        missed="az login",
        used_by=rf"foundry|{_HELPER}\baz ",
    ),
    Login(
        "your login to Kubernetes",
        "~/.kube $KUBECONFIG /run/secrets/kubernetes.io",
        missed="localhost:8080 was refused|Invalid kube-config|no configuration has been provided",
    ),
    Login(
        "your login to a cloud",
        "~/.oci ~/.terraform.d/credentials.tfrc.json ~/.fly/config.yml {config}/doctl {config}/rclone "
        "~/.local/share/com.vercel.cli/auth.json {config}/netlify/config.json {config}/.wrangler/config "
        "~/.wrangler/config ~/.pulumi/credentials.json ~/.databrickscfg {config}/hcloud {config}/scw "
        "{config}/configstore/firebase-tools.json {config}/linode-cli ~/.railway/config.json ~/.aliyun "
        "~/.bluemix ~/.supabase/access-token {config}/openstack",
        "DIGITALOCEAN_ACCESS_TOKEN CLOUDFLARE_API_TOKEN FLY_API_TOKEN HEROKU_API_KEY VERCEL_TOKEN "
        "NETLIFY_AUTH_TOKEN PULUMI_ACCESS_TOKEN HCLOUD_TOKEN SCW_SECRET_KEY FIREBASE_TOKEN LINODE_TOKEN "
        "LINODE_CLI_TOKEN RAILWAY_TOKEN SUPABASE_ACCESS_TOKEN",
    ),
    Login(
        "Docker",
        "/var/run/docker.sock $DOCKER_HOST $CONTAINER_HOST ~/.docker $DOCKER_CONFIG {runtime}/docker.sock "
        "{runtime}/podman {runtime}/containers/auth.json {config}/containers/auth.json /run/podman "
        "/run/containerd ~/.colima ~/.orbstack/run ~/.rd/docker.sock",
        channels="DOCKER_HOST CONTAINER_HOST",
        missed="(?i:docker (daemon|API|environment))|DockerException|container runtime strategy",
    ),
    Login(
        "your password manager",
        "~/.password-store ~/.vault-token ~/.local/share/keyrings ~/Library/Keychains {config}/op "
        "{config}/sops {runtime}/keyring {runtime}/bus {runtime}/systemd",
        "VAULT_TOKEN OP_SERVICE_ACCOUNT_TOKEN BW_SESSION",
        used_by=_HELPER,
    ),
    Login(
        "your browser's and shell's data",
        "~/.bash_history ~/.zsh_history ~/.mozilla {config}/google-chrome {config}/chromium "
        "~/.local/share/fish/fish_history ~/.python_history ~/.node_repl_history ~/.psql_history "
        "~/.mysql_history {config}/BraveSoftware {config}/microsoft-edge "
        "~/Library/Cookies ~/Library/Application%20Support/Google/Chrome "
        "~/Library/Application%20Support/Firefox",
    ),
    AGENT_CLIS,
)
"""Hidden from agents, checks and commit hooks."""
FOR_BUILDS = Login(
    "package registries and databases",
    "~/.netrc $NETRC ~/.pgpass ~/.my.cnf ~/.npmrc ~/.yarnrc.yml ~/.pypirc ~/.gem/credentials "
    "~/.cargo/credentials ~/.cargo/credentials.toml ~/.m2/settings.xml ~/.gradle/gradle.properties "
    "~/.cache/huggingface/token {config}/pypoetry/auth.toml ~/.terraform.d {runtime} /run/dbus /run/secrets",
)
"""Hidden only in the strict sandbox."""
_REGISTRY_SETTINGS = (".npmrc", ".yarnrc.yml", ".m2/settings.xml")
_SHELL_SETTINGS = Login(
    "your shell's settings",
    "~/.profile ~/.bashrc ~/.bash_profile ~/.bash_login ~/.bash_aliases ~/.zshenv ~/.zprofile ~/.zshrc "
    "~/.zlogin {config}/zsh/.zshenv {config}/zsh/.zshrc {config}/fish/config.fish "
    "{config}/fish/fish_variables {config}/fish/conf.d ~/.bashrc.d ~/.zshrc.d ~/.zsh ~/.oh-my-zsh/custom",
)
"""Hidden only where one has a login's token, which any shell that reads it would get back."""
_SHORTEST_TOKEN = 16
"""A shorter value is a placeholder for an emulator, such as "test"."""


def login_paths(login: Login) -> Iterator[tuple[str, str]]:
    """Yield a pair for each path of a login: the `readable` entry that names it, and the path."""
    home = str(Path.home())
    roots = {
        "{config}": (f"{home}/.config", os.environ.get("XDG_CONFIG_HOME")),
        "{runtime}": (f"/run/user/{os.getuid()}", os.environ.get("XDG_RUNTIME_DIR")),
        "~": (home,),
    }
    for location in login.locations.split():
        if location.startswith("$"):
            yield from ((location, path) for path in paths_of([location]))
            continue
        root, slash, rest = location.replace("%20", " ").partition("/")
        for folder in dict.fromkeys(filter(None, roots[root])) if root else [""]:
            yield entry_for(path := f"{folder}{slash}{rest}", home), path


def entry_for(path: str, home: str | None = None) -> str:
    """Return a path as a person would write it in `readable`."""
    start = f"{home or Path.home()}/"
    return f"~/{path.removeprefix(start)}" if path.startswith(start) else path


def paths_of(entries: Iterable[str]) -> Iterator[str]:
    """Yield the paths that entries of `readable` refer to."""
    for entry in entries:
        if re.fullmatch(r"\$\w+", entry):
            named = os.environ.get(entry[1:], "").removeprefix("unix://").split(os.pathsep)
            yield from (os.path.abspath(path) for path in named if path and not path.startswith("//"))
        else:
            yield os.path.expanduser(os.path.expandvars(entry))


def entries_of(login: Login) -> list[str]:
    """Return the entries of `readable` that give a command the whole of a login."""
    variables = (f"${name}" for name in f"{login.tokens} {login.channels}".split())
    return list(dict.fromkeys([*(entry for entry, _ in login_paths(login)), *variables]))


def for_agent(spec: ProcessSpec, settings: str, *, known: bool) -> ProcessSpec:
    """Return a process spec in which an agent's own program keeps the logins that reach its model.

    `settings` is the text that says how it logs in. One that is not `known` may be or start any agent CLI.
    """
    spec = spec.model_copy(deep=True)
    if spec.sandbox:
        text = " ".join([settings, *(name for name in (*os.environ, *spec.env) if "_USE_" in name)])
        needed = [login for login in PERSONAL if login.used_by and re.search(login.used_by, text, re.I)]
        for login in needed if known else [*needed, AGENT_CLIS]:
            spec.sandbox.readable += entries_of(login)
        # A known CLI's settings name many tools, so there only the command that gives its key counts.
        text = " ".join(one[0] for one in re.finditer(_HELPER, text)) if known else text
        spec.sandbox.other_logins = [
            login
            for login in spec.sandbox.other_logins
            if not re.search(rf"(?i)(?<![a-z]){re.escape(other_logins.tool_of(login))}(?![a-z])", text)
        ]
    return spec


def unlisted_logins() -> list[Path]:
    """Return the files that look like logins, apart from those of the tools that are listed here."""
    names = "|".join(name for login in PERSONAL for name in login.tokens.split())
    sets_token = rf"""\b({names})[= :]["']?[\w+.-][\w+/.=~-]{{{_SHORTEST_TOKEN - 1}}}"""
    known = {path for login in PERSONAL for _, path in login_paths(login)}
    found = other_logins.find(known)
    known |= {path for _, path in login_paths(FOR_BUILDS)}
    shell = other_logins.shell_files([path for _, path in login_paths(_SHELL_SETTINGS)], known)
    return list(dict.fromkeys([*found, *(Path(path) for path, text in shell if re.search(sets_token, text))]))


def all_paths() -> list[str]:
    """Return the paths of the logins that any kind of sandbox hides, whether or not they exist."""
    listed = (path for login in (*PERSONAL, FOR_BUILDS) for _, path in login_paths(login))
    return [*listed, *map(str, (*unlisted_logins(), netrc_copies()))]


def hidden_paths(sandbox: Sandbox) -> list[str]:
    """Return the paths of the logins that this kind of sandbox hides, whether or not they exist."""
    if sandbox.keeps_logins and not sandbox.strict:
        return []
    logins, further = [*PERSONAL], [*sandbox.hidden, *sandbox.other_logins]
    if sandbox.strict:
        logins, further = [*logins, FOR_BUILDS], [*further, netrc_copies()]
    return [*(path for login in logins for _, path in login_paths(login)), *map(str, further)]


def netrc_copies() -> Path:
    """Return the folder for copies of .netrc that have only the logins of package registries."""
    return platformdirs.user_state_path("worktree-harness") / "netrc"


def allowed_paths(sandbox: Sandbox) -> list[str]:
    """Return the exceptions to `hidden_paths`."""
    return [*map(str, sandbox.own_logins or []), *([] if sandbox.strict else paths_of(sandbox.readable))]


def hidden_variables(sandbox: Sandbox, worktree: Path) -> set[str]:
    """Return the environment variables that hold a hidden login, except those that a registry needs."""
    if sandbox.keeps_logins and not sandbox.strict:
        return set()
    names = (name for login in PERSONAL for name in login.tokens.split())
    held = {name for name in names if len(os.environ.get(name, "")) >= _SHORTEST_TOKEN}
    if held and not sandbox.strict:
        # Only the user's own files count: an agent can write the worktree's.
        folders = [Path.home(), *(path for path in sandbox.protected if not path.is_relative_to(worktree))]
        texts = [read_text(folder / name) for folder in folders for name in _REGISTRY_SETTINGS]
        held -= set(re.findall(r"\w+", " ".join(texts)))
    held |= {name for login in PERSONAL for name in login.channels.split() if name in os.environ}
    readable, allowed = [] if sandbox.strict else sandbox.readable, set(allowed_paths(sandbox))
    return {
        name for name in held if f"${name}" not in readable and allowed.isdisjoint(paths_of([f"${name}"]))
    }
