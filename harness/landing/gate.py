"""The gate: why a change may or may not land. Every command that moves or pushes a branch asks it.

    1. Was this asked for?   2. Is it whole?   3. Was it refused?   4. Was it seen?   5. Did it pass?

`decide` returns a `Refusal`, which names the question and what to type, or the `Permit` that
`repo.fast_forward` and `repo.pushing` require. It reads git's content and the recorded decisions, which
`moves.py` gathers, and never asks which step came last. The words of each refusal are in `refusals.py`.

The steps of a task only produce those facts. They may ask a question early, so that no model or check is
paid for work that cannot land, but only `decide` makes a permit. To add a rule, add it to its question.
All of this blocks.
"""

import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from harness.core.comments import Comment
from harness.core.errors import HarnessError
from harness.core.evidence import Evidence
from harness.core.landing import QueueEntry, Refusal
from harness.core.patterns import matches
from harness.core.permit import Permit
from harness.core.results import Review, first_failure
from harness.core.tasks import State
from harness.core.wording import format_names
from harness.journal.task_state import TaskState
from harness.journal.verdicts import (
    GUARD,
    HOOK,
    PERSON,
    JudgedCommit,
    RefusedCommit,
    Verdict,
    standing_refusals,
)
from harness.landing import refusals
from harness.landing.landed import Work, missing_paths, unmet, was_taken_back
from harness.landing.moves import CheckRun, Move, Submission
from harness.landing.same_change import Overlap, overlaps
from harness.merging.resolution import dropped_elsewhere, one_sided
from harness.repo.comments import is_dealt_with
from harness.repo.diffs import marked_files
from harness.repo.history import PUBLISHED, builds_on_replaced_attempt, unseen_versions
from harness.repo.leaks import find_leaks
from harness.repo.repository import Repository
from harness.repo.trees import changes, merge_commits
from harness.repo.upstream import Upstream
from harness.worktrees import guards


def decide(repo: Repository, move: Move) -> Refusal | Permit:
    """Return the first reason against a move, or the permit for exactly that move."""
    for work in move.submissions:
        if refusal := ask_before_checks(repo, move, work):
            return refusal
    return did_it_pass(repo, move) or Permit(move.kind, move.branch, move.old, move.new)


def ask_before_checks(repo: Repository, move: Move, work: Submission) -> Refusal | None:
    """Ask the first four questions of one task's work."""
    refusal = (
        was_it_asked_for(repo, move, work)
        or is_it_whole(repo, work)
        or was_it_refused(repo, work)
        or _holds_refused_work(repo, work, [one for one in work.refused if one.by_reviewer])
        or was_it_seen(repo, work)
        or were_its_guesses_seen(repo, work)
        or were_old_tests_answered(repo, work)
    )
    return refusal and refusal.model_copy(update={"task_name": work.task.name})


def ask_before_review(repo: Repository, work: Submission) -> Refusal | None:
    """Return a refusal that the work's own reviewers could not lift by approving it."""
    return left_in_submodules(repo, work.task, work.base, work.commit) or was_it_refused(
        repo, work, asked_again=work.reviewers
    )


# 1. Was this asked for?


def was_it_asked_for(repo: Repository, move: Move, work: Submission) -> Refusal | None:
    """Refuse work unless the call that has it now asked for this very move, of this very commit.

    That call named the work, chose it by `needs_naming`, or is the task's own `run`. What was given to
    an earlier `merge` counts for nothing, and a `send` to a person's worktree asks for no move at all.
    """
    task, policy = work.task, work.task.policy
    if policy.move != move.kind or policy.onto != move.branch or task.change.commit != work.commit:
        return refusals.not_asked_for(repo, task, move.branch)
    if policy.delivery.confirm and task.verdicts.approved != work.commit:
        return refusals.unconfirmed(task)
    ahead = [one.task for one in move.submissions[: move.submissions.index(work)]]
    standing = [other for other in work.competitors if not _was_taken_back(repo, move, work, other)]
    winner = delivered_competitor(standing) or next(
        (other for other in ahead if other.name in task.origin.competitors), None
    )
    if winner and (not _is_delivered(task) or _was_taken_back(repo, move, work, task)):
        return refusals.competitor_landed(repo, task, winner)
    return None


