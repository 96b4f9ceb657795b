"""The `grep` and `find` tools. They use git, which knows what is ignored and can be ended when slow."""

import os
import re
from pathlib import Path

from harness.core.errors import GitError, HarnessError
from harness.core.threads import in_thread
from harness.loop.output import MAX_LINES
from harness.loop.tools.base import GIT_SECONDS, Action, ToolContext
from harness.repo.git import Git

GREP = ("--literal-pathspecs", "grep", "--no-index", "-zI", "--no-color", "--no-column", "--no-textconv")
LINE_CHARACTERS = 500
FILES_AT_ONCE = 200
MAX_MATCHES = 5 * MAX_LINES


class Grep(Action):
    """Search the text of files, as path:line:text. Ignored files are left out unless `path` names them."""

    pattern: str
    """A Perl-style regular expression. Start it with (?i) to ignore case."""
    path: str | None = None
    """A file or folder. Default: the whole worktree."""

    async def run(self, context: ToolContext) -> str:
        return await in_thread(self._search, context, _existing(context, self.path)) or "No matches."

    def _search(self, context: ToolContext, path: Path) -> str:
        if not path.is_relative_to(context.root):
            return "\n".join(self._lines(Git(context.output.folder), [path.name]))
        # Counting first keeps a pattern that matches everything from reading the repository into memory.
        counts = self._counts(context, context.name(path))
        files: list[str] = []
        matches = 0
        for name in sorted(counts)[:MAX_LINES]:
            if matches < MAX_MATCHES:
                files.append(name)
                matches += counts[name]
        lines = self._lines(context.git, files)
        if (more := sum(counts.values()) - len(lines)) > 0:
            lines.append(f"[{more:,} more matches. Narrow the pattern or the path.]")
        return "\n".join(lines)

    def _counts(self, context: ToolContext, name: str) -> dict[str, int]:
        git = context.git
        if name != "." and git.maybe("check-ignore", "-q", "--no-index", f"./{name}") is not None:
            found = self._grep(git, ["-c"], [name])
        else:
            # `--exclude-standard` skips whatever an ignore rule matches, even if it is tracked.
            tracked = git.fields("--literal-pathspecs", "ls-files", "-zci", "--exclude-standard", "--", name)
            found = self._grep(git, ["-c", "--exclude-standard"], [name])
            found += self._grep(git, ["-c"], _unlinked(context, tracked))
        return {name: int(count) for name, count in re.findall(r"([^\0]+)\0(\d+)\n", found)}

    def _lines(self, git: Git, files: list[str]) -> list[str]:
        found = self._grep(git, ["-n", f"--max-count={MAX_MATCHES}"], files)
        return [
            f"{name}:{number}:{text[:LINE_CHARACTERS]}{' [...]' * (len(text) > LINE_CHARACTERS)}"
            for name, number, text in re.findall(r"([^\0]+)\0(\d+)\0(.*)\n", found)
        ]

    def _grep(self, git: Git, options: list[str], files: list[str]) -> str:
        def run(syntax: str) -> str:
            args = [*GREP, *options, syntax, "-e", self.pattern, "--"]
            starts = range(0, len(files), FILES_AT_ONCE)
            return "".join(_answer(git, [*args, *files[at : at + FILES_AT_ONCE]]) for at in starts)

        try:
            return run("-P")
        except HarnessError as error:
            if "USE_LIBPCRE" not in error.message:  # Some builds of git have no Perl expressions.
                raise
            return run("-E")


class Find(Action):
    """List the files that match a glob and are not ignored."""

    pattern: str
    """Such as *.py, which matches in every folder, or src/**/test_*.py."""
    path: str | None = None
    """The folder to look in. Default: the whole worktree."""

    async def run(self, context: ToolContext) -> str:
        folder = context.name(context.inside(str(_existing(context, self.path))))
        pattern = self.pattern.removeprefix(f"{context.root}/")
        glob = re.sub(r"[*?[\\]", r"\\\g<0>", folder) + ("/" if "/" in pattern else "/**/") + pattern
        args = ["ls-files", "-zco", "--exclude-standard", "--", *(f":(glob){one}" for one in _choices(glob))]
        return await in_thread(self._present, context, args) or "No files match."

    @staticmethod
    def _present(context: ToolContext, args: list[str]) -> str:
        names = set(_answer(context.git, args).split("\0")[:-1])
        return "\n".join(sorted(name for name in names if os.path.lexists(context.root / name)))


def _choices(glob: str) -> list[str]:
    """Spell out one {a,b} group, which git's globs lack and *.{js,ts} needs."""
    if match := re.fullmatch(r"([^{]*)\{([^{},]*,[^{}]*)\}(.*)", glob):
        return [match[1] + choice + match[3] for choice in match[2].split(",")]
    return [glob]


def _existing(context: ToolContext, name: str | None) -> Path:
    path = context.readable(name or ".")
    if not path.exists():
        raise HarnessError(f"There is no file or folder {name}.", "Give a path, not a glob.")
    return path


def _unlinked(context: ToolContext, names: list[str]) -> list[str]:
    """Drop the names that lead through a link. A tracked folder may since have become one."""
    return [name for name in names if os.path.realpath(context.root / name) == str(context.root / name)]


def _answer(git: Git, args: list[str]) -> str:
    try:
        return os.fsdecode(git.run(*args, ok=(0, 1), timeout=GIT_SECONDS).stdout)
    except GitError as error:
        raise HarnessError(error.message, "Mend or simplify the pattern.") from error
