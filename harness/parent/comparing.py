"""`harness overlap`: every piece of unlanded work against every other, and against the tip."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

from harness.core.errors import HarnessError, nearest
from harness.journal.run_state import RunState
from harness.journal.runs import latest_run, observe_run
from harness.journal.store import Journal
from harness.landing.overlap import Draft, Overlap, overlaps
from harness.parent.branches import RefResolver
from harness.repo.repository import Repository
from harness.repo.trees import changes
from harness.repo.worktrees import list_worktrees
from harness.settings.reader import read_settings
from harness.workspace.records import Records


@dataclass(frozen=True)
class Survey:
    onto: str
    compared: list[str]
    overlaps: list[Overlap]


def survey(repo: Repository, journal: Journal, names: Sequence[str], onto: str | None) -> Survey:
    latest = None if names else latest_run(journal, "run", "merge")
    run = observe_run(journal, latest) if latest else RunState()
    tasks = [task for task in run.tasks.values() if task.branch and task.open]
    onto = onto or (run.onto if tasks else None) or repo.current_branch() or "HEAD"
    if not (tip := repo.resolve(onto)):
        raise HarnessError(
            f"{onto!r} names no commit.", nearest(onto, repo.branches()) or "Make a first commit."
        )
    resolver = RefResolver(repo, journal, uncommitted=True, exclude=onto)
    refs = {ref.key: ref for ref in resolver.find(names or list(_other_worktrees(repo, onto)))}
    for task in tasks:
        with suppress(HarnessError):  # Its branch is gone.
            refs[task.name] = resolver.of_task(task)
    ids = Counter(ref.id for ref in refs.values())
    drafts = {}
    for key, ref in refs.items():
        name = ref.id if ids[ref.id] == 1 else key
        if base := repo.merge_base(tip, ref.commit):
            drafts[name] = Draft(name, base, ref.commit)
    files = {draft: set(changes(repo.git, draft.base, draft.commit)) for draft in drafts.values()}
    pairs = [(one, other) for one, other in combinations(files, 2) if files[one] & files[other]]
    pairs += [(draft, Draft(onto, draft.base, tip)) for draft in files if draft.base != tip]
    settings = read_settings(repo.inputs, {})
    return Survey(onto, list(drafts), [one for pair in pairs for one in overlaps(repo, settings, *pair)])


def _other_worktrees(repo: Repository, onto: str) -> Iterator[str]:
    """Those that have a commit and are neither the harness's own nor the target's checkout here."""
    ours = set(Records(repo).names())
    for folder, commit, branch in list_worktrees(repo):
        here = folder == repo.root and branch in (onto, None)
        if commit and folder.is_dir() and folder.name not in ours and not here:
            yield str(folder)