def _was_taken_back(repo: Repository, move: Move, work: Submission, task: TaskState) -> bool:
    """Return whether a task has landed on the move's branch, and a person has taken that back with git."""
    if not task.delivery.landings or task.policy.onto != move.branch:
        return False
    tip = repo.tip(move.branch) if work.task.policy.proposes else work.tip
    return was_taken_back(repo, tip, Work.of(task))


def needs_naming(task: TaskState) -> str | None:
    """Return why a glob, a dependent task or a bare `merge` may not choose a task, if so."""
    if task.person.has_task or task.person.worktree:
        return "it is open in a worktree of yours"
    if task.delivery.undone:
        return "its landing was undone"
    return None if task.state == State.READY else f"it is `{task.state}`, not `ready`"


def delivered_competitor(competitors: Sequence[TaskState]) -> TaskState | None:
    """Return the competing task that has landed or has a pull request. Of competing tasks, one lands."""
    return next(filter(_is_delivered, competitors), None)


def _is_delivered(task: TaskState) -> bool:
    proposed = task.delivery.pull_request and task.state != State.DROPPED
    return bool(task.state == State.MERGED or task.delivery.landings or proposed)


def require_nothing_unpushed(upstream: Upstream) -> None:
    """Raise if `--push` would leave the user's unpushed commits behind. Nobody asked to publish them."""
    ahead, behind = upstream.ahead_and_behind()
    if ahead:
        raise refusals.ahead_of_upstream(upstream, diverged=bool(behind))


def require_published(repo: Repository, remote: str, onto: str, start: str, theirs: str) -> None:
    """Raise if a pull request of work from `start` would be the first to publish commits of the target."""
    if private := repo.git("rev-list", "--abbrev-commit", start, "--not", theirs, *PUBLISHED, "--").split():
        raise refusals.would_publish(remote, onto, private, theirs)


def brings_declined_work(repo: Repository, task: TaskState, declined: Mapping[str, str]) -> Refusal | None:
    """Refuse a pull request that would propose declined work again, unless the call names that work.

    `declined` has the closed pull requests whose work it would show, each with the name of its task.
    """
    named = not task.source or task.source.selected == "named"
    unasked = {url: name for url, name in declined.items() if not (named and name == task.name)}
    return refusals.brings_declined_work(repo, task, unasked) if unasked else None


def proposes_the_target(task: TaskState) -> bool:
    """Return whether the user proposes the target's own commits, and so has asked to publish them."""
    return not task.checkout.on_own_branch and task.checkout.branch == task.policy.onto


# 2. Is it whole?


def left_to_land(repo: Repository, tip: str, entry: QueueEntry, bases: list[str]) -> QueueEntry | None:
    """Return an entry with the base that its change counts from, or None if the target has it already.

    `bases` are its merge bases with the tip. Commits in the target's history count only while their change
    is there too. `base_of` has already left out what people copied to the target by hand.
    """
    shared = entry.base if entry.base in bases else next(iter(bases), None)
    if entry.pinned or not (shared and repo.contains(shared, entry.base)):
        # What it was built on is not in the tip: squashed, rebased or dropped. That must not come along.
        entry = entry.model_copy(update={"pinned": True})
    elif shared == entry.commit and missing_paths(repo, tip, entry.base, entry.commit):
        entry = entry.model_copy(update={"pinned": True})
    else:
        entry = entry.model_copy(update={"base": shared})
    return None if entry.base == entry.commit else entry


