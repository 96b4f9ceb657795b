"""Searching with git, which knows what is ignored and can be ended when a pattern is slow."""

import os
import re
from pathlib import Path

from harness.core.errors import GitError, HarnessError
from harness.core.threads import in_thread
from harness.loop.output import MAX_LINES
from harness.loop.workplace import GIT_SECONDS, Action, Workplace
from harness.repo.git import Git

LINE_CHARACTERS = 500
FILES_AT_ONCE = 200
MAX_MATCHES = 5 * MAX_LINES


class Grep(Action):
    """Search the text of files that are not ignored. Gives path:line:text."""

    pattern: str
    """A Perl-style regular expression. Start it with (?i) to ignore case."""
    path: str | None = None
    """A file or folder. Default: the whole worktree."""

    async def run(self, place: Workplace) -> str:
        return await in_thread(self._search, place, _existing(place, self.path)) or "No matches."

    def _search(self, place: Workplace, path: Path) -> str:
        if not path.is_relative_to(place.root):
            return "\n".join(self._lines(Git(place.output.folder), "--no-index", [path.name]))
        # Counting first keeps a pattern that matches everything from reading the repository into memory.
        counts = self._counts(place, path)
        files: list[str] = []
        matches = 0
        for name in sorted(counts):
            if matches < MAX_MATCHES and len(files) < MAX_LINES:
                files.append(name)
                matches += counts[name]
        lines: list[str] = []
        for at in range(0, len(files), FILES_AT_ONCE):
            lines += self._lines(place.git, "--no-index", files[at : at + FILES_AT_ONCE])
        if (more := sum(counts.values()) - len(lines)) > 0:
            lines.append(f"[{more:,} more matches. Narrow the pattern or the path.]")
        return "\n".join(lines)

    def _counts(self, place: Workplace, path: Path) -> dict[str, int]:
        name = place.name(path)
        if path.is_file():
            found = self._grep(place.git, ["-c", "--no-index"], [name])
        else:
            found = self._grep(place.git, ["-c", "--untracked"], [name])
            # `--untracked` skips whatever an ignore rule matches, even if it is tracked.
            ignored = place.git.fields(
                "--literal-pathspecs", "ls-files", "-zci", "--exclude-standard", "--", name
            )
            for at in range(0, len(ignored), FILES_AT_ONCE):
                found += self._grep(
                    place.git, ["-c", "--no-index"], _unlinked(place, ignored[at : at + FILES_AT_ONCE])
                )
        return {name: int(count) for name, count in re.findall(r"([^\0]+)\0(\d+)\n", found)}

    def _lines(self, git: Git, scope: str, files: list[str]) -> list[str]:
        found = self._grep(git, ["-n", f"--max-count={MAX_MATCHES}", scope], files)
        return [
            f"{name}:{number}:{text[:LINE_CHARACTERS]}{' [...]' * (len(text) > LINE_CHARACTERS)}"
            for name, number, text in re.findall(r"([^\0]+)\0(\d+)\0(.*)\n", found)
        ]

    def _grep(self, git: Git, options: list[str], files: list[str]) -> str:
        if not files:
            return ""
        args = ["--literal-pathspecs", "grep", "-zI", "--no-color", "--no-column", "--no-textconv", *options]
        try:
            return _answer(git, [*args, "-P", "-e", self.pattern, "--", *files])
        except HarnessError as error:
            if "USE_LIBPCRE" not in error.message:  # Some builds of git have no Perl expressions.
                raise
            return _answer(git, [*args, "-E", "-e", self.pattern, "--", *files])


class Find(Action):
    """List the files that match a glob and are not ignored."""

    pattern: str
    """Such as *.py, which matches in every folder, or src/**/test_*.py."""
    path: str | None = None
    """The folder to look in. Default: the whole worktree."""

    async def run(self, place: Workplace) -> str:
        folder = place.name(place.inside(str(_existing(place, self.path))))
        pattern = self.pattern.removeprefix(f"{place.root}/")
        glob = re.sub(r"[*?[\\]", r"\\\g<0>", folder) + ("/" if "/" in pattern else "/**/") + pattern
        args = ["ls-files", "-zco", "--exclude-standard", "--", f":(glob){glob}"]
        return await in_thread(self._present, place, args) or "No files match."

    @staticmethod
    def _present(place: Workplace, args: list[str]) -> str:
        names = set(_answer(place.git, args).split("\0")[:-1])
        return "\n".join(sorted(name for name in names if os.path.lexists(place.root / name)))


def _existing(place: Workplace, name: str | None) -> Path:
    path = place.readable(name or ".")
    if not path.exists():
        raise HarnessError(f"There is no file or folder {name}.", "Give a path, not a glob.")
    return path


def _unlinked(place: Workplace, names: list[str]) -> list[str]:
    """A tracked folder may since have become a link that leads out of the worktree."""
    return [name for name in names if os.path.realpath(place.root / name) == str(place.root / name)]


def _answer(git: Git, args: list[str]) -> str:
    try:
        return os.fsdecode(git.run(*args, ok=(0, 1), timeout=GIT_SECONDS).stdout)
    except GitError as error:
        raise HarnessError(error.message, "Mend or simplify the pattern.") from error
