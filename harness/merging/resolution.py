"""Conflict resolution without a model: git's merge, then the path's rule, then the syntax-aware merge."""

import re
from collections import Counter
from collections.abc import Mapping
from difflib import Match, SequenceMatcher
from itertools import pairwise

from harness.core.landing import Guess, MergeResult
from harness.core.patterns import LOCK_FILES, matches
from harness.merging.outline import has_misplaced_entry
from harness.merging.places import MergedFile, count_shared, places_of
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
GUESSES_LIMIT = 100_000
"""Characters of guessed places that a reviewer is asked to judge at once. More go to a writer."""


def merge_with_rules(
    repo: Repository,
    settings: Settings,
    tip: str,
    work: str,
    base: str,
    *,
    pinned: bool,
    syntax_aware: bool,
    may_guess: bool = False,
) -> MergeResult:
    """Merge `work` into `tip` as far as that needs no model. `pinned` makes `base` the merge base.

    `syntax_aware` says that checks will confirm a certain syntax-aware merge. Otherwise it counts as a guess.
    `may_guess` says that a reviewer will judge the guesses. Otherwise they are left as conflicts, and so
    they are beside another conflict: a tree that goes to a worktree never holds one.
    """
    merged = merge_commits(repo, tip, work, base if pinned else None)
    generated = _generated(repo, settings, tip, work, base)
    regenerated = {path: blob for path, blob in generated.items() if settings.rule_for(path)}
    left = {path: stages for path, stages in merged.conflicts.items() if path not in regenerated}
    mergeable = {path: stages for path, stages in left.items() if _is_content(stages)}
    unions = {path: stages for path, stages in mergeable.items() if settings.rule_for(path) == "union"}
    others = {path: stages for path, stages in mergeable.items() if path not in unions}

    touched = _changed_unions(repo, settings, tip, work, base, pinned=pinned)
    clean = {path: stages for path, stages in touched.items() if path not in left}
    corrected = _correct_unions(repo, merged.tree, clean)
    by_rule = {path: merge_union(*_read(repo, stages)) for path, stages in unions.items()} | corrected
    by_syntax = _merge_files_by_syntax(repo, others if syntax_aware or may_guess else {})
    files = {path: file for path, file in (by_rule | by_syntax).items() if file}
    disputed = left | {path: clean[path] for path in corrected}

    guessed = [path for path in files if files[path].guessed or (path in by_syntax and not syntax_aware)]
    guesses: list[Guess] = []
    if may_guess and files.keys() == disputed.keys():
        for path in guessed:
            guesses += places_of(path, _read(repo, disputed[path]), *files[path])
    if not 0 < sum(guess.size for guess in guesses) <= GUESSES_LIMIT:
        files, guesses = {path: file for path, file in files.items() if path not in guessed}, []

    contents = {path: _with_markers(*_read(repo, clean[path])) for path in corrected if path not in files}
    contents |= {path: file.content for path, file in files.items()}
    blobs = {path: write_blob(repo.git, disputed[path][OURS].mode, text) for path, text in contents.items()}
    return MergeResult(
        tree=edit_tree(repo.git, merged.tree, {**regenerated, **blobs}),
        by_rule=[*regenerated, *(path for path in by_rule if path in files)],
        by_syntax=[path for path in by_syntax if path in files],
        regenerate=list(regenerated),
        conflicts=[path for path in disputed if path not in files],
        lock_files_without_rule=[path for path in generated if path not in regenerated],
        guesses=guesses,
    )


def revert_unions(repo: Repository, settings: Settings, conflicts: Mapping[str, Stages]) -> dict[str, Blob]:
    """Return the files in a revert's conflicts that the `union` rule resolves without a guess."""
    merged = {}
    for path, stages in conflicts.items():
        if settings.rule_for(path) != "union" or not _is_content(stages):
            continue
        versions = _read(repo, stages)
        file = merge_union(*versions)
        if file and (not file.guessed or _only_takes_back(file.content, *versions)):
            merged[path] = write_blob(repo.git, stages[OURS].mode, file.content)
    return merged


def _only_takes_back(*versions: bytes) -> bool:
    """Tell whether a revert adds no line, and removes only lines that the landing added."""
    result, landed, tip, before = (
        Counter(filter(None, map(bytes.strip, version.splitlines()))) for version in versions
    )
    return result < tip and tip - result <= landed - before


def _correct_unions(repo: Repository, tree: str, files: dict[str, Stages]) -> dict[str, MergedFile | None]:
    """Run `union` on files that git merged cleanly. Return those whose result differs, None for a conflict.

    Where the rule declines, git's merge is kept unless it has put a new entry under the wrong heading.
    """
    corrected: dict[str, MergedFile | None] = {}
    for path, stages in files.items():
        by_git, versions = read_file(repo.git, tree, path), _read(repo, stages)
        file = merge_union(*versions)
        if by_git is None:
            continue
        if file is None:
            if has_misplaced_entry(by_git, *versions):
                corrected[path] = None
        elif (file.content.split() != by_git.split()) if file.guessed else (file.content != by_git):
            corrected[path] = file
    return corrected