def is_it_whole(repo: Repository, work: Submission) -> Refusal | None:
    """Refuse work that lacks a part of its source, or that needs what the target lacks."""
    if refusal := left_in_submodules(repo, work.task, work.base, work.commit) or _lacks_its_base(repo, work):
        return refusal
    if work.merged and work.merged.may_add_lines:
        return conflict_markers(repo, work.tip, work.merged.commit)
    return conflict_markers(repo, work.base, work.commit)


def require_whole_source(problem: HarnessError | None, *, of_person: bool, for_writer: bool) -> None:
    """Raise what was wrong with a worktree when it was read, so that no commit is made of half of it.

    That is a rebase or a conflict in progress, or a part of the change in a submodule or an ignored file.
    A writer may finish what an agent has left half done, but not what a person has.
    """
    if problem and (of_person or not for_writer):
        raise problem


def require_nothing_dropped(branch: str, onto: str, paths: Sequence[str]) -> None:
    """Refuse a branch that was rewritten to take back a part of its landing, which a merge cannot do."""
    if paths:
        raise HarnessError(
            f"not whole: {branch} was rewritten after it landed, and lacks what it had changed in "
            f"{format_names(paths)}. A merge would leave that on {onto}.",
            f"Run: {shlex.join(['git', 'rebase', onto, branch])}\n"
            "Then revert that part in a new commit if it should go, and merge again.",
        )


def conflict_markers(repo: Repository, old: str, new: str) -> Refusal | None:
    """Refuse a commit or a tree that has more conflict markers than the one before it."""
    paths = marked_files(repo.git, old, repo.tree(new))
    return refusals.markers_left(paths) if paths else None


def left_in_submodules(repo: Repository, task: TaskState, base: str, tree: str) -> Refusal | None:
    """Refuse a change of which a part is inside a submodule of the task's worktree."""
    if not (task.checkout.worktree and task.checkout.on_own_branch):
        return None
    paths = guards.work_in_submodules(repo, task.checkout.worktree, base, tree)
    return refusals.left_in_submodules(repo, task, paths) if paths else None


def _lacks_its_base(repo: Repository, work: Submission) -> Refusal | None:
    """Refuse work that builds on something that the target lacks.

    A pull request may build on work that has not landed, since its push takes that along.
    """
    task = work.task
    if not task.policy.proposes:
        lacking = unmet(repo, work.tip, Work.of(task), [Work.of(other) for other in work.below])
        return refusals.builds_on_unlanded(repo, task, lacking) if lacking else None
    if work.merged and builds_on_replaced_attempt(repo, work.base, f"refs/heads/{task.policy.onto}"):
        return refusals.builds_on_replaced_attempt(repo, task, work.base)
    return None


# 3. Was it refused?


def was_it_refused(repo: Repository, work: Submission, asked_again: Sequence[str] = ()) -> Refusal | None:
    """Refuse a commit that a guard, a commit hook or any reviewer has refused, even under `--no-review`.

    That stands until the refused change itself changes, a person types `approve`, or whoever refused it
    approves it in a later round. Nobody can approve a known secret.
    """
    if work.merged and (refusal := known_secret(repo, work.tip, work.merged.commit)):
        return refusal
    if refusal := ignored_comments(repo, work):
        return refusal
    if approved_by_person(work.verdicts):
        return None
    if standing := [one for one in standing_refusals(work.verdicts) if one.reviewer not in asked_again]:
        return refusals.refused_by(work.task, standing)
    if refusal := _holds_commented_work(repo, work):
        return refusal
    task = work.task
    if task.is_own(task.checkout.branch) and (refusal := _refused_by_a_guard(repo, work)):
        return refusal
    # The guards judge a task's own commits afresh, and so do the hooks where it is not an external branch.
    by_guards = [one for one in work.refused if one.judge == GUARD and one.task_name != task.name]
    by_hooks = [one for one in work.refused if one.judge == HOOK and task.external]
    return _holds_refused_work(repo, work, [*by_guards, *by_hooks])


