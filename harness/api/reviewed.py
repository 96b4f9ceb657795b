"""The branches from elsewhere that were reviewed, and have neither landed nor been dropped. It blocks."""

from collections.abc import Iterable
from functools import cache

from harness.api.by_hand import BY_HAND, with_changed_files
from harness.api.project import Project
from harness.api.reverted import compare_files
from harness.core.tasks import State
from harness.journal.queries import undecided_reviews
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.journal.tasks import name_of, observe_task, open_names
from harness.repo.repository import Repository
from harness.summaries.work import reviews_uncommitted_files


def latest_review(project: Project, name: str) -> TaskState | None:
    """Return the review that stands for a branch, unless a merge, a message or a drop has come since."""
    journal = project.journal
    review = undecided_reviews(journal).get(name)
    return observe_task(journal, review) if review and name not in open_names(journal) else None


def reviewed_branches(project: Project) -> list[TaskState]:
    """Return the latest review of each branch that still waits for a decision. A deleted one does not."""
    repo, journal = project.repo, project.journal
    if not (undecided := undecided_reviews(journal)):
        return []
    taken_up = set(open_names(journal))
    branches = repo.local_and_remote_branches()
    reviews = [
        review
        for review in (observe_task(journal, name) for name in undecided.values())
        if review.shown_name not in taken_up or _supersedes(review, observe_task(journal, review.shown_name))
    ]
    tips = _tips(repo, reviews, branches, journal)
    landed = _landed(repo, tips, branches)
    return [review for review in tips if review not in landed]


def _supersedes(review: TaskState, task: TaskState) -> bool:
    """Return whether a review is of a newer version of an external branch than its open task knows."""
    at_rest = task.external and task.state.ended and not task.person.worktree
    return at_rest and review.change.commit not in (task.change.commit, task.change.external_commit)


def _tips(
    repo: Repository, reviews: Iterable[TaskState], branches: dict[str, str], journal: Journal
) -> dict[TaskState, str]:
    """Return each review's present commit. A renamed branch counts until its new name has a task."""
    waiting = [one for one in reviews if one.change.files and one.state != State.DROPPED]
    if gone := {one.id for one in waiting if one.checkout.branch == one.id and one.id not in branches}:
        branches = branches | {
            old: branches[new]
            for old, new in repo.renamed_branches().items()
            if old in gone and new in branches and not name_of(journal, new)
        }
    return {review: tip for review in waiting if (tip := _tip(repo, review, branches))}


def _tip(repo: Repository, review: TaskState, branches: dict[str, str]) -> str | None:
    """Return the present commit of what was reviewed. None for a single commit, or a task of our own."""
    if review.is_pull_request:
        return repo.resolve(review.change.commit or "")
    commit, tip = review.change.commit, branches.get(review.id)
    if not tip or review.checkout.branch != review.id:
        return None
    return commit if tip != commit and reviews_uncommitted_files(repo, review, commit, tip) else tip


def show_landed_reviews(project: Project, tasks: Iterable[TaskState]) -> None:
    """Show the reviews of branches that have landed since as `merged`, in memory only."""
    at_rest = [one for one in tasks if one.policy.only_reviews and one.state.ended]
    if at_rest:
        branches = project.repo.local_and_remote_branches()
        for review in _landed(
            project.repo, _tips(project.repo, at_rest, branches, project.journal), branches
        ):
            review.state, review.reason = State.MERGED, BY_HAND


def _landed(repo: Repository, tips: dict[TaskState, str], branches: dict[str, str]) -> set[TaskState]:
    """Return the reviews whose branch is all on the one that it was compared with, or on the main branch."""
    mains = repo.main_branches() if tips else []
    renamed = cache(repo.renamed_branches)

    @cache
    def merged_into(target: str) -> set[str]:
        listing = (
            "for-each-ref",
            "--format=%(objectname)",
            f"--merged={target}",
            "refs/heads",
            "refs/remotes",
        )
        return set(repo.git(*listing).split())

    waiting: dict[str, list[TaskState]] = {}
    for review in tips:
        base = review.source and review.source.compared_with
        if base and base not in branches:
            base = renamed().get(base, base)
        names = [*filter(None, [base]), *mains]
        spellings = (spelling for name in names for spelling in (name, f"origin/{name}"))
        for target in {branches[name] for name in spellings if name in branches}:
            waiting.setdefault(target, []).append(review)
    landed: set[TaskState] = set()
    for target, reviews in waiting.items():
        unmoved = [one for one in reviews if tips[one] == one.change.commit]
        possible = {one: target for one in unmoved if one.change.base != target}
        moved = [one for one in reviews if one not in unmoved]
        for review in (*with_changed_files(repo, possible), *_with_any_trace(repo, target, moved, tips)):
            tip = tips[review]
            if review not in landed and (tip in merged_into(target) or _is_copied(repo, target, review, tip)):
                landed.add(review)
    return landed


def _with_any_trace(
    repo: Repository, target: str, moved: list[TaskState], tips: dict[TaskState, str]
) -> list[TaskState]:
    """Filter out each review whose branch left its change behind, and none of whose files the target changed.

    Such a branch may be all on the target, as after a reset, without anything having landed.
    """
    spans = {one: (one.change.base, target) for one in moved}
    changed = {one for one, same in compare_files(repo, spans) if not same}
    return [one for one in moved if one in changed or repo.still_contains(tips[one], one.change.commit or "")]


def _is_copied(repo: Repository, target: str, review: TaskState, tip: str) -> bool:
    """Return whether a target has all of a branch's change, as after a squash or a rebase."""
    from harness.landing.landed import Work, holds_whole

    base = repo.merge_base(target, tip)
    return bool(base and (base == tip or holds_whole(repo, target, Work(review.name, base, tip))))
