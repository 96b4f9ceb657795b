"""Running git, the same way whatever the user's settings and wherever the command was started."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO

from harness.core.errors import GitError, HarnessError
from harness.core.git_folder import LOCATING_VARIABLES
from harness.core.text import decode

STARTED_BY = "HARNESS_GIT_PARENT"
"""An environment variable with our process id. It identifies a git process that has outlived us."""
INSTALL_GIT = "Install git 2.38 or newer, on your PATH."
PRIVATE_GIT = "private/checkout/.git"
"""Where in a worktree's own git folder its private repository lies."""
_PRIVATE_POINTER = re.compile(rf"gitdir: (.+/worktrees/([^/]+))/{re.escape(PRIVATE_GIT)}/worktrees/\2\n")

# Hooks and a file-system monitor can be programs in a worktree, which an agent may have written. Commit
# hooks are run apart, with the writer's rights. A background gc would outlive the command.
_GUARDS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "color.ui=false",
    "log.showSignature=false",
    # `git replace` would show a reviewer one file, while another lands.
    "core.useReplaceRefs=false",
    # By default a power cut can empty a new object or ref, after the worktree that it saved has gone.
    "core.fsync=committed,reference",
)
FIRST_WITH_CONFIGURED_HOOKS = (2, 54)
# Hooks that git's config names run whatever core.hooksPath says. These are the events of our commands.
_EVENTS = (
    *("post-checkout", "post-index-change", "post-merge", "reference-transaction", "pre-auto-gc", "pre-push"),
    *("pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-rewrite"),
    *("pre-rebase", "applypatch-msg", "pre-applypatch", "post-applypatch"),
)
_guards = dict.fromkeys(f"'{guard}'" for guard in (*_GUARDS, *(f"hook.{on}.enabled=false" for on in _EVENTS)))
_SETTINGS = "GIT_CONFIG_PARAMETERS"
_FIXED_ENVIRONMENT = {"LC_ALL": "C", "LANGUAGE": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
_READ_ATTRIBUTES = ("check-attr", "diff-tree", "merge-tree")


@dataclass(frozen=True)
class Output:
    """A git command's exit status and output."""

    status: int
    stdout: bytes
    stderr: str


@dataclass(frozen=True)
class Git:
    """Runs git commands in one folder. Calls block, and are thread-safe."""

    path: Path
    git_dir: Path | None = None
    """Given for a worktree whose `.git` file an agent could edit."""
    attributes: "Git | None" = None
    """If set, it runs the diffs and merges, so that this folder's .gitattributes do not apply."""
    settings: tuple[tuple[str, str], ...] = ()
    """Keys and values that override git's config."""
    trees: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    """A cache of tree ids, by the commit's full id."""

    def __call__(self, *args: str, stdin: bytes | None = None, env: Mapping[str, str] | None = None) -> str:
        """Run a command and return its output, without the last newline."""
        return os.fsdecode(self.run(*args, stdin=stdin, env=env).stdout).removesuffix("\n")

    def version(self) -> tuple[int, ...]:
        if not shutil.which("git"):
            raise HarnessError("git was not found.", INSTALL_GIT)
        return tuple(int(number) for number in re.findall(r"\d+", self("version"))[:2])

    def fields(self, *args: str, env: Mapping[str, str] | None = None) -> list[str]:
        """Run a command that was given `-z`, and return its fields."""
        return self(*args, env=env).split("\0")[:-1]

    def maybe(self, *args: str) -> str | None:
        """Return the output of a command, or None where it says "no" by exiting 1."""
        output = self.run(*args, ok=(0, 1))
        return None if output.status else os.fsdecode(output.stdout).removesuffix("\n")

    def run(
        self,
        *args: str,
        stdin: bytes | None = None,
        env: Mapping[str, str] | None = None,
        ok: Container[int] = (0,),
        timeout: float | None = None,
        guarded: bool = True,
    ) -> Output:
        """Run a command, and raise `GitError` for a status that is not `ok`.

        Only an unguarded call sees the user's hooks.
        """
        with (
            _input(stdin) as source,
            self.start(*args, stdin=source, env=env, guarded=guarded) as process,
        ):
            output = _finish(process, timeout)
        if output.status not in ok:
            raise _failure(args, output.status, output.stderr)
        return output

    @contextmanager
    def stream(self, *args: str, stdin: bytes | None = None) -> Iterator[IO[bytes]]:
        """Yield the output of a command that only reads, as it comes. The reader may stop early."""
        with (
            _input(stdin) as source,
            tempfile.TemporaryFile() as errors,
            self.start(*args, stdin=source, stderr=errors) as process,
        ):
            assert process.stdout
            yield process.stdout
            if process.stdout.read(1):
                process.kill()
            elif process.wait():
                errors.seek(0)
                raise _failure(args, process.returncode, decode(errors.read()))

    def start(
        self,
        *args: str,
        stdin: IO[bytes] | int = DEVNULL,
        stderr: IO[bytes] | int = PIPE,
        env: Mapping[str, str] | None = None,
        guarded: bool = True,
    ) -> subprocess.Popen[bytes]:
        """Start a command with its output on a pipe. Every git of ours is started here."""
        if self.attributes and _verb(args) in _READ_ATTRIBUTES:
            return self.attributes.start(*args, stdin=stdin, stderr=stderr, env=env, guarded=guarded)
        if not self.path.is_dir():
            raise GitError(f"The folder {self.path} is gone.")
        try:
            return subprocess.Popen(
                ["git", *args],
                cwd=self.path,
                env=self._environment(guarded) | dict(env or {}),
                stdin=stdin,
                stdout=PIPE,
                stderr=stderr,
                # Ctrl-C reaches the harness alone, which lets a running git command finish.
                start_new_session=True,
            )
        except FileNotFoundError as error:  # Git itself, or this folder, may have only just gone.
            hint = "" if shutil.which("git") else INSTALL_GIT
            raise GitError(f"git could not be started: {error}", hint) from error

    def _environment(self, guarded: bool) -> dict[str, str]:
        """Return the environment variables for a command."""
        environment = {name: value for name, value in os.environ.items() if name not in LOCATING_VARIABLES}
        environment |= _FIXED_ENVIRONMENT | {STARTED_BY: str(os.getpid())}
        settings = [environment.get(_SETTINGS), *(_guards if guarded else ())]
        settings += [as_parameter(key, value) for key, value in self.settings]
        if any(settings):
            environment[_SETTINGS] = " ".join(filter(None, settings))
        if self.git_dir:
            return environment | {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.path)}
        return environment | _real_git_environment(self.path)