def ignored_comments(repo: Repository, work: Submission) -> Refusal | None:
    """Refuse work while a person's comment is neither fixed nor answered.

    `approve` closes the comments on that commit, so one that stands came after any approval of it.
    """
    approved = approved_by_person(work.verdicts)
    ignored = [
        one
        for one in work.task.verdicts.comments
        if not (approved and one.commit != work.commit)
        and not is_dealt_with(repo, one, work.base, work.commit)
    ]
    return refusals.comments_ignored(work.task, ignored) if ignored else None


def _holds_commented_work(repo: Repository, work: Submission) -> Refusal | None:
    """Refuse work that would land another task's change, with a comment on it neither fixed nor answered."""
    for other in work.commented:
        held = [one for one in other.verdicts.comments if _brings_commented_change(repo, work, one)]
        if ignored := [one for one in held if not is_dealt_with(repo, one, work.base, work.commit)]:
            return refusals.holds_commented_work(work.task, other, ignored)
    return None


def _brings_commented_change(repo: Repository, work: Submission, comment: Comment) -> bool:
    """Return whether work brings the change that a comment is about, under further commits or as a copy."""
    if not (comment.commit and repo.resolve(comment.commit)) or repo.contains(work.base, comment.commit):
        return False
    commented = [JudgedCommit(comment.commit, "", PERSON, 0)]
    return repo.contains(work.commit, comment.commit) or any(
        overlap.is_whole for _, overlap in overlaps(repo, commented, work.base, work.commit)
    )


def _holds_refused_work(repo: Repository, work: Submission, refused: list[RefusedCommit]) -> Refusal | None:
    """Refuse work that has a refused change in it, under further commits or as a copy.

    A commit that is empty or changes only other files lifts no refusal, and neither does a rebase.
    """
    if approved_by_person(work.verdicts):
        return None
    for one, overlap in overlaps(repo, refused, work.base, work.commit):
        paths = _still_refused(repo, work, one, overlap)
        if paths and not _was_approved_since(repo, work, one, paths):
            return refusals.holds_refused_work(repo, work.task, one, paths)
    return None


def _still_refused(repo: Repository, work: Submission, refused: RefusedCommit, overlap: Overlap) -> list[str]:
    """Return the files that keep a refusal standing: any outside its task's `writes`, or else all of them.

    One equal file is no sign of a copy, so a copy has to touch every file of the refused change.
    """
    if refused.writes and not all(matches(refused.writes, path) for path in overlap.paths):
        paths = [path for path in overlap.unchanged if not matches(refused.writes, path)]
        is_copy = overlap.touched == overlap.paths
    else:
        paths, is_copy = overlap.paths if overlap.is_whole else [], refused.about_files
    return paths if paths and (is_copy or repo.contains(work.commit, refused.commit)) else []


def _was_approved_since(repo: Repository, work: Submission, refused: RefusedCommit, paths: list[str]) -> bool:
    """Return whether a person, or whoever refused them, has since approved these files as they are now."""
    later = [one for one in work.approvals if one.number > refused.number]
    counted = [one for one in later if one.judge in (refused.judge, PERSON)]
    return any(
        overlap.is_whole and set(paths) <= set(overlap.unchanged)
        for _, overlap in overlaps(repo, counted, work.base, work.commit)
    )


def refusals_after_update(
    repo: Repository, verdicts: list[Verdict], refused: str, base: str, commit: str
) -> list[Review]:
    """Return the refusals of an earlier commit that hold for this one too.

    When the harness only brings work onto a newer base, that is no change of the commit.
    """
    if approved_by_person(verdicts) or not (standing := standing_refusals(verdicts)):
        return []
    # Its reviewer recorded where its change started. That commit may have been replaced since.
    old_base = next((one.base for one in verdicts if one.base), None) or repo.merge_base(refused, base)
    if old_base in (None, base) or merge_commits(repo, base, refused, old_base).tree != repo.tree(commit):
        return []
    return [review.model_copy(update={"commit": commit}) for review in standing]


