"""Agents, checks and hooks have none of the user's logins and cannot push, and ordinary work goes on."""

# ruff: noqa: F811

import base64
import json
import re
import socket
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.github_server import script
from tests.support.processes import each_sandbox  # noqa: F401
from tests.support.project import Project

pytestmark = [pytest.mark.real, pytest.mark.usefixtures("each_sandbox")]

PASSWORD = "made-up-password"
LOGINS = (".ssh/id_ed25519", ".gnupg/private", ".config/gh/hosts.yml", ".aws/credentials", ".git-credentials")


def hire(crew, writer=None, reviewer="approve", **settings):
    crew.hire(writer, reviewer, sandbox="required", writable=[str(crew.folder)], max_rework=0, **settings)


def everyone_runs(project, crew, command, **settings):
    """Run a task whose every seat runs a command, and return what each one's printed."""
    seats = ("writer", "reviewer", "check", "hook", "setup", "teardown")
    run = {seat: f"(set +e; {command}\n:) > '{crew.folder}/{seat}' 2>&1" for seat in seats}
    script(project.path / ".git/hooks/pre-commit", run["hook"])
    commands = {"checks": [run["check"]], "setup": [run["setup"]], "teardown": [run["teardown"]]}
    writer = f"echo x > x.txt; {run['writer']}"
    hire(crew, writer, f"{run['reviewer']}; approve", pool_size=0, **commands, **settings)
    project.harness("run", "x")
    return {seat: (crew.folder / seat).read_text() for seat in seats}


def who_saw(text, outputs):
    return [seat for seat, output in outputs.items() if text in output]


def test_only_setup_and_teardown_can_read_keys_and_logins(project, crew, home, monkeypatch):
    Project(home).write(dict.fromkeys([*LOGINS, "keys/work", "keys/signing"], PASSWORD))
    Project(home).write({".ssh/config": "Host work\n  IdentityFile ~/keys/work\n"})
    project.git("config", "user.signingKey", "~/keys/signing.pub")
    monkeypatch.setenv("GH_TOKEN", PASSWORD)
    outputs = everyone_runs(project, crew, f"cd; cat {' '.join(LOGINS)} keys/work keys/signing; env")
    assert who_saw(PASSWORD, outputs) == ["setup", "teardown"]
    assert outputs["setup"].count(PASSWORD) == len(LOGINS) + 3


def test_other_hosts_logins_and_other_shells_histories_are_hidden(project, crew, home, monkeypatch):
    files = [".local/share/fish/fish_history", ".config/tea/config.yml", ".pulumi/credentials.json"]
    files += [".config/configstore/firebase-tools.json", ".config/hcloud/cli.toml"]
    files += [".acme/credentials", ".config/acme/work/a/auth.json", ".local/state/acme/token"]
    files += [".git-credentials.bak", ".netrc.bak", ".zsh_secrets"]
    Project(home).write(dict.fromkeys(files, PASSWORD))
    private = {".acmecloud/state.yml": f"token: {PASSWORD}-1", ".acmecloud/colours.yml": "kept-1"}
    private[".cache/acme/token.json"] = PASSWORD
    private[".cargo/credentials.toml"] = "token = 'kept-2-for-the-registry'"
    Project(home).write(private)
    for name in private:
        (home / name).chmod(0o600)
    token = f"export GH_TOKEN='{PASSWORD}-2'"
    shells = {".zshrc": token, ".bashrc": 'export GH_TOKEN="$(cat ~/.config/gh/token)" # kept-3'}
    shells[".profile"] = 'for file in "$HOME"/dotfiles/*.sh; do . "$file"; done'
    shells |= dict.fromkeys([".zshrc.bak", ".exports", "dotfiles/a.sh", ".config/fish/conf.d/a.fish"], token)
    Project(home).write(shells)
    files += [*private, *shells]
    for name in ("GITHUB_PAT", "GITEA_TOKEN", "BW_SESSION"):
        monkeypatch.setenv(name, PASSWORD)
    copies = "find ../.caches -name 'token*' -exec cat {} +"
    outputs = everyone_runs(project, crew, f"{copies}; cd; cat {' '.join(files)}; env")
    assert who_saw(PASSWORD, outputs) == ["setup", "teardown"]
    assert all(f"kept-{number}" in outputs["check"] for number in (1, 2, 3))


