"""Conflict resolution without a model: git's merge, then the path's rule, then the syntax-aware merge."""

import re
from collections.abc import Mapping
from itertools import pairwise, takewhile

from harness.core.landing import ChosenOrder, MergeResult
from harness.core.patterns import LOCK_FILES, matches
from harness.merging.outline import has_misplaced_entry
from harness.merging.union import merge_union
from harness.repo.repository import Repository
from harness.repo.trees import (
    BASE,
    OURS,
    THEIRS,
    Blob,
    attribute,
    changes,
    edit_tree,
    merge_commits,
    read_blob,
    read_file,
    write_blob,
)
from harness.settings.model import Regenerate, Settings

Stages = dict[int, Blob]


def merge_with_rules(
    repo: Repository, settings: Settings, tip: str, work: str, base: str, *, pinned: bool, syntax_aware: bool
) -> MergeResult:
    """Merge `work` into `tip` as far as that needs no model. `pinned` makes `base` the merge base."""
    merged = merge_commits(repo, tip, work, base if pinned else None)
    generated = _generated(repo, settings, tip, work, base)
    regenerated = {path: blob for path, blob in generated.items() if settings.rule_for(path)}
    left = {path: stages for path, stages in merged.conflicts.items() if path not in regenerated}
    mergeable = {path: stages for path, stages in left.items() if _is_content(stages)}
    others = {path: stages for path, stages in mergeable.items() if settings.rule_for(path) != "union"}

    joined = merge_unions(repo, settings, left)
    touched = _changed_unions(repo, settings, tip, work, base, pinned=pinned)
    clean = {path: stages for path, stages in touched.items() if path not in left}
    corrected, marked = _correct_unions(repo, merged.tree, clean)
    by_syntax, orders = _merge_files_by_syntax(repo, others if syntax_aware else {})
    return MergeResult(
        tree=edit_tree(repo.git, merged.tree, {**regenerated, **joined, **corrected, **marked, **by_syntax}),
        by_rule=[*regenerated, *joined, *corrected],
        by_syntax=list(by_syntax),
        regenerate=list(regenerated),
        conflicts=[path for path in (*left, *marked) if path not in joined and path not in by_syntax],
        lock_files_without_rule=[path for path in generated if path not in regenerated],
        orders=orders,
    )


def merge_unions(repo: Repository, settings: Settings, conflicts: Mapping[str, Stages]) -> dict[str, Blob]:
    """Return the conflicted files that the `union` rule covers and resolves."""
    merged = {}
    for path, stages in conflicts.items():
        if settings.rule_for(path) != "union" or not _is_content(stages):
            continue
        if (content := merge_union(*_read(repo, stages))) is not None:
            merged[path] = write_blob(repo.git, stages[OURS].mode, content)
    return merged


def _correct_unions(
    repo: Repository, tree: str, files: dict[str, Stages]
) -> tuple[dict[str, Blob], dict[str, Blob]]:
    """Run `union` on files that git merged cleanly. Return those whose result differs, and new conflicts.

    Where the rule declines, git's merge is kept unless it has put a new entry under the wrong heading.
    """
    corrected, marked = {}, {}
    for path, stages in files.items():
        by_git, versions = read_file(repo.git, tree, path), _read(repo, stages)
        content = merge_union(*versions)
        if by_git is None or content == by_git:
            continue
        if content is not None:
            corrected[path] = write_blob(repo.git, stages[OURS].mode, content)
        elif has_misplaced_entry(by_git, *versions):
            marked[path] = write_blob(repo.git, stages[OURS].mode, _with_markers(*versions))
    return corrected, marked


def _merge_files_by_syntax(
    repo: Repository, files: dict[str, Stages]
) -> tuple[dict[str, Blob], list[ChosenOrder]]:
    merged, orders = {}, []
    # A path that has its own merge driver, or is marked binary, must not be merged another way.
    drivers = attribute(repo.git, "merge", list(files))
    for path, stages in files.items():
        from harness.merging.syntax.merge import merge_by_syntax  # loads tree-sitter

        if drivers.get(path, "text") in ("text", "set") and (
            file := merge_by_syntax(path, *_read(repo, stages))
        ):
            merged[path] = write_blob(repo.git, stages[OURS].mode, file.content)
            orders += [_chosen_order(path, file.content, lines) for lines in file.orders]
    return merged, orders


def _generated(
    repo: Repository, settings: Settings, tip: str, work: str, base: str
) -> dict[str, Blob | None]:
    """Return the tip's version of each generated file that both sides touched, conflict or not."""
    rules = {} if base == tip else {path: settings.rule_for(path) for path in changes(repo.git, base, work)}
    ours = [
        path
        for path, rule in rules.items()
        if (isinstance(rule, Regenerate) if rule else matches(LOCK_FILES, path))
    ]
    theirs = changes(repo.git, base, tip) if ours else {}
    return {path: theirs[path].new for path in ours if path in theirs}


