"""Listing a worktree's ignored files, and finding those that its change would land without.

All calls block.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

from harness.core.patterns import matches
from harness.process.secret_values import text_of
from harness.repo.diffs import Diff
from harness.repo.snapshot import nul_ended
from harness.repo.trees import tracked
from harness.worktrees import ignored_kinds as kinds
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.records import Records
from harness.worktrees.setup_files import children

_GENERATED_HEADER = re.compile(rb"(?i)@generated|auto-?generated|generated (by|from|file|code)|do not edit")
CODE = re.compile(
    r"\.(pyi?|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|rb|php|cs|fs|swift|mm?|[ch](c|pp|xx)?|exs?|erl"
    r"|hs|ml|lua|dart|zig|p[lm]|r|jl|clj|sh|proto|tf|s[ac]ss)"
)
"""Files that are referred to without their suffix."""
_IMPORTED_BY_NAME = re.compile(r"\.(pyi?|[cm]?[jt]sx?|sh|lua)")
"""Code that others can use only by naming its file or its module."""
_WHOLE_PACKAGES = (".go", ".kt", ".scala", ".swift")
_DEFINITION = re.compile(r"(?m)^(?:func|fun|type|class|struct|interface) (\w{3,})")
_MIGRATIONS = ("migrations/", "migration/", "migrate/")
"""Folders whose SQL files are run without being named."""
_LOCAL = (
    *("*.local", "*.local.*", "local_settings.py", "settings_local.py", ".env*", "*.env", "*.pem", "*.key"),
    *("*.db", "*.sqlite*", ".*/", "/vendor/", "/deps/"),
)
"""Settings, keys, databases and tools' state, which a change may name and yet must not bring along."""
_BUILD_FILES = ("Makefile", "Dockerfile", "Containerfile", "Rakefile", "justfile")
MOST_LINES = 200_000
"""Lines of a diff that are searched for the names of ignored files."""


def topmost(files: WorktreeFiles, tree: str | None = None) -> list[str]:
    """List the topmost ignored files and folders. The latest snapshot has them, if it is of this tree."""
    if (seen := files.last_snapshot) and seen.tree == tree and not files.record.submodules:
        return seen.ignored
    return files.listed("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")


def topmost_except(files: WorktreeFiles, tree: str, skipped: Sequence[str]) -> list[str]:
    """List the topmost ignored paths, except those that match `skipped` or lie in a cache or a virtualenv."""
    tops = (top for top in topmost(files, tree) if not matches(skipped, top))
    return [top for top in tops if not kinds.in_tools_folder(files.path, top)]


def ignored_files(
    files: WorktreeFiles, skipped: Sequence[str] = (), under: Sequence[str] | None = None
) -> Iterator[str]:
    """Yield the ignored files, except caches and those that setup or the checkout can give again."""
    patterns, setup = (*kinds.CACHES, *skipped), files.setup_files
    pending, seen = sorted(topmost(files) if under is None else under, reverse=True), set()
    copied = set(setup.copied)
    while pending:
        if (path := pending.pop()) in seen or matches(patterns, path):
            continue
        seen.add(path)
        if not path.endswith("/"):
            if setup.made.get(path) != setup.stamp(path) or (path in copied and is_last_copy(files, path)):
                yield path
        elif not os.access(files.path / path, os.R_OK | os.X_OK):
            yield path
        elif not (files.path / path / "CACHEDIR.TAG").is_file():
            pending += sorted(children(files.path, path), reverse=True)


def is_last_copy(files: WorktreeFiles, path: str) -> bool:
    """Return whether an included file is gone from the checkout that it was copied from."""
    return not os.path.lexists(files.repo.root / path)


