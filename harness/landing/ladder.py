"""The conflict ladder's first three rungs: git's merge, the path's rule, and the finer merge."""

from dataclasses import dataclass

from harness.core.patterns import LOCK_FILES, matches
from harness.core.tasks import Rung
from harness.landing.union import merge_union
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
    write_blob,
)
from harness.settings.model import Regenerate, Settings


@dataclass(frozen=True)
class MergeResult:
    tree: str
    """Holds markers while conflicts are left, and the target's version of what is to be regenerated."""
    by_rule: list[str]
    finer: list[str]
    regenerate: list[str]
    conflicts: list[str]
    lock_files_without_rule: list[str]
    """Lock files that both sides touched and no rule covers. A clean merge of one can still be wrong."""

    @property
    def rung(self) -> Rung:
        return "writer" if self.conflicts else "finer" if self.finer else "rule" if self.by_rule else "git"


def merge_with_rules(
    repo: Repository, settings: Settings, tip: str, work: str, base: str, *, pinned: bool, finer: bool
) -> MergeResult:
    """Combine work with a tip as far as that needs no model. `pinned` makes `base` the merge base."""
    merged = merge_commits(repo, tip, work, base if pinned else None)
    generated = _generated(repo, settings, tip, work, base)
    edits = {path: blob for path, blob in generated.items() if settings.rule_for(path)}
    regenerate, by_rule = list(edits), list(edits)
    refined: list[str] = []
    # A path with a merge driver of its own, or marked binary, has had the only merge that it allows.
    driven = attribute(repo.git, "merge", list(merged.conflicts))
    for path, stages in merged.conflicts.items():
        union = settings.rule_for(path) == "union"
        if path in edits or not (union or (finer and driven.get(path, "text") in ("text", "set"))):
            continue
        if blob := _merge_file(repo, path, stages, union=union):
            edits[path] = blob
            (by_rule if union else refined).append(path)
    conflicts = [path for path in merged.conflicts if path not in edits]
    return MergeResult(
        edit_tree(repo.git, merged.tree, edits),
        by_rule,
        refined,
        regenerate,
        conflicts,
        [path for path in generated if path not in regenerate],
    )


def _generated(
    repo: Repository, settings: Settings, tip: str, work: str, base: str
) -> dict[str, Blob | None]:
    """The tip's version of each generated file that both sides touched, conflict or not."""
    rules = {} if base == tip else {path: settings.rule_for(path) for path in changes(repo.git, base, work)}
    ours = [
        path
        for path, rule in rules.items()
        if (isinstance(rule, Regenerate) if rule else matches(LOCK_FILES, path))
    ]
    theirs = changes(repo.git, base, tip) if ours else {}
    return {path: theirs[path].new for path in ours if path in theirs}


def _merge_file(repo: Repository, path: str, stages: dict[int, Blob], *, union: bool) -> Blob | None:
    """Only the content of a regular file that both sides kept, with one mode, can be merged."""
    modes = {blob.mode for blob in stages.values()}
    if not ({OURS, THEIRS} <= set(stages) and len(modes) == 1 and stages[OURS].is_file):
        return None
    base, ours, theirs = (read_blob(repo.git, stages.get(stage)) for stage in (BASE, OURS, THEIRS))
    if union:
        content = merge_union(base, ours, theirs)
    else:
        from harness.landing.finer.merge import merge_finely

        content = merge_finely(path, base, ours, theirs)
    return None if content is None else write_blob(repo.git, stages[OURS].mode, content)
