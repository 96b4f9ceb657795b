"""Why a command that works in the user's checkout may have failed in a worktree."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.core.process_spec import ProcessSpec
from harness.process.environment import child_environment
from harness.process.sandbox import kind, mentions_sandbox_denial
from harness.repo.git import PRIVATE_GIT
from harness.worktrees.config import WorktreeConfig
from harness.worktrees.ignored_kinds import is_build
from harness.worktrees.logins import missing_login, readable_advice
from harness.worktrees.python_path import OWN_VIRTUALENV
from harness.worktrees.setup_files import INCLUDE_FILE

_MISSING = re.compile(r"not found|No module named|Cannot find (module|package)|No such file", re.IGNORECASE)
# How the shells, make and env report a missing program.
_NO_PROGRAM = re.compile(
    r": ([\w.+-]+): (?:command )?not found$|^(?:\S*make\S*|\S*env): \W?([\w.+-]+)\W?: No such file",
    re.MULTILINE,
)
# How curl, libc, Node, Go and Java report no network. Git uses it too, so it has only plain alternatives.
_OFFLINE = re.compile(
    "not resolve host|not resolve proxy|n't resolve host|failure in name resolution|Name or service not known"
    "|nodename nor servname|etwork is unreachable|ENETUNREACH|EAI_AGAIN|getaddrinfo ENOTFOUND"
    "|dial tcp: lookup|UnknownHostException"
)
_PATH = re.compile(r"""(?<![\w.])(?:\.\.)?/[^\s:;,'"`)]+""")
_SHELLS_NAME = re.compile(r"^\S+: (line )?\d+: ")


@dataclass(frozen=True)
class Obstacle:
    """A problem with the machine or the sandbox that seems to have made a command fail.

    It is read from the output, so it is only a suspicion until the command has failed without the change too.
    """

    cause: str
    hint: str
    plain: bool = False
    """No change is likely to have caused it, so any failure without the change confirms it."""

    @property
    def advice(self) -> str:
        return f"It seems that {self.cause}. {self.hint}"


_READ_ONLY = Obstacle(
    "the sandbox let it write only its worktree",
    "If it needs a folder outside your checkout, add that to `writable` in harness.toml. It must exist.",
    plain=True,
)
_PROTECTED = Obstacle(
    "it tried to change your checkout, or settings of git or of an agent, and the sandbox stopped that",
    "Have it write in its own worktree or in $TMPDIR. Git's settings and hooks can be changed in `setup`.",
    plain=True,
)
_CHECKOUT = Obstacle(
    "it tried to use your checkout's tracked files or to change your checkout, and the sandbox stopped that",
    "Use a relative path, which leads to the change, and write only there or in $TMPDIR. With an editable "
    "install, give each worktree a virtualenv. To read your own version of a file, list it in `readable`.",
    plain=True,
)


def find_obstacle(config: WorktreeConfig, spec: ProcessSpec, command: str, output: str) -> Obstacle | None:
    """Guess from a failure's output whether the sandbox, a missing program or path, or the network is why."""
    if missing := missing_login(spec, command, output):
        name, entries = missing
        advice = readable_advice(config.settings.readable, entries)
        return Obstacle(f"it needs {name}, which the sandbox hides", advice)
    if spec.sandbox and command and (build := _hidden_build(config, output)):
        return Obstacle(
            f"it looked for {build}, which was built from your checkout and not from the change",
            "Build it in the check, and use a relative path. If it is a tool, list it in `readable`.",
        )
    if obstacle := _refused_write(spec, output):
        if obstacle is _PROTECTED and command and kind() != "bubblewrap":
            return _CHECKOUT
        return obstacle
    if spec.sandbox and not spec.sandbox.network and (_OFFLINE.search(output) or "not resolve" in output):
        return Obstacle("the sandbox gave it no network", "Set network = true in harness.toml.")
    search = os.pathsep.join(str(spec.path / folder) for folder in os.get_exec_path(child_environment(spec)))
    for match in _NO_PROGRAM.finditer(output):
        program = match[1] or match[2]
        if not shutil.which(program, path=search):
            hint = "Install it, or have `setup` in harness.toml install it."
            return Obstacle(f"the program {program} was not found", hint, plain=program in command.split())
    for path in _PATH.findall(output):
        relative = os.path.relpath(spec.path / path, spec.path)
        original = Path(os.path.normpath(config.repo.root / relative))
        if relative.startswith("../") and original.exists() and not (spec.path / relative).exists():
            return Obstacle(
                f"it looked for {relative}, which is next to your checkout but not next to a worktree",
                f"Name it by its full path, {original}, or make it a submodule.",
            )
    if _OFFLINE.search(output):
        hint = "Connect this machine, or fetch beforehand what it downloads."
        if "pre-commit.log" in output:
            hint += " `pre-commit install-hooks` does that, and `pre-commit uninstall` turns the hook off."
        return Obstacle("it could not reach the network", hint)
    return None


def _hidden_build(config: WorktreeConfig, output: str) -> Path | None:
    """Return the build in the user's checkout that an output names as missing or forbidden."""
    lines = [line for line in output.splitlines() if _MISSING.search(line) or mentions_sandbox_denial(line)]
    named = [Path(path) for line in lines for path in _PATH.findall(_SHELLS_NAME.sub("", line))]
    for root, untracked in config.redirects.untracked.items() if named else ():
        for path in untracked:
            if any(one.is_relative_to(root / path) for one in named) and is_build(root, path):
                return root / path
    return None


def hook_obstacle(
    config: WorktreeConfig, spec: ProcessSpec, output: str, base: str, tree: str
) -> Obstacle | None:
    """Look for an obstacle in a commit hook's output. Blocking.

    A hook cannot be run without the change, and its output may quote the change. So a sandbox denial counts
    only if it names a path outside the worktree, and a network error only if the diff has no such text.
    """
    offline = _OFFLINE.search(output) and not config.repo.git(
        "diff-tree", "-r", "--name-only", f"-G{_OFFLINE.pattern}", base, tree
    )
    needs_login = missing_login(spec, "", output)

    def counts(line: str) -> bool:
        if offline and (_OFFLINE.search(line) or "pre-commit.log" in line):
            return True
        if _NO_PROGRAM.search(line):
            return True
        if f"/{PRIVATE_GIT}/" in line:  # Hook managers try to install themselves again, and go on without.
            return False
        if needs_login and missing_login(spec, "", line):
            return True
        return bool(_refused_outside(spec, line))

    return find_obstacle(config, spec, "", "\n".join(filter(counts, output.splitlines())))


def agent_obstacle(spec: ProcessSpec, cause: str) -> Obstacle | None:
    """Look for the sandbox in the cause of an agent's failure. `writable` does not widen a strict one."""
    if not spec.sandbox or spec.sandbox.strict:
        return None
    return _refused_write(
        spec, "\n".join(line for line in cause.splitlines() if _refused_outside(spec, line))
    )


def _refused_write(spec: ProcessSpec, output: str) -> Obstacle | None:
    """Look for a write that the sandbox refused. What it protects on purpose is never to be made writable."""
    if not spec.sandbox or not mentions_sandbox_denial(output):
        return None
    # A line may begin with the program's own path.
    paths = [path for line in output.splitlines() for path in _refused_outside(spec, line)[-1:]]
    if any(path.is_relative_to(folder) for path in paths for folder in spec.sandbox.protected):
        return _PROTECTED
    # Landlock gives the same error as a project file with the wrong permissions does.
    return _READ_ONLY if paths or kind() != "landlock" else None


def _refused_outside(spec: ProcessSpec, line: str) -> list[Path]:
    """Return the paths outside the worktree that a line names, if it tells of a refused write."""
    paths = (Path(os.path.normpath(spec.path / path)) for path in _PATH.findall(_SHELLS_NAME.sub("", line)))
    outside = [path for path in paths if not path.is_relative_to(spec.path)]
    return outside if outside and mentions_sandbox_denial(line) else []


def likely_causes(config: WorktreeConfig, spec: ProcessSpec, output: str) -> str:
    """Return advice for the user on what a worktree lacks, or nothing. Blocking."""
    root, settings = config.repo.root, config.settings

    def lacks(name: str) -> bool:
        return (root / name).exists() and not os.path.lexists(spec.path / name)

    found = []
    if _MISSING.search(output) and not settings.preparation:
        if active := os.environ.get("VIRTUAL_ENV") or (lacks(".venv") and str(root / ".venv")):
            found.append(
                "Worktrees do not use your virtualenv. Give the full path of its program, as in "
                f'checks = ["{active}/bin/pytest"], or give each worktree its own: {OWN_VIRTUALENV}.'
            )
        if lacks("node_modules"):
            found.append('A new worktree has no node_modules. Install them with, say: setup = ["npm ci"]')
    if _MISSING.search(output) and (names := _variables_with_missing_paths(spec)):
        found.append(
            f"In a worktree, {', '.join(names)} points to the worktree's files and not to yours. Have "
            f"`setup` make them, list them in {INCLUDE_FILE}, or give the value that you want under [env]."
        )
    files = sorted(file.name for file in root.glob(".env*") if file.is_file() and lacks(file.name))
    if files and (ignored := config.repo.git.maybe("check-ignore", "--", *files)):
        listed = ", ".join(ignored.split("\n"))
        found.append(f"Worktrees lack your ignored {listed}. If that is needed, list it in {INCLUDE_FILE}.")
    return "\n".join(found)


def _variables_with_missing_paths(spec: ProcessSpec) -> list[str]:
    """Return the environment variables that were redirected to a path that the worktree lacks."""
    own = re.compile(f"{re.escape(str(spec.path))}[^\\s:]*")
    return [
        name for name, value in spec.command_env.items() if not all(map(os.path.exists, own.findall(value)))
    ]