def hidden_source(files: WorktreeFiles, base: str, tree: str, *, named_only: bool = False) -> list[str]:
    """Return the new files that belong to the change since `base`, but that `tree` lacks as git ignores them.

    A file belongs to it if the change refers to it. Without `named_only`, so does one that a general rule
    hides among tracked files of its kind.
    """
    skipped, setup = (*kinds.CACHES, *kinds.PACKAGES, *kinds.GENERATED, *_LOCAL), files.setup_files
    tops = topmost_except(files, tree, skipped)
    found = [one for one in ignored_files(files, skipped, tops) if one not in setup.made]
    if not (found := [one for one in found if one not in setup.copied]):
        return []
    known = [PurePosixPath(path) for path in tracked(files.repo.git, tree)]
    if not (homes := dict(_candidates(files.path, found, known))):
        return []
    rules = _rules(files, [str(path) for path in homes])
    lines = Diff.of(files.repo.git, base, tree).lines()
    new = (line.text.removeprefix("+") for line in islice(lines, MOST_LINES) if line.kind == "added")
    written_rules = set(rules.values())
    added = "".join(line for line in new if line.strip() not in written_rules)
    hidden = []
    for path, home in homes.items():
        belongs = _is_named(path, added) or _is_used_in_package(files.path, path, known, added)
        if rules.get(str(path), "").rpartition("/")[2] == path.name:
            # It is ignored on purpose, as config.h is. Only code that nothing has used before is missed.
            belongs = belongs and _is_code(files.path, path) and not _base_names(files, base, path)
        elif not (belongs or named_only or matches(kinds.OUTPUT, str(path))):
            belongs = _is_among_its_kind(path, home, known)
        if belongs:
            hidden.append(str(path))
    return hidden


def _candidates(
    root: Path, found: list[str], known: list[PurePosixPath]
) -> Iterator[tuple[PurePosixPath, PurePosixPath]]:
    """Yield the files that no program seems to have made, each with the nearest folder that git tracks."""
    folders = {PurePosixPath(), *(folder for path in known for folder in path.parents)}
    by_folder: dict[PurePosixPath, list[PurePosixPath]] = {}
    for path in map(PurePosixPath, found):
        top = next((one for one in reversed(path.parents) if one not in folders), path.parent)
        by_folder.setdefault(top, []).append(path)
    by_stem: dict[str, list[PurePosixPath]] = {}
    for path in known:
        by_stem.setdefault(kinds.stem(path.name), []).append(path)
    for top, paths in by_folder.items():
        at_root = len(top.parts) == 1 and top not in folders
        if len(paths) <= kinds.MOST_FILES and not (at_root and matches(kinds.OUTPUT, f"{top}/")):
            home = top if top in folders else top.parent
            yield from ((path, home) for path in paths if not _is_output(root, path, by_stem, home, top))


def _rules(files: WorktreeFiles, paths: list[str]) -> dict[str, str]:
    """Return the ignore rule that matches each path. Git gives none for a path in a submodule."""
    inner = tuple(f"{folder}/" for folder in files.record.submodules)
    asked = nul_ended(f"./{path}" for path in paths if not path.startswith(inner))
    answer = files.git.run("check-ignore", "-v", "-z", "--stdin", stdin=asked, ok=(0, 1, 128))
    fields = os.fsdecode(answer.stdout).split("\0")
    return {path.removeprefix("./"): rule for rule, path in zip(fields[2::4], fields[3::4], strict=False)}


def _base_names(files: WorktreeFiles, base: str, path: PurePosixPath) -> bool:
    """Return whether the base has a file's name outside its ignore rules, and so does without the file."""
    search = ("grep", "-q", "-w", "-F", "--no-textconv", "-e", path.name, base, "--", ":!*.*ignore")
    return not files.repo.git.run(*search, ok=range(256)).status


def _is_among_its_kind(path: PurePosixPath, home: PurePosixPath, known: list[PurePosixPath]) -> bool:
    """Return whether a file lies where files like it are used without being named, as tests and pages are."""
    if path.suffix == ".sql" and matches(_MIGRATIONS, str(path)):
        return True
    alike = (one for one in known if one.suffix == path.suffix)
    return bool(home.parts and path.suffix) and any(one.is_relative_to(home) for one in alike)


def _is_code(root: Path, path: PurePosixPath) -> bool:
    return bool(CODE.fullmatch(path.suffix)) or text_of(root / path).startswith("#!")