def _merge_files_by_syntax(repo: Repository, files: dict[str, Stages]) -> dict[str, MergedFile | None]:
    merged = {}
    # A path that has its own merge driver, or is marked binary, must not be merged another way.
    drivers = attribute(repo.git, "merge", list(files))
    for path, stages in files.items():
        from harness.merging.syntax.merge import merge_by_syntax  # loads tree-sitter

        if drivers.get(path, "text") in ("text", "set"):
            merged[path] = merge_by_syntax(path, *_read(repo, stages))
    return merged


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
    start = count_shared(files)
    end = count_shared([lines[start:][::-1] for lines in files])
    base, ours, theirs = (lines[start : len(lines) - end] for lines in files)
    conflict = [b"<<<<<<< target", *ours, b"||||||| base", *base, b"=======", *theirs, b">>>>>>> task"]
    return b"\n".join([*files[0][:start], *conflict, *files[0][len(files[0]) - end :], b""])


CONFLICT = re.compile(
    rb"^<{7} [^\n]*\n(?P<tip>.*?)(?:^\|{7} [^\n]*\n(?P<base>.*?))?^={7}\r?\n"
    rb"(?P<work>.*?)^>{7} [^\n]*\n",
    re.DOTALL | re.MULTILINE,
)
_MARKER = re.compile(rb"([<|>])\1+ \S.*|==+")


def one_sided(repo: Repository, marked: str, resolved: str, sides: list[str], paths: list[str]) -> list[str]:
    """Return the paths whose resolution drops a side's change.

    It took one side's whole file, the same side or the base in every conflict, or left nothing of the file.
    Or it took back an edit that git had merged from one side in the rest of the file.
    """
    found = []
    for path in paths:
        before, after, *whole = (
            read_file(repo.git, tree, path) or b"" for tree in (marked, resolved, *sides)
        )
        picks = [*whole, *(CONFLICT.sub(side, before) for side in (rb"\g<tip>", rb"\g<work>"))]
        if all(hunk["base"] is not None for hunk in CONFLICT.finditer(before)):
            picks.append(CONFLICT.sub(rb"\g<base>", before))
        # A heading's underline can look like the line between the sides, which are then unknown.
        dividers = {hunk[0].splitlines().count(b"=======") for hunk in CONFLICT.finditer(before)}
        if (
            not after.split()
            or after.split() in [pick.split() for pick in picks]
            or (
                dividers == {1}
                and any(lacks_an_edit(whole[side], picks[2 + side], after, before) for side in (0, 1))
            )
        ):
            found.append(path)
    return found


def lacks_an_edit(old: bytes, new: bytes, result: bytes, given: bytes) -> bool:
    """Tell whether the result reads exactly like `old` at any place where `new` differs from that.

    `given` is the text that the result was made from. Added lines that were only moved are not lacking.
    """
    before, after, lines, start = ([b"\0", *text.splitlines(), b"\0"] for text in (old, new, result, given))
    as_before, as_after = (SequenceMatcher(None, one, lines).get_matching_blocks() for one in (before, after))

    def stands(blocks: list[Match], first: int, end: int) -> bool:
        return any(block.a < first and end < block.a + block.size for block in blocks)

    def count(part: list[bytes], text: list[bytes]) -> int:
        return sum(text[at : at + len(part)] == part for at, line in enumerate(text) if line == part[0])

    for kind, old_first, old_end, first, end in SequenceMatcher(None, before, after).get_opcodes():
        added = after[first:end]
        if kind == "equal" or not b"".join([*before[old_first:old_end], *added]).strip():
            continue
        put_back = stands(as_before, old_first, old_end) and not stands(as_after, first, end)
        if put_back and (kind != "insert" or count(added, lines) < count(added, start)):
            return True
    return False


def with_update(repo: Repository, before: str, updated: str, tree: str, in_conflict: list[str]) -> str:
    """Return `tree` with what it lacks of the update from `before` to `updated`.

    Where both changed one place, `tree` stands if it has the update, or if that file was to be resolved.
    """
    merged = merge_commits(repo, updated, tree, before)
    own: dict[str, Blob | None] = {}
    for path, change in changes(repo.git, merged.tree, tree).items():
        if path in merged.conflicts:
            old, new, result = (read_file(repo.git, one, path) or b"" for one in (before, updated, tree))
            if path in in_conflict or not lacks_an_edit(old, new, result, new):
                own[path] = change.new
    return edit_tree(repo.git, merged.tree, own)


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