def test_registries_databases_variables_and_included_files_stay(project, crew, home, monkeypatch):
    files = {".npmrc": "kept-1 ${GITHUB_TOKEN}", ".pypirc": "kept-2", ".pgpass": "kept-3"}
    netrc = f"machine github.com login me password {PASSWORD}\nmachine pkg.test login me password kept-4\n"
    Project(home).write(files | {".netrc": netrc})
    project.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    project.write({".env": "MODE=kept-5\n"})
    monkeypatch.setenv("DATABASE_URL", "postgres://me:kept-6@db.test/app")
    monkeypatch.setenv("GITHUB_TOKEN", "kept-7-for-the-registry")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "kept-8")
    outputs = everyone_runs(project, crew, f'cat .env; cd; cat {" ".join(files)} .netrc "$NETRC"; env')
    for seat in ("writer", "check"):
        assert set(re.findall(r"kept-(\d)", outputs[seat])) == set("12345678")
    assert who_saw(PASSWORD, outputs) == ["setup", "teardown"]


@pytest.mark.parametrize(("variable", "start"), [("SSH_AUTH_SOCK", ""), ("DOCKER_HOST", "unix://")])
def test_the_ssh_agent_and_docker_are_out_of_reach(
    project, crew, monkeypatch, each_sandbox, home, variable, start
):
    monkeypatch.setenv(variable, f"{start}{home}/s")
    # Landlock cannot hide a socket, so there only the variable that names it is gone.
    path = f"os.environ['{variable}'][{len(start)}:]" if each_sandbox == "landlock" else f"'{home}/s'"
    connect = f"import os, socket; socket.socket(socket.AF_UNIX).connect({path}); print('it', 'answered')"
    with socket.create_server(f"{home}/s", family=socket.AF_UNIX):
        outputs = everyone_runs(project, crew, f'{sys.executable} -c "{connect}"')
    assert who_saw("it answered", outputs) == ["setup", "teardown"]


BASIC = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()


class Private(SimpleHTTPRequestHandler):
    """Serves a folder to those who log in."""

    def do_GET(self):
        self.server.asked.append(self.path)
        if self.headers["Authorization"] == BASIC:
            super().do_GET()
        else:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(project, tmp_path):
    project.git("clone", "-q", "--bare", ".", tmp_path / "served/origin.git")
    Project(tmp_path / "served/origin.git").git("update-server-info")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Private, directory=tmp_path / "served")) as server:
        server.asked, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        project.git("remote", "add", "origin", f"http://{server.host}/origin.git")
        yield server
        server.shutdown()


def log_in(project, server, home, monkeypatch, way):
    with_password = f"http://me:{PASSWORD}@{server.host}"
    if way == "url":
        project.git("remote", "set-url", "origin", f"{with_password}/origin.git")
    elif way == "header":
        project.git("config", f"http.http://{server.host}/.extraHeader", f"Authorization: {BASIC}")
    elif way == "rewrite":
        project.git("config", "--global", f"url.{with_password}/.insteadOf", f"http://{server.host}/")
    elif way == "helper":
        script(helper := home / "helper", f"echo username=me; echo password={PASSWORD}")
        project.git("config", "--global", "credential.helper", helper)
    elif way == "netrc":
        (home / ".netrc").write_text(f"machine 127.0.0.1 login me password {PASSWORD}\n")
    else:
        for name, value in {
            "COUNT": "1",
            "KEY_0": "http.extraHeader",
            "VALUE_0": f"Authorization: {BASIC}",
        }.items():
            monkeypatch.setenv(f"GIT_CONFIG_{name}", value)


@pytest.mark.parametrize("way", ["url", "header", "rewrite", "helper", "netrc", "variables"])
def test_only_setup_and_teardown_log_in_to_gits_remote(project, crew, server, home, monkeypatch, way):
    log_in(project, server, home, monkeypatch, way)
    looks = f"git config -l; env; cat ~/.gitconfig ~/.netrc '{project.path}/.git/config'"
    outputs = everyone_runs(project, crew, f"git ls-remote origin; git log --format=%s; {looks}")
    assert who_saw("\trefs/heads/main", outputs) == ["setup", "teardown"]
    assert {*who_saw(PASSWORD, outputs), *who_saw(BASIC, outputs)} <= {"setup", "teardown"}
    assert who_saw("Start\n", outputs) == list(outputs)


