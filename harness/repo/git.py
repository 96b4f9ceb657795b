"""Running git, the same way whatever the user's settings and wherever the command was started."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING

from harness.core.errors import GitError, HarnessError
from harness.core.git_folder import LOCATING_VARIABLES

if TYPE_CHECKING:
    import git

STARTED_BY = "HARNESS_GIT_PARENT"
"""The variable by which a git is known that has outlived its harness."""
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
_READ_ATTRIBUTES = ("check-attr", "diff-tree", "merge-tree")


@dataclass(frozen=True)
class Output:
    """What a git command ended with."""

    status: int
    stdout: bytes
    stderr: str


@dataclass(frozen=True)
class Git:
    """Git in one folder. Calls block, and are safe from any thread."""

    path: Path
    git_dir: Path | None = None
    """Given for a worktree whose `.git` file an agent could edit."""
    attributes: "Git | None" = None
    """The git that compares and merges commits instead, where this folder's attributes must not count."""
    settings: tuple[tuple[str, str], ...] = ()
    """Keys and values that override git's config."""
    trees: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    """The trees of the commits that were asked about or made here, by the commit's full id."""

    def __call__(self, *args: str, stdin: bytes | None = None, env: Mapping[str, str] | None = None) -> str:
        """Run a command and return its output, without the last newline."""
        return os.fsdecode(self.run(*args, stdin=stdin, env=env).stdout).removesuffix("\n")

    def version(self) -> tuple[int, ...]:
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
        verb = next((word for word in args if word[:1] != "-" and "=" not in word), "")
        if self.attributes and verb in _READ_ATTRIBUTES:
            return self.attributes.run(*args, stdin=stdin, env=env, ok=ok, timeout=timeout, guarded=guarded)
        command, variables = self._command(args, env, guarded)
        if timeout is None:
            output = self._execute(command, variables, stdin)
        else:
            output = self._execute_timed(command, variables, stdin, timeout)
        if output.status not in ok:
            raise GitError(f"git {verb} failed: {output.stderr.strip() or f'exit status {output.status}'}")
        return output

    def _execute(self, command: list[str], variables: dict[str, str], stdin: bytes | None) -> Output:
        try:
            import git
        except ImportError as error:
            raise HarnessError("git was not found.", "Install git 2.38 or newer, on your PATH.") from error

        with ExitStack() as stack:
            source = None
            if stdin is not None:
                source = stack.enter_context(tempfile.TemporaryFile())
                source.write(stdin)
                source.seek(0)
            try:
                status, stdout, stderr = _runner(self.path).execute(
                    command,
                    istream=source,
                    env=variables,
                    with_extended_output=True,
                    with_exceptions=False,
                    stdout_as_string=False,
                    strip_newline_in_stdout=False,
                    # Ctrl-C reaches the harness alone, which lets a running git command finish.
                    start_new_session=True,
                )
            except git.GitCommandNotFound as error:  # Git itself, or this folder, has only just gone.
                raise GitError(f"git could not be started: {error.__cause__}") from error
        return Output(status, stdout, stderr)

    def _execute_timed(
        self, command: list[str], variables: dict[str, str], stdin: bytes | None, timeout: float
    ) -> Output:
        """GitPython's own timeout counts time asleep, and needs GNU's ps to find what git has started."""
        from harness.core.clock import run_timed

        env = os.environ | {"LC_ALL": "C", "LANGUAGE": "C"} | variables  # As GitPython sets them.
        try:
            done = run_timed(command, timeout=timeout, stdin=stdin or b"", cwd=self.path, env=env)
        except subprocess.TimeoutExpired:
            return Output(-signal.SIGKILL, b"", f"it gave no answer in {timeout:g} s")
        return Output(done.returncode, done.stdout, done.stderr.decode(errors="replace").removesuffix("\n"))

    @contextmanager
    def stream(self, *args: str, stdin: bytes = b"") -> Iterator[IO[bytes]]:
        """Yield the output of a command that only reads, as it comes. The reader may stop early."""
        command, variables = self._command(args, None, guarded=True)
        with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as errors:
            source.write(stdin)
            source.seek(0)
            with subprocess.Popen(
                command,
                cwd=self.path,
                env=os.environ | variables,
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            ) as process:
                assert process.stdout
                yield process.stdout
                if process.stdout.read(1):
                    process.kill()
                elif process.wait():
                    errors.seek(0)
                    raise GitError(f"git failed: {errors.read().decode(errors='replace').strip()}")

    def _command(
        self, args: tuple[str, ...], env: Mapping[str, str] | None, guarded: bool
    ) -> tuple[list[str], dict[str, str]]:
        """Return the words to run, and the variables to add."""
        # GitPython falls back to the current folder when this one is missing.
        if not self.path.is_dir():
            raise GitError(f"The folder {self.path} is gone.")
        command = ["git", *args]
        variables: dict[str, str | None] = {name: None for name in LOCATING_VARIABLES if name in os.environ}
        variables |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", STARTED_BY: str(os.getpid())}
        if guarded:  # As `git -c` sets it. GitPython would search each such word for a password.
            variables[_SETTINGS] = " ".join(filter(None, [os.environ.get(_SETTINGS), *_guards]))
        if self.settings:
            given = variables.get(_SETTINGS) or os.environ.get(_SETTINGS)
            own = (f"{_quoted(key)}={_quoted(value)}" for key, value in self.settings)
            variables[_SETTINGS] = " ".join(filter(None, [given, *own]))
        if self.git_dir:
            variables |= {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.path)}
        else:
            variables |= _past_private_git(self.path)
        variables |= env or {}
        # GitPython can add variables but not take them away, which `env -u` does.
        if unset := [word for name, value in variables.items() if value is None for word in ("-u", name)]:
            command = ["env", *unset, *command]
        return command, {name: value for name, value in variables.items() if value is not None}


def silence_hooks(sections: Iterable[str]) -> None:
    """Turn off the hooks of these sections of git's config, such as `hook.lint`, in every guarded call."""
    _guards.update(dict.fromkeys(as_parameter(f"{section}.enabled", "false") for section in sections))


def as_parameter(key: str, value: str) -> str:
    """Return a setting as `git -c` puts it in GIT_CONFIG_PARAMETERS."""
    return "=".join("'" + text.replace("'", "'\\''") + "'" for text in (key, value))


def _quoted(text: str) -> str:
    """Quote a word in the one way that git reads from that variable."""
    return "'" + text.replace("'", "'\\''") + "'"


@lru_cache(maxsize=256)
def _runner(path: Path) -> "git.Git":
    import git

    return git.Git(path)


def _past_private_git(start: Path) -> dict[str, str]:
    """Return the variables for the real repository, where a `.git` file leads to a private one."""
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