def _is_named(path: PurePosixPath, text: str) -> bool:
    """Return whether a text refers to a file: by module name for code, and by file name for data."""
    if not path.suffix:  # A script's name alone is a common word, and a build file goes by its folder's.
        return len(path.parts) > 1 and str(path.parent if path.name in _BUILD_FILES else path) in text
    if not CODE.fullmatch(path.suffix):
        # A file at the root is often a program's output, so only a page's link to it counts.
        link = rf"""(\b(src|href)=|\burl\(|\]\()["']?\.?/?{re.escape(path.name)}"""
        return path.name in text and (len(path.parts) > 1 or re.search(link, text) is not None)
    module = path.parent if path.stem in ("index", "__init__", "mod") else path.with_suffix("")
    name = re.escape(module.name)
    word = re.compile(rf"(?<![\w-]){name}(?![\w-])")
    if not _IMPORTED_BY_NAME.fullmatch(path.suffix):
        return word.search(text) is not None
    # A file such as test.py is named after a common word, so the line must use it as a module or a path.
    forms = [
        r"import|require|\bfrom\b",
        rf"(/|-m ){name}\b|\b{name}(/|:\w|\.\w)|[\"']{name}[\"']",
        rf"^\s*{name}( as \w+)?,?\s*$",
        *([rf"{re.escape(module.parent.name)}\.{name}\b"] if module.parent.name else []),
    ]
    use = re.compile("|".join(forms))
    return any(word.search(line) and use.search(line) for line in text.splitlines() if module.name in line)


def _is_used_in_package(root: Path, path: PurePosixPath, known: list[PurePosixPath], text: str) -> bool:
    """Return whether a text uses what a file defines, in a language whose packages need no file names."""
    if path.suffix not in _WHOLE_PACKAGES:
        return False
    if not any(one.parent == path.parent and one.suffix == path.suffix for one in known):
        return False
    defined = set(_DEFINITION.findall(text_of(root / path))) - {"main", "init", *_DEFINITION.findall(text)}
    return not defined.isdisjoint(re.findall(r"\w+", text))


def _is_output(
    root: Path,
    path: PurePosixPath,
    by_stem: dict[str, list[PurePosixPath]],
    home: PurePosixPath,
    top: PurePosixPath,
) -> bool:
    """Return whether a file says that a tool made it, or seems to be compiled from a tracked one."""
    file = root / path
    if file.is_symlink() or not file.is_file() or not os.access(file, os.R_OK):
        return True
    if os.path.exists(f"{file}.map") or kinds.is_program(file):
        return True
    for other in (one for one in by_stem.get(kinds.stem(path.name), ()) if one.is_relative_to(home)):
        # `src/a/b.ts` becomes `lib/a/b.js`, or `src/a/b.js` beside it.
        compiled = other.suffix in (".in", ".proto") or kinds.compilable_stems([other.name])
        below = other.parent.relative_to(home).parts
        mirrored = top != home and below and below[1:] == path.parent.relative_to(top).parts
        if (mirrored and (compiled or not home.parts)) or (compiled and other.parent == path.parent):
            return True
    with file.open("rb") as stream:
        return _GENERATED_HEADER.search(stream.read(500)) is not None


def save_hidden(files: WorktreeFiles, tree: str, paths: list[str]) -> str:
    """Save a tree with these ignored files added under a ref, and return the ref."""
    with files.index() as index:
        index("read-tree", tree)
        index.update(paths, "--add", "--replace")
        return files.save_commit(index.tree(), [files.head()])


def hidden_bookmark(records: Records, branch: str) -> Path:
    """Return the file that records the ignored files saved from a branch's last worktree, and its ref."""
    return records.bookmark(f"{branch} ignored")


def restore_hidden(files: WorktreeFiles, branch: str) -> None:
    """Put back the ignored files that a branch's last worktree had when it was removed. They stay ignored."""
    if not (bookmark := hidden_bookmark(files.records, branch)).exists():
        return
    ref, paths = json.loads(bookmark.read_bytes())
    if (paths := [one for one in paths if not os.path.lexists(files.path / one)]) and files.repo.resolve(ref):
        options = (f"--source={ref}", "--pathspec-from-file=-", "--pathspec-file-nul")
        files.git("--literal-pathspecs", "restore", *options, stdin=nul_ended(paths))
    bookmark.unlink()