@contextmanager
def _input(content: bytes | None) -> Iterator[IO[bytes] | int]:
    """Yield a command's input as a file, so that git reads all of it even if the harness is killed."""
    if not content:
        yield DEVNULL
        return
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield file


def _finish(process: subprocess.Popen[bytes], timeout: float | None) -> Output:
    """Wait for a command's output. One that outlasts its timeout is killed, with all that it started."""
    if timeout is None:
        stdout, stderr = process.communicate()
    else:
        from harness.core.clock import communicate_timed

        try:
            stdout, stderr = communicate_timed(process, timeout)
        except subprocess.TimeoutExpired:
            return Output(-signal.SIGKILL, b"", f"it gave no answer in {timeout:g} s")
    return Output(process.returncode, stdout, decode(stderr).removesuffix("\n"))


def _verb(args: Iterable[str]) -> str:
    return next((word for word in args if word[:1] != "-" and "=" not in word), "")


def _failure(args: Iterable[str], status: int, stderr: str) -> GitError:
    return GitError(f"git {_verb(args)} failed: {stderr.strip() or f'exit status {status}'}")


def silence_hooks(sections: Iterable[str]) -> None:
    """Turn off the hooks of these sections of git's config, such as `hook.lint`, in every guarded call."""
    _guards.update(dict.fromkeys(as_parameter(f"{section}.enabled", "false") for section in sections))


def as_parameter(key: str, value: str) -> str:
    """Return a setting as `git -c` puts it in GIT_CONFIG_PARAMETERS."""
    return "=".join("'" + text.replace("'", "'\\''") + "'" for text in (key, value))


def _real_git_environment(start: Path) -> dict[str, str]:
    """Return the environment variables that select the real repository, if `.git` points to a private one."""
    if os.path.isdir(f"{start}/.git"):
        return {}
    start = start.resolve()
    for folder in (start, *start.parents):
        if os.path.isfile(folder / ".git"):
            if match := _PRIVATE_POINTER.fullmatch(os.fsdecode((folder / ".git").read_bytes())):
                return {"GIT_DIR": match[1], "GIT_WORK_TREE": str(folder)}
            break
        if os.path.isdir(folder / ".git"):
            break
    return {}
