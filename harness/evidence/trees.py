"""Sorting a change's files into tests and code, and the trees that mix the change with its base.

All of it blocks. Sorting starts no git process, so a change that touches no test pays for none.
"""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice

from harness.core.patterns import matches
from harness.core.text import decode
from harness.core.usual_tests import ASSERTION, COMMENT, SKIP, is_test
from harness.evidence import manifests
from harness.evidence.check_files import CheckFiles, find_check_files
from harness.repo import objects
from harness.repo.repository import Repository
from harness.repo.trees import Blob, Change, changes, edit_tree, read_blob, tracked, write_blob
from harness.settings.model import Settings
from harness.worktrees.setup_inputs import MANIFESTS

RUNNER_FILES = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "tox.toml"),
    *("noxfile.py", ".coveragerc", "sitecustomize*", "usercustomize*", "*.dist-info/entry_points.txt"),
    *("*.egg-info/entry_points.txt",),
    *("jest.*", "jest-*.*", "vitest.*", "vitest-*.*", "setupTests.*", "__mocks__/", ".mocharc*"),
    *("ava.config.*", "karma.conf.*", "playwright.config.*", "cypress.config.*", "node_modules/.bin/"),
    *(".rspec", "phpunit.xml*", "nextest.toml", "!*.md", "!/.github/"),
)
"""What a test runner loads by its name alone. These are test files whatever the setting `tests` says."""
PROSE = (
    *("*.md", "*.mdx", "*.rst", "*.adoc", "LICENSE*", "CHANGELOG*", "README*", "AUTHORS*"),
    *(".gitignore", "/.github/"),
)
_RUNNER_MODULES = ("pytest", "_pytest", "pluggy", "unittest", "doctest", "coverage", "nose2", "tox", "nox")
"""Under `python -m`, a new module of such a name is loaded in place of the runner."""
MOST_READ = 200
"""Source files in which to look for tests."""
_SHARED_SETTINGS = {
    "vite.config.*": re.compile(rb"\btest[\"']?\s*:.*", re.DOTALL),
    ".npmrc": re.compile(rb"^\s*(?:script-shell|node-options|if-present)\b.*", re.MULTILINE),
}
"""Files that have other settings too, with the part that decides how tests run."""
_INLINE_TESTS = {
    (".rs",): re.compile(rb"#\[(cfg\(test\)|(\w+::)?test)\]"),
    (".zig",): re.compile(rb'^test ["{\w]', re.MULTILINE),
    (".js", ".ts", ".jsx", ".tsx"): re.compile(rb"import\.meta\.vitest"),
}
_TEST_CASES = re.compile(r"test|spec", re.IGNORECASE)
_HELPERS = re.compile(r"help|util|support|common|shared|setup|fixture|^main_test", re.IGNORECASE)
"""Names of test files that other tests may use without naming them, as in a Go package."""
_SWITCHES_OFF = re.compile(f"{SKIP.pattern}|ignore|deselect|exclude|modifyitems", re.IGNORECASE)
_DOCTEST = re.compile(rb"^[ \t]*>>> .*(?:\n[ \t]*[^\s\"'].*)*", re.MULTILINE)


