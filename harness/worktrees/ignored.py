"""Telling a worktree's ignored files apart: caches, build output, and source that git would leave behind.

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
from harness.repo.trees import tracked
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.records import Records
from harness.worktrees.redirects import BUILDS
from harness.worktrees.setup_files import children

CACHES = (
    *("__pycache__/", "*.py[co]", ".*_cache/", ".*-cache/", ".cache/", ".hypothesis/", ".coverage"),
    *(".tox/", ".nox/", ".eslintcache", ".stylelintcache", "*.tsbuildinfo", ".turbo/", ".vite/"),
    *(".gradle/", ".nyc_output/", ".DS_Store", f"/{BUILDS}/"),
)
"""Caches, which tools recreate by themselves."""
_DEPENDENCIES = (
    *("node_modules/", "bower_components/", "site-packages/", "*.egg-info/", "Pods/", "/vendor/", "/deps/"),
    ".*/",
)
_OUTPUT = (
    *("build/", "_build/", "build-*/", "cmake-build-*/", "CMakeFiles/", "dist/", "dist-*/", "out/"),
    *("output/", "target/", "obj/", "coverage/", "htmlcov/", "site/", "_site/", "*-report/", "*-static/"),
    *("tmp/", "temp/", "cache/", "/public/", "staticfiles/"),
)
"""Folders that usually hold output, though a project may have source in one of the same name."""
_GENERATED = (
    *("gen/", "*generated*", "*.gen.*", "*.g.*", "*.min.*", "*bundle.*", "*.pb.*", "*_pb2*", "_version.py"),
    "*-env.d.ts",
)
_GENERATED_HEADER = re.compile(rb"(?i)@generated|auto-?generated|generated (by|from|file|code)|do not edit")
_CODE = re.compile(
    r"\.(pyi?|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|rb|php|cs|fs|swift|mm?|[ch](c|pp|xx)?|exs?|erl"
    r"|hs|ml|lua|dart|zig|p[lm]|r|jl|clj|sh|proto|tf|s[ac]ss)"
)
_DATA = re.compile(
    r"\.(json[c5]?|ya?ml|toml|ini|cfg|conf|properties|xml|xsd|html?|css|less|sql|graphql|gql|prisma|[ct]sv|txt"
    r"|mdx?|rst|po|j2|jinja2?|hbs|ejs|erb|njk|liquid|twig|te?mpl|tpl|mk|cmake|svg|png|jpe?g|gif|webp|ico|woff2?|ttf)"
)
_IMPORTED_BY_NAME = re.compile(r"\.(pyi?|[cm]?[jt]sx?|sh|lua)")
"""Code that others can use only by naming its file or its module."""
_WHOLE_PACKAGES = (".go", ".kt", ".scala", ".swift")
_DEFINITION = re.compile(r"(?m)^(?:func|fun|type|class|struct|interface) (\w{3,})")
_MIGRATIONS = ("migrations/", "migration/", "migrate/")
"""Folders whose SQL files are run without being named."""
_LOCAL_SETTINGS = ("*.local.*", "local_settings.py", "settings_local.py")
_BUILD_FILES = ("Makefile", "Dockerfile", "Containerfile", "Rakefile", "justfile")
_COMPILES_TO_JS = (".ts", ".tsx", ".mts", ".cts", ".jsx", ".coffee", ".vue", ".svelte")
MOST_FILES = 200
"""An ignored folder with more files that look like source was filled by a program."""
MOST_LINES = 200_000
"""Lines of a diff that are searched for the names of ignored files."""


def ignored_files(files: WorktreeFiles, skipped: Sequence[str] = ()) -> Iterator[str]:
    """Yield the ignored files, except caches and those that are unchanged since setup."""
    patterns = (*CACHES, *skipped)
    listed = files.listed("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    pending, seen = sorted(listed, reverse=True), set()
    while pending:
        if (path := pending.pop()) in seen or matches(patterns, path):
            continue
        seen.add(path)
        if not path.endswith("/"):
            if files.setup_files.made.get(path) != files.setup_files.stamp(path):
                yield path
        elif not os.access(files.path / path, os.R_OK | os.X_OK):
            yield path
        elif not _is_cache(files.path / path):
            pending += sorted(children(files.path, path), reverse=True)


def _is_cache(folder: Path) -> bool:
    return (folder / "CACHEDIR.TAG").is_file()


def hidden_source(files: WorktreeFiles, base: str, tree: str, *, named_only: bool = False) -> list[str]:
    """Return the new source files that `tree` lacks because git ignores them.

    Code counts wherever it is not plainly output. Data, and code in a folder such as `src/build/`, count only
    if the change since `base` names them. With `named_only` that holds for all but local settings.
    """
    if _saw_only_caches(files, tree):
        return []
    setup = files.setup_files
    found = [
        PurePosixPath(path)
        for path in ignored_files(
            files, (*_DEPENDENCIES, *_GENERATED, *(_LOCAL_SETTINGS if named_only else ()))
        )
        if path not in setup.made and path not in setup.copied
    ]
    found = [path for path in found if _may_be_source(files.path, path)]
    if not found:
        return []
    known = [PurePosixPath(path) for path in tracked(files.repo.git, tree)]
    folders = {folder for path in known for folder in path.parents}
    by_folder: dict[PurePosixPath, list[PurePosixPath]] = {}
    for path in found:
        top = next((one for one in reversed(path.parents) if one not in folders), path.parent)
        by_folder.setdefault(top, []).append(path)
    lines = Diff.of(files.repo.git, base, tree).lines()
    added = "".join(line.text.removeprefix("+") for line in islice(lines, MOST_LINES) if line.kind == "added")
    hidden = []
    for top, paths in by_folder.items():
        at_root = len(top.parts) == 1 and top not in folders
        if len(paths) > MOST_FILES or (at_root and matches(_OUTPUT, f"{top}/")):
            continue
        for path in paths:
            if _is_output(files.path, path, known, at_root):
                continue
            is_migration = path.suffix == ".sql" and matches(_MIGRATIONS, str(path))
            sure = (is_migration or _CODE.fullmatch(path.suffix)) and not (
                named_only or matches(_OUTPUT, str(path))
            )
            if sure or _is_named(path, added) or _is_used_in_package(files.path, path, known, added):
                hidden.append(str(path))
    return hidden


def _saw_only_caches(files: WorktreeFiles, tree: str) -> bool:
    """Return whether the latest snapshot, of this tree, saw no ignored file that could be source."""
    seen = files.last_snapshot
    if not seen or seen.tree != tree or files.record.submodules:
        return False
    return all(matches((*CACHES, *_DEPENDENCIES, *_GENERATED), path) for path in seen.ignored)


def _may_be_source(root: Path, path: PurePosixPath) -> bool:
    """Return whether a file looks hand-written, by its name or its #! line."""
    if _CODE.fullmatch(path.suffix) or _DATA.fullmatch(path.suffix) or path.name in _BUILD_FILES:
        return True
    file = root / path
    if path.suffix or not (file.is_file() and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as stream:
        return stream.read(2) == b"#!"


def _is_named(path: PurePosixPath, text: str) -> bool:
    """Return whether a text refers to a file: by module name for code, and by file name for data."""
    if not path.suffix:  # A script's name alone is a common word, and a build file goes by its folder's.
        return len(path.parts) > 1 and str(path.parent if path.name in _BUILD_FILES else path) in text
    if not _CODE.fullmatch(path.suffix):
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


def _is_output(root: Path, path: PurePosixPath, known: list[PurePosixPath], at_root: bool) -> bool:
    """Return whether a file says that a tool made it, or seems to be compiled from a tracked one."""
    file = root / path
    if file.is_symlink() or not file.is_file() or not os.access(file, os.R_OK):
        return True
    if os.path.exists(f"{file}.map") or any((root / one / "pyvenv.cfg").exists() for one in path.parents):
        return True
    stem = path.name.partition(".")[0]
    for other in (one for one in known if one.name.partition(".")[0] == stem):
        # `src/a/b.ts` becomes `lib/a/b.js`, or `src/a/b.js` beside it.
        mirrored = at_root and other.parent.parts[1:] == path.parent.parts[1:] and len(other.parts) > 1
        compiled = other.suffix in (*_COMPILES_TO_JS, ".pyx", ".scss", ".proto", ".in", ".y", ".l")
        if mirrored or (compiled and other.parent == path.parent):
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
    """Return the file that records the ignored source saved from a branch's last worktree, and its ref."""
    return records.bookmark(f"{branch} ignored")


def restore_hidden(files: WorktreeFiles, branch: str) -> None:
    """Put back the ignored source that a branch's last worktree had when it was removed. It stays ignored."""
    if not (bookmark := hidden_bookmark(files.records, branch)).exists():
        return
    ref, paths = json.loads(bookmark.read_bytes())
    if (paths := [one for one in paths if not os.path.lexists(files.path / one)]) and files.repo.resolve(ref):
        listed = os.fsencode("\0".join(paths))
        options = (f"--source={ref}", "--pathspec-from-file=-", "--pathspec-file-nul")
        files.git("--literal-pathspecs", "restore", *options, stdin=listed)
    bookmark.unlink()