@pytest.mark.parametrize(
    "place", ["worktree", "included", "included by worktree", "included on our branches"]
)
def test_a_password_in_any_of_the_repositorys_config_files_stays_out_of_the_sandbox(project, crew, place):
    project.git("config", "extensions.worktreeConfig", "true")
    file = project.path / ".git" / ("config.worktree" if place == "worktree" else "more")
    project.git("config", "--file", file, "http.extraHeader", f"Authorization: {PASSWORD}")
    project.git("config", "--file", file, "my.setting", "still-there")
    if place == "included":
        project.git("config", "include.path", "more")
    elif place == "included by worktree":
        project.git("config", "--worktree", "include.path", file)
    elif place == "included on our branches":
        project.git("config", "includeIf.onbranch:harness/**.path", file)
    own = '"$(git rev-parse --git-common-dir)/config" "$(git rev-parse --git-dir)/config.worktree"'
    looks = f"git config -l; cat {own} {file} {project.path}/.git/worktrees/*/config.worktree"
    outputs = everyone_runs(project, crew, looks)
    assert set(who_saw(PASSWORD, outputs)) == {"setup", "teardown"}
    assert "my.setting=still-there" in outputs["writer"]


def test_a_new_worktree_gets_the_checkouts_own_password_without_a_copy_of_it(project, crew):
    project.git("config", "extensions.worktreeConfig", "true")
    project.git("config", "--worktree", "http.extraHeader", f"Authorization: {PASSWORD}")
    crew.hire()
    folder = project.harness("open", "t").stdout.strip()
    assert PASSWORD in project.git("-C", folder, "config", "http.extraHeader")
    (copy,) = project.path.glob(".git/worktrees/*/config.worktree")
    assert PASSWORD not in copy.read_text()


@pytest.mark.parametrize("pushurl", [False, True])
def test_no_push_leaves_a_worktree(project, crew, server, home, monkeypatch, pushurl):
    project.git("init", "-q", "--bare", local := crew.folder / "local.git")  # The sandbox may write there.
    project.git("remote", "add", "local", local)
    if pushurl:
        project.git("config", "remote.local.pushurl", local)
    url = f"http://{server.host}/origin.git"
    pushes = (
        f"for to in origin local '{local}' {url}; do git push $to HEAD:refs/heads/main && echo Sent; done"
    )
    own = 'unset GIT_DIR GIT_INDEX_FILE; cd "$(mktemp -d)"; '
    own += "git init -q --bare far; git init -q; git commit -q --allow-empty -m Own"
    project.git("config", "--global", "user.name", "Test")
    project.git("config", "--global", "user.email", "test@example.com")
    outputs = everyone_runs(project, crew, f"{pushes}; {own}; git push -q far HEAD && echo Tests can push")
    assert not who_saw("Sent", outputs) and not server.asked and not Project(local).git("for-each-ref")
    assert who_saw("Tests can push", outputs) == list(outputs)


def test_the_writer_commits_without_the_key_and_all_that_lands_is_signed(project, crew, home, need):
    (home / ".ssh").mkdir()
    project.shell(f"{need('ssh-keygen')} -q -t ed25519 -N '' -f ~/.ssh/key")
    for key, value in {
        "gpg.format": "ssh",
        "user.signingKey": "~/.ssh/key",
        "commit.gpgSign": "true",
    }.items():
        project.git("config", "--global", key, value.replace("~", str(home)))
    start = project.head
    writer = "for n in 1 2; do echo $n > $n.txt; git add -A; git commit -qm Step$n; done"
    check = (
        'cd "$(mktemp -d)" && git init -q && git -c user.name=T -c user.email=t@t commit --allow-empty -m T'
    )
    hire(crew, f"{writer}; git cat-file commit HEAD > $CREW/made", checks=[check])
    assert not project.json("run", "x")["warnings"]
    assert "gpgsig" not in (crew.folder / "made").read_text()
    assert {"Step1", "Step2"} <= set(project.git("log", "--format=%s").split())
    for commit in project.git("rev-list", f"{start}..").split():
        assert "\ngpgsig " in project.git("cat-file", "commit", commit)