def known_secret(
    repo: Repository, old: str, new: str, *, committed: bool = True, tip: Callable[[], str] | None = None
) -> Refusal | None:
    """Refuse commits that newly hold a known secret, in a file, a name or a message.

    `tip` gives the target's commit, to which the user may have added the value since `old`.
    """
    if (leaks := find_leaks(repo.git, old, new)) and tip:
        leaks = find_leaks(repo.git, old, new, tip())
    return refusals.secret_held(leaks, committed=committed) if leaks else None


def approved_by_person(verdicts: Sequence[Verdict]) -> bool:
    return any(verdict.review.reviewer == PERSON for verdict in verdicts)


def _refused_by_a_guard(repo: Repository, work: Submission) -> Refusal | None:
    """Refuse out-of-scope changes, local symlinks, nested repositories and one-sided resolutions.

    This applies to our own branches. In an external one, the same is only pointed out.
    """
    task, git, base, commit = work.task, repo.git, work.base, work.commit
    writes = task.spec.writes
    if writes and (outside := [path for path in changes(git, base, commit) if not matches(writes, path)]):
        return refusals.out_of_scope(task, outside)
    worktree = Path(task.checkout.worktree or task.person.worktree or repo.root)
    if links := guards.local_symlinks(git, base, commit, worktree, [repo.root, repo.common]):
        return refusals.local_symlinks(task, links)
    if nested := guards.unlisted_submodules(git, base, commit):
        return refusals.unlisted_submodules(task, nested)
    reviewed = task.policy.review.required or any(one.review.approved for one in work.verdicts if one.base)
    return None if reviewed else _resolution_drops_a_side(repo, work)


def _resolution_drops_a_side(repo: Repository, work: Submission) -> Refusal | None:
    """Refuse a resolution that loses one side's change, in a conflict or in a file that git had merged."""
    task = work.task
    if not (met := task.resolution.conflict):
        return None
    if work.commit == met.trees[1] and work.base != met.trees[0] and repo.contains(work.commit, work.base):
        return None  # Nothing has been resolved yet, so the queue will meet the conflict again.
    picked = one_sided(repo, met.marked, work.commit, met.trees, met.paths)
    dropped = dropped_elsewhere(repo, met.marked, work.commit, met.trees, met.paths)
    from_target = changes(repo.git, met.trees[0], work.base) if dropped else {}
    picked += [path for path in dropped if path not in from_target]
    return refusals.one_side_taken(task, picked) if picked else None


# 4. Was it seen?


def was_it_seen(repo: Repository, work: Submission) -> Refusal | None:
    """Refuse lines that would enter the history unseen, unless the user gave `--no-review` or `approve`.

    Each reviewer must have approved this commit, with the whole diff and with the lines that only earlier
    commits hold. Our writers' earlier commits are squashed away instead.

    This is about the lines of files. A writer's commit messages are kept from the reviewer, so that it judges
    the code and not the writer's account of it. They land only as text that does nothing: with no known
    secret (question 3), and with no control character or unasked directive (`history.next_parents`).
    """
    task = work.task
    if not task.policy.review.required:
        return None
    return None if is_approved(repo, work) else refusals.unseen(repo, task, "all that it would bring")


def were_its_guesses_seen(repo: Repository, work: Submission) -> Refusal | None:
    """Refuse a merge with a guess that no reviewer has approved, even after `--no-review` or `approve`.

    Only the queue has a reviewer for a guess. Every other merge leaves one as a conflict.
    """
    if work.merged and merge_needs_review(work.merged.digest, work.task.attempts.current.approved_merge):
        return refusals.unseen(repo, work.task, "the guesses in its merge")
    return None