def _changed_unions(
    repo: Repository, settings: Settings, tip: str, work: str, base: str, *, pinned: bool
) -> dict[str, Stages]:
    """Return the versions of each `union` file that both sides changed. Git may merge one wrongly."""
    if base == tip or not any(settings.rule_for(path) == "union" for path in changes(repo.git, base, work)):
        return {}
    if not pinned:
        base = repo.merge_base(tip, work) or base
    ours, theirs = changes(repo.git, base, tip), changes(repo.git, base, work)
    found = {}
    for path in (path for path in theirs if path in ours and settings.rule_for(path) == "union"):
        blobs = {BASE: ours[path].old, OURS: ours[path].new, THEIRS: theirs[path].new}
        if _is_content(stages := {stage: blob for stage, blob in blobs.items() if blob}):
            found[path] = stages
    return found


def _is_content(stages: Stages) -> bool:
    """Tell whether both sides kept it as a regular file with one mode, so that only its content differs."""
    modes = {blob.mode for blob in stages.values()}
    return {OURS, THEIRS} <= set(stages) and len(modes) == 1 and stages[OURS].is_file


def _read(repo: Repository, stages: Stages) -> list[bytes]:
    return [read_blob(repo.git, stages.get(stage)) for stage in (BASE, OURS, THEIRS)]


def _with_markers(*versions: bytes) -> bytes:
    """Write everything from the first changed line to the last as one conflict, with git's markers."""
    files = [version.removesuffix(b"\n").split(b"\n") for version in versions]
    start = _shared_lines(files)
    end = _shared_lines([lines[start:][::-1] for lines in files])
    base, ours, theirs = (lines[start : len(lines) - end] for lines in files)
    conflict = [b"<<<<<<< target", *ours, b"||||||| base", *base, b"=======", *theirs, b">>>>>>> task"]
    return b"\n".join([*files[0][:start], *conflict, *files[0][len(files[0]) - end :], b""])


def _shared_lines(files: list[list[bytes]]) -> int:
    """Count the lines with which all the files begin."""
    return len(list(takewhile(lambda lines: len(set(lines)) == 1, zip(*files, strict=False))))


def _chosen_order(path: str, content: bytes, lines: range) -> ChosenOrder:
    text = b"\n".join(content.split(b"\n")[lines[0] - 1 : lines[-1]])
    return ChosenOrder(path, lines[0], lines[-1], text.decode())


CONFLICT = re.compile(
    rb"^<{7} [^\n]*\n(?P<tip>.*?)(?:^\|{7} [^\n]*\n.*?)?^={7}\r?\n(?P<work>.*?)^>{7} [^\n]*\n",
    re.DOTALL | re.MULTILINE,
)
_MARKER = re.compile(rb"([<|>])\1+ \S.*|==+")


def one_sided(repo: Repository, marked: str, resolved: str, sides: list[str], paths: list[str]) -> list[str]:
    """Return the paths whose resolution took one side's whole file, or the same side in every conflict."""
    found = []
    for path in paths:
        before, after, *whole = (
            read_file(repo.git, tree, path) or b"" for tree in (marked, resolved, *sides)
        )
        picks = [*whole, *(CONFLICT.sub(side, before) for side in (rb"\g<tip>", rb"\g<work>"))]
        if after.split() in [pick.split() for pick in picks]:
            found.append(path)
    return found


def dropped_elsewhere(
    repo: Repository, marked: str, resolved: str, sides: list[str], paths: list[str]
) -> list[str]:
    """Return the files without a conflict that a resolution put back as one side had them."""
    edited = changes(repo.git, marked, resolved).keys() - set(paths)
    return sorted(
        {path for side in sides if edited for path in edited - changes(repo.git, side, resolved).keys()}
    )


def markers_kept(
    repo: Repository, marked: str, resolved: str, sides: list[str], paths: list[str]
) -> list[str]:
    """Return the paths that still hold a conflict marker, of any length, from the tree `marked`."""
    found = []
    for path in paths:
        before, after, *whole = (
            [line.strip() for line in (read_file(repo.git, tree, path) or b"").split(b"\n")]
            for tree in (marked, resolved, *sides)
        )
        if any(_is_kept(line, before, after, whole) for line in set(before) if _MARKER.fullmatch(line)):
            found.append(path)
    return found


def _is_kept(marker: bytes, before: list[bytes], after: list[bytes], sides: list[list[bytes]]) -> bool:
    if not marker.startswith(b"="):  # It names a commit, so it is ours even inside a comment.
        return not any(marker in side for side in sides) and any(marker in line for line in after)
    # The same line underlines a heading, which one of the sides then has.
    most = max(side.count(marker) for side in sides)
    known = {above for side in sides for above, line in pairwise([b"", *side]) if line == marker}
    new = [above for above, line in pairwise([b"", *after]) if line == marker and above not in known]
    return bool(new) and before.count(marker) > most and after.count(marker) > most