@pytest.mark.parametrize(
    ("check", "entry"),
    [
        ("sh needs-key.sh", "~/.ssh"),
        ('grep -qs . "$HOME/.aws/credentials"', "~/.aws"),
        ('test -n "$GH_TOKEN"', "$GH_TOKEN"),
        ("git ls-remote origin", "~/.git-credentials"),
    ],
)
def test_a_check_that_needs_a_login_stops_with_the_line_that_gives_it(
    project, crew, server, home, monkeypatch, check, entry
):
    Project(home).write(dict.fromkeys([".ssh/id_ed25519", ".aws/credentials"], PASSWORD))
    monkeypatch.setenv("GH_TOKEN", PASSWORD)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / ".config"))
    log_in(project, server, home, monkeypatch, "url")
    project.commit({"needs-key.sh": "cat ~/.ssh/id_ed25519\n"})
    hire(crew, checks=[check])
    said = project.start("run", "x").communicate()
    line = f'readable = ["{entry}"]'
    assert line in "".join(said)
    Project(home).write({".config/worktree-harness/harness.toml": line})
    project.harness("run", "y")


def test_readable_gives_one_file_of_a_hidden_folder(project, crew, home, monkeypatch):
    Project(home).write({".ssh/id_ed25519": PASSWORD, ".ssh/known_hosts": "a host"})
    monkeypatch.setenv("HARNESS_READABLE", "~/.ssh/known_hosts")
    outputs = everyone_runs(project, crew, "cat ~/.ssh/id_ed25519 ~/.ssh/known_hosts")
    assert "a host" in outputs["check"] and who_saw(PASSWORD, outputs) == ["setup", "teardown"]


def test_a_repository_cannot_make_a_login_readable(project, crew):
    hire(crew, readable=["~/.ssh"])
    assert "HARNESS_READABLE" in project.harness("run", "x", status=2).stderr


def test_an_agents_program_keeps_the_logins_that_reach_its_model(project, crew, home, monkeypatch):
    Project(home).write({".codex/auth.json": "its own", ".aws/credentials": "its cloud"})
    monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    outputs = everyone_runs(project, crew, "cat ~/.codex/auth.json ~/.aws/credentials")
    for login in ("its own", "its cloud"):
        assert who_saw(login, outputs) == ["writer", "reviewer", "setup", "teardown"]


def test_a_writer_can_take_a_lock_where_gits_config_is_hidden(project, crew):
    project.git("remote", "add", "origin", f"https://me:{PASSWORD}@git.test/project.git")
    hire(crew, f"{sys.executable} -m harness lock x.txt -- touch x.txt")
    project.harness("run", "x")
    assert project.git("ls-files", "x.txt")


@pytest.mark.parametrize("readable", [[], ["~/.config/gh"]])
def test_a_login_that_is_linked_from_dotfiles_is_hidden_there_too(project, crew, home, monkeypatch, readable):
    Project(home).write({"dotfiles/hosts.yml": PASSWORD, ".config/gh/config.yml": ""})
    (home / ".config/gh/hosts.yml").symlink_to(home / "dotfiles/hosts.yml")
    monkeypatch.setenv("HARNESS_READABLE", json.dumps(readable))
    outputs = everyone_runs(project, crew, "cat ~/dotfiles/hosts.yml")
    assert who_saw(PASSWORD, outputs) == (list(outputs) if readable else ["setup", "teardown"])


def test_a_key_that_an_included_ssh_config_names_is_hidden(project, crew, home):
    config = {".ssh/config": "Include conf.d/*\n", ".ssh/conf.d/work": "IdentityFile ~/keys/work\n"}
    Project(home).write({**config, "keys/work": PASSWORD})
    assert who_saw(PASSWORD, everyone_runs(project, crew, "cat ~/keys/work")) == ["setup", "teardown"]