def were_old_tests_answered(repo: Repository, work: Submission) -> Refusal | None:
    """Refuse work that fails the base's tests without an explicit yes, or on which they were not tried.

    A yes is a person's `approve`, or a reviewer's withdrawal of that finding, with a reason, on this commit.
    Silence is none, and neither is `run --no-review`. The queue first adds to the evidence where others
    have changed the tests since: see `late_trials.py`.
    """
    if not needs_evidence(work.task) or approved_by_person(work.verdicts):
        return None
    evidence = work.task.attempts.current.evidence
    if evidence is None or evidence.commit != work.commit:
        return refusals.old_tests_not_tried(repo, work.task)
    if not evidence.old_tests_fail:
        return None
    whole = [one.review for one in work.verdicts if one.base and repo.contains(work.base, one.base)]
    return fails_old_tests(work.task, whole)


def needs_evidence(task: TaskState) -> bool:
    """Return whether a task's commit may only land once the base's tests have been tried on it."""
    policy = task.policy
    return policy.review.evidence and not policy.only_reviews and task.verdicts.approved != task.change.commit


def fails_old_tests(task: TaskState, reviews: Sequence[Review]) -> Refusal | None:
    """Refuse a task whose commit fails the base's tests, unless one of these reviews accepts that."""
    evidence = task.attempts.current.evidence
    if evidence and needs_evidence(task) and old_tests_need_a_yes(evidence, reviews):
        return refusals.old_tests_fail(task, evidence)
    return None


def old_tests_need_a_yes(evidence: Evidence | None, reviews: Sequence[Review]) -> bool:
    """Return whether the base's tests fail, and neither a person nor one of these reviews has accepted it."""
    if not (evidence and evidence.old_tests_fail) or any(review.reviewer == PERSON for review in reviews):
        return False
    closed = (finding for review in reviews for finding in review.closed)
    return not any(one.old_tests and one.outcome == "withdrawn" and one.reason.strip() for one in closed)


def is_approved(repo: Repository, work: Submission) -> bool:
    """Return whether a person, or else each of its reviewers, has approved all that the work brings."""
    if approved_by_person(work.verdicts):
        return True
    return bool(work.reviewers) and all(_has_approved(repo, work, name) for name in work.reviewers)


def merge_needs_review(digest: str | None, approved: str | None) -> bool:
    """Return whether a merge has guesses other than those that were approved."""
    return digest is not None and digest != approved


def _has_approved(repo: Repository, work: Submission, reviewer: str) -> bool:
    return any(
        verdict.review.reviewer == reviewer
        and verdict.review.approved
        and repo.contains(work.base, verdict.base)
        and (verdict.history == work.history or not _has_unseen_history(repo, work))
        for verdict in work.verdicts
    )


def _has_unseen_history(repo: Repository, work: Submission) -> bool:
    policy = work.task.policy
    pushed = PUBLISHED if policy.proposes else ()
    return policy.keeps_commits and bool(
        unseen_versions(repo, [work.history], work.commit, work.base, pushed)
    )


# 5. Did it pass?


def did_it_pass(repo: Repository, move: Move) -> Refusal | None:
    """Refuse a move unless exactly the tree that it leaves has passed every check, in this environment.

    An `undo` may also leave a tree that the branch has had, take something back from a branch that is
    failing already, or be forced.
    """
    if _passed(repo, move.checks, move.new):
        return None
    failure = first_failure(move.checks.results) if move.checks else None
    if not (undo := move.undo):
        return refusals.not_passed(failure)
    failing_already = undo.checks_before and first_failure(undo.checks_before.results)
    if undo.forced or undo.had_this_tree or failing_already:
        return None
    return refusals.undo_fails(move.branch, failure, undo.command)


def _passed(repo: Repository, checks: CheckRun | None, commit: str) -> bool:
    if checks is None or first_failure(checks.results) or len(checks.results) != len(checks.commands):
        return False
    return checks.commit == commit or repo.tree(checks.commit) == repo.tree(commit)