@dataclass(frozen=True)
class SortedChange:
    """The files that a change touches, by what they are to these check commands."""

    repo: Repository
    settings: Settings
    commands: Sequence[str]
    base: str
    commit: str

    @cached_property
    def changes(self) -> Mapping[str, Change]:
        return changes(self.repo.git, self.base, self.commit)

    @cached_property
    def _reached(self) -> CheckFiles:
        return find_check_files(self.repo.git, self.base, tuple(self.commands))

    @cached_property
    def _called(self) -> set[str]:
        """The changed files that a check runs, or compares with."""
        named, patterns = self._reached.called, self._reached.called_patterns
        return {path for path in self.changes if path in named or _in_globs(path, patterns)}

    @cached_property
    def _certain(self) -> set[str]:
        """The files that are tests, or define the checks, and nothing else."""
        return {path for path in self.changes if self._is_test_file(path)}

    @cached_property
    def _manifests(self) -> dict[str, bytes]:
        """The manifests whose test settings differ, each with its content if those are taken back."""
        found = {}
        for path, (old, new) in self.changes.items():
            name = posixpath.basename(path)
            if (
                name in manifests.NAMES
                and path not in self._certain
                and (old or not self._in_new_folder(path))
            ):
                content = self._read(new)
                if (edited := manifests.with_test_settings(name, content, self._read(old))) != content:
                    found[path] = edited
        return found

    @cached_property
    def _doubtful(self) -> set[str]:
        """The files that the checks run or read, and that could also be what they test."""
        others = self.changes.keys() - self._certain
        called, read = others & self._called, others & self._reached.read
        # A sourced file can only hide a break in other code. If that code uses it, it is code itself.
        code = sorted(filter(self._is_code, others - read - called))[:MOST_READ] if read else []
        sources = b"\n".join(self._read(self.changes[path].old) for path in code)
        unused = {path for path in read if code and os.fsencode(posixpath.basename(path)) not in sources}
        return called | unused | set(filter(self._hides_tests, others))

    def _hides_tests(self, path: str) -> bool:
        """Return whether this is a deleted `__init__.py` above tests. unittest then silently skips those."""
        if self.changes[path].new or not path.endswith("/__init__.py"):
            return False
        folder = path.removesuffix("__init__.py")
        below = (one for one in tracked(self.repo.git, self.commit) if one.startswith(folder))
        return any(is_test(one, self.settings.tests) for one in below)

    @cached_property
    def code(self) -> list[str]:
        """The changed files that are neither tests, manifests nor prose."""
        tests = self._certain | self._called
        return [path for path in self.changes if path not in tests and self._is_code(path)]

    @cached_property
    def tests(self) -> list[str]:
        return sorted({*self._certain, *self._manifests, *self._doubtful})

    @property
    def tests_changed(self) -> list[str]:
        return [path for path in self.tests if self.changes[path].old]

    @property
    def tests_added(self) -> list[str]:
        return [path for path in self.tests if not self.changes[path].old]

    @property
    def removes_assertions(self) -> bool:
        """Whether its test files together have fewer lines that assert something than they had."""
        if not self.tests_changed:
            return False
        files = [self.changes[path] for path in self.tests]
        return sum(self._assertions(new) - self._assertions(old) for old, new in files) < 0

    def _assertions(self, blob: Blob | None) -> int:
        lines = decode(self._read(blob)).splitlines()
        return sum(bool(ASSERTION.search(line[:500])) for line in lines if not COMMENT.match(line))

    @property
    def affects_other_tests(self) -> bool:
        """Whether it may switch off tests that it has never seen, as a script, a helper or a skip can."""
        return any(map(self._affects_other_tests, self.tests)) or self._others_use(self.tests_changed)

    def _affects_other_tests(self, path: str) -> bool:
        if self._configures_tests(path):
            return True
        if not self.changes[path].old:
            return False
        return path in self._reached.found or not self._is_test_case(path) or self._gains(SKIP, path)

    def _configures_tests(self, path: str) -> bool:
        return not is_test(path, self.settings.tests) or matches(RUNNER_FILES, path)

    def _is_test_case(self, path: str) -> bool:
        """Return whether a test file runs by itself: its name says so, or a check's loop starts it."""
        name, reached = posixpath.basename(path), self._reached
        if _HELPERS.search(name):
            return False
        started = not reached.sources_any and _in_globs(path, reached.patterns)
        return started or bool(_TEST_CASES.search(name))

    def _others_use(self, paths: Sequence[str]) -> bool:
        """Return whether one of the base's test files names another of these, as an import does."""
        if not paths:
            return False
        stems = {posixpath.splitext(posixpath.basename(path))[0] for path in paths}
        search = ("grep", "-lzIFw", "--no-color", "--no-recurse-submodules", "-f", "-", self.base, "--")
        found = self.repo.git.run(*search, stdin=os.fsencode("\n".join(stems)), ok=(0, 1)).stdout
        users = {one.partition(":")[2] for one in os.fsdecode(found).split("\0")[:-1]}
        if len(paths) == 1:
            users -= {*paths}
        return any(is_test(one, self.settings.tests) or matches(RUNNER_FILES, one) for one in users)

    def _gains(self, mark: re.Pattern[str], path: str) -> bool:
        before, after = (len(mark.findall(decode(self._read(one)))) for one in self.changes[path])
        return after > before

    @property
    def weakened_tests(self) -> list[str]:
        """The files whose tests have lost or changed a line, or may have been switched off."""
        inline = (
            path
            for path in self.inline_tests
            if _loses_lines(*(self._tests_in(path, one) for one in self.changes[path]))
        )
        return [*filter(self._is_weakened, self.tests), *inline]

    def _is_weakened(self, path: str) -> bool:
        old, new = self.changes[path]
        if old and (not new or _loses_lines(self._read(old), self._read(new))):
            return True
        if self._configures_tests(path):
            return self._gains(_SWITCHES_OFF, path)
        return bool(old) and self._gains(SKIP, path)

    @cached_property
    def inline_tests(self) -> list[str]:
        """The source files that have tests inside, where those differ."""
        suffixes = (*(one for several in _INLINE_TESTS for one in several), ".py")
        sources = islice((path for path in self.code if path.endswith(suffixes)), MOST_READ)
        return [
            path for path in sources if len({self._tests_in(path, one) for one in self.changes[path]}) > 1
        ]

    def has_tests(self) -> bool:
        """Return whether the changed project has any test file."""
        if self.tests or self._reached.found:
            return True
        paths = (*tracked(self.repo.git, self.base), *self.changes)
        return any(is_test(path, self.settings.tests) for path in paths)

    def with_old_tests(self) -> list[str]:
        """Return commits of the change with the base's test files.

        Where some of those may be code, a second commit keeps the change's version of them. Otherwise a break
        in such a file would be taken back with the tests.
        """
        edits: dict[str, Blob | None] = {
            path: self.changes[path].old for path in self._certain if not self._is_asked_for(path)
        }
        edits |= {path: self._write(path, content) for path, content in self._manifests.items()}
        doubtful = {path: self.changes[path].old for path in self._doubtful}
        versions = [edits | doubtful, edits] if edits and doubtful else [edits | doubtful]
        return [self.edited(self.commit, one) for one in versions if one]

    @property
    def brings_tests(self) -> bool:
        """Whether it has both new or edited tests and other code."""
        tests = self._certain | (self._doubtful & self._called)
        return bool(self.code) and any(self.changes[path].new for path in tests)

    def with_old_code(self) -> str:
        """Return a commit of the base with the change's test files and manifests."""
        code = set(self.code)
        edits = {path: one.new for path, one in self.changes.items() if path not in code}
        # Without the `__init__.py` of a new package, unittest would silently skip the tests inside.
        for path in self.code:
            folder = path.removesuffix("__init__.py")
            is_new_package = path.endswith("/__init__.py") and not self.changes[path].old
            if is_new_package and any(one.startswith(folder) for one in self.tests):
                edits[path] = write_blob(self.repo.git, "100644", b"")
        return self.edited(self.base, edits)

    def edited(self, start: str, edits: Mapping[str, Blob | None]) -> str:
        """Return a commit with these edits. It has the change's history, since a check may read that."""
        # Deletions come first, since a file may take the place of a folder.
        ordered = dict(sorted(edits.items(), key=lambda edit: edit[1] is not None))
        tree = edit_tree(self.repo.git, self.repo.tree(start), ordered)
        if own := objects.read_commit(self.repo.git, self.commit):
            return self.repo.scratch_commit(tree, own.parents, own.message)
        return self.repo.scratch_commit(tree, [self.base])

    def first_inline_test(self, path: str) -> int | None:
        """Return the line at which a source file's own tests start, if it has any."""
        marks = (mark for suffixes, mark in _INLINE_TESTS.items() if path.endswith(suffixes))
        for mark in marks:
            content = self._read(self.changes[path].new)
            if found := mark.search(content):
                return content.count(b"\n", 0, found.start()) + 1
        return None

    def _is_test_file(self, path: str) -> bool:
        if is_test(path, self.settings.tests) or path in self._reached.certain:
            return True
        old, new = self.changes[path]
        if matches(RUNNER_FILES, path) or any(fnmatchcase(path, one) for one in self._reached.patterns):
            return True
        for pattern, part in _SHARED_SETTINGS.items():
            if matches([pattern], path):
                return part.findall(self._read(old)) != part.findall(self._read(new))
        if old:
            return False
        if posixpath.basename(path) == "go.mod":  # It takes its folder out of `go test ./...`.
            return "/" in path and not self._in_new_folder(path)
        if self._stands_for_target(path):
            return True
        name = path.partition("/")[0].removesuffix(".py")
        return name in _RUNNER_MODULES and not self._in_base([name, f"{name}.py"])

    def _stands_for_target(self, path: str) -> bool:
        """Return whether this file, or its folder, is new and makes `make` skip a rule of that name."""
        targets = (one for one in self._reached.targets if f"{path}/".startswith(f"{one}/"))
        return any(not self._in_base([one]) for one in targets)

    def _is_code(self, path: str) -> bool:
        return not matches([*MANIFESTS, *manifests.NAMES, *(self.settings.setup_inputs or ())], path) and (
            not matches(PROSE, path)
        )

    def _is_asked_for(self, path: str) -> bool:
        """Return whether a check names this new file, or its new folder, and so cannot run without it."""
        if self.changes[path].old or matches(RUNNER_FILES, path) or path.partition("/")[0] in _RUNNER_MODULES:
            return False
        if self._stands_for_target(path):
            return False
        words = (word for command in self.commands for word in re.split(r"""[\s"';&|=]+|::""", command))
        named = {posixpath.normpath(word) for word in words}
        return any(
            (path == name or path.startswith(f"{name}/")) and not self._in_base([name]) for name in named
        )

    def _in_new_folder(self, path: str) -> bool:
        return "/" in path and not self._in_base([posixpath.dirname(path)])

    def _in_base(self, paths: Iterable[str]) -> bool:
        return any(objects.find(self.repo.git, f"{self.base}:{path}") for path in paths)

    def _tests_in(self, path: str, blob: Blob | None) -> bytes:
        if path.endswith(".py"):
            runs_doctests = any("doctest" in word for word in self._reached.words)
            return b"\n".join(_DOCTEST.findall(self._read(blob))) if runs_doctests else b""
        mark = next(mark for suffixes, mark in _INLINE_TESTS.items() if path.endswith(suffixes))
        found = mark.search(content := self._read(blob))
        return content[found.start() :] if found else b""

    def _read(self, blob: Blob | None) -> bytes:
        return read_blob(self.repo.git, blob) if blob and blob.is_file else b""

    def _write(self, path: str, content: bytes) -> Blob | None:
        """Store a manifest that has the base's test settings. One that came or went is taken back whole."""
        old, new = self.changes[path]
        if not new or (old and content == self._read(old)):
            return old
        return write_blob(self.repo.git, "100644", content)


def _in_globs(path: str, patterns: Iterable[str]) -> bool:
    """Return whether a shell would expand one of these patterns to a path. Its `*` stays in one folder."""
    return any(one.count("/") == path.count("/") and fnmatchcase(path, one) for one in patterns)


def _loses_lines(old: bytes, new: bytes) -> bool:
    return any(line.strip() for line in Counter(old.splitlines()) - Counter(new.splitlines()))
