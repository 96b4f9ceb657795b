"""The `land` step: approved work goes to the queue, and what comes back is made ready for its writer."""

import shlex

from harness.core import landing
from harness.core.events import AttemptFailed, Lease, ResolutionChosen, StepStarted, TaskEnded
from harness.core.landing import AlreadyMerged, Conflict, Refusal, Stale
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.core.wording import format_names
from harness.journal.task_state import TaskState
from harness.landing import gate
from harness.landing.blame import find_clashing_landing
from harness.landing.candidates import Candidate, CandidateBuilder, combine
from harness.landing.moves import Move
from harness.locks.leases import lease_keys
from harness.parent import feedback
from harness.parent.aggregator import Rules, decide, may_rework
from harness.parent.context import Run
from harness.parent.steps.evidence import add_untested
from harness.parent.steps.pull_request import propose
from harness.parent.steps.review import ignored_comments, review_merge, tell_user
from harness.parent.task_worktree import TaskWorktree


async def land(
    run: Run, task: TaskState, task_worktree: TaskWorktree, rules: Rules
) -> AttemptFailed | TaskEnded | None:
    """Take approved work where its policy says: nowhere, to a pull request, or through the queue."""
    policy = task.policy

    def undisturbed() -> bool:
        """Return whether the task should still land. A new message makes that false."""
        return decide(task, rules) == "land"

    await tell_user(run, task)
    if not policy.move:
        if task.source and task.source.landed:
            return TaskEnded(state=State.MERGED, reason="it had landed before this review")
        if policy.only_reviews and (secret := await in_thread(_secret_in_reviewed, run, task)):
            return feedback.refused(secret)
        if ignored := await in_thread(ignored_comments, run, task):
            return feedback.refused(ignored)
        return TaskEnded(state=State.READY)
    work = run.submission(task, await in_thread(run.tip) if task.builds_on else task.change.base)
    move = Move(policy.move, run.onto, work.tip, work.history, [work])
    if refusal := await in_thread(gate.ask_before_checks, run.repo, move, work):
        if not refusal.waits_for_approval:
            return feedback.after_refusal(refusal)
        run.landing_order.skip(task.name)
        run.record(task, StepStarted(step="held", detail=f"for your approval: {refusal.next_step}"))

        def waits() -> bool:
            return task.verdicts.approved != work.commit and undisturbed()

        await add_untested(run, task, waits)
        await run.recorder.until(task.name, lambda: not waits())
        return None
    if policy.proposes:
        # Its description marks the untested lines, unless that would keep another task waiting.
        if not any(task.name in other.progress.after for other in run.state.tasks.values()):
            await add_untested(run, task, undisturbed)
        if not undisturbed():
            return None
        return await propose(run, task)
    if task.progress.compared:  # Competing tasks take no leases, so the winner takes them now.
        await run.leases.take(task_worktree.holder, lease_keys(run.settings.locked, task.change.files))
    run.record(task, StepStarted(step="queued"))
    await run.landing_order.turn(task.name)
    await run.lander.land(task, run.queue_entry(task), provided=undisturbed)
    return await _handle_outcome(run, task, task_worktree, rules)


async def _handle_outcome(
    run: Run, task: TaskState, task_worktree: TaskWorktree, rules: Rules
) -> AttemptFailed | TaskEnded | None:
    match outcome := task.attempts.current.outcome:
        case None:  # It has landed, or a message or new evidence took it out of the queue.
            return None
        case landing.AlreadyMerged():
            return TaskEnded(state=State.MERGED)
        case landing.TargetBlocked():
            return await _ready(run, task, outcome.cause, outcome.hint)
        case landing.TargetFailing():
            tip = await in_thread(run.repo.find_branch, run.onto)
            differences = await run.baseline.differences(await in_thread(run.tip), outcome.check)
            reason = feedback.base_already_fails(run.onto, tip, outcome.check, differences).reason
            return TaskEnded(state=State.FAILED, reason=reason, failing_target=tip)
        case Refusal():
            return feedback.after_refusal(outcome)
        case landing.NeedsReview():
            await _review_merge(run, task, task_worktree, rules, outcome)
        case landing.Conflict():
            await _hand_back_conflict(run, task, task_worktree, rules, outcome)
        case landing.Stale():
            await _hand_back_stale(run, task, task_worktree, rules, set(outcome.keys))
        case landing.CheckFailed():
            return await _hand_back_failure(run, task, task_worktree, rules, outcome)
    return None


async def _ready(run: Run, task: TaskState, cause: str, hint: str) -> TaskEnded:
    command = task.merge_command(await in_thread(run.repo.current_branch))
    return TaskEnded(state=State.READY, reason=f"{cause}. {hint}, then run: {shlex.join(command)}")


async def _take_turn(run: Run, task_worktree: TaskWorktree, paths: list[str], tip: str) -> bool:
    """Wait for the tasks whose merge of one of these files is being reviewed or resolved.

    Return whether the target is still at this tip. If not, the work is merged again, with what went ahead.
    """
    if all(Lease(path, for_conflict=True) in task_worktree.holder.held for path in paths):
        return True
    await run.leases.take(task_worktree.holder, set(paths), for_conflict=True)
    return await in_thread(run.tip) == tip


async def _review_merge(
    run: Run, task: TaskState, task_worktree: TaskWorktree, rules: Rules, wanted: landing.NeedsReview
) -> None:
    """Have a merge's guesses reviewed while the queue lands others. Refused ones become conflicts."""
    paths = wanted.merge.guessed_paths
    if await _take_turn(run, task_worktree, paths, wanted.tip) and (
        objection := await review_merge(run, task, wanted)
    ):
        conflict = landing.Conflict(tip=wanted.tip, merge=wanted.merge, paths=paths, objection=objection)
        await _hand_back_conflict(run, task, task_worktree, rules, conflict)


async def _hand_back_conflict(
    run: Run, task: TaskState, task_worktree: TaskWorktree, rules: Rules, conflict: landing.Conflict
) -> None:
    """Put a conflict into the worktree, even when no writer is left for it, so that a person finds it."""
    assert task.change.commit
    rework = may_rework(task, feedback.merge_conflict(conflict, run.onto, ""), rules)
    if rework and not await _take_turn(run, task_worktree, conflict.paths, conflict.tip):
        return
    if conflict.objection:
        update = await task_worktree.merge_base_in(task.change.commit)
    else:
        update = await task_worktree.update_from(conflict)
    await task_worktree.record_update(
        update, feedback.merge_conflict(conflict, run.onto, update.news), setup=rework
    )


async def _hand_back_stale(
    run: Run, task: TaskState, task_worktree: TaskWorktree, rules: Rules, keys: set[str]
) -> None:
    assert task.change.commit
    rework = may_rework(task, feedback.stale(keys, ""), rules)
    if rework:
        await run.leases.take(task_worktree.holder, keys)
    update = await task_worktree.merge_base_in(
        task.change.commit, syntax_aware=run.queue_entry(task).syntax_aware
    )
    shown = shlex.join(["git", "diff", task.change.base[:12], task.change.commit[:12], "--", *sorted(keys)])
    await task_worktree.record_update(
        update, feedback.stale(keys, update.news, "" if rework else shown), setup=rework
    )


async def _hand_back_failure(
    run: Run, task: TaskState, task_worktree: TaskWorktree, rules: Rules, failed: landing.CheckFailed
) -> AttemptFailed | None:
    assert task.change.commit
    entry, builder = run.queue_entry(task), CandidateBuilder(run.repo, run.settings, run.pool)
    partner = None
    if found := await find_clashing_landing(builder, run.checker, run.recorder.journal, entry, failed):
        partner = repr(run.state.label(found.task)) if found.task else f"the commits up to {found.commit[:8]}"
        if found.task and found.after_others:
            partner += " and what landed before it,"
    failure = feedback.failed_in_queue(failed, partner, "")
    rework = may_rework(task, failure, rules)
    if not (rework or failed.by_syntax):
        return failure
    update = await task_worktree.merge_base_in(
        task.change.commit, syntax_aware=entry.syntax_aware and not failed.by_syntax
    )
    await task_worktree.record_update(
        update, feedback.failed_in_queue(failed, partner, update.news), setup=rework
    )
    return None


async def dry_run(run: Run) -> None:
    """Find what would land, and by which resolution method. No check, command or model is run."""
    tip = run.state.base
    for task in run.state.tasks.values():
        if task.state.ended:
            continue
        if lost := [
            run.state.label(name) for name in task.progress.after if not run.task(name).state.succeeded
        ]:
            run.record(task, TaskEnded(state=State.BLOCKED, reason=f"it builds on {format_names(lost)}"))
        elif not task.change.files:
            run.record(task, TaskEnded(state=State.EMPTY, reason="it has no changes"))
        else:
            tip = await _try(run, task, tip)


async def _try(run: Run, task: TaskState, tip: str) -> str:
    """Simulate landing one task, record the outcome, and return the tip as it would be afterwards."""
    match outcome := await in_thread(combine, run.repo, run.settings, tip, run.queue_entry(task)):
        case Candidate(entry, result):
            parents = [tip] if entry.pinned else [tip, entry.commit]
            after = await in_thread(run.repo.scratch_commit, result.tree, parents)
            if refusal := await in_thread(_secret_in, run, entry, tip, after):
                run.record(task, TaskEnded(state=State.FAILED, reason=str(refusal)))
                return tip
            run.record(task, ResolutionChosen.from_merge(result))
            run.record(task, TaskEnded(state=State.READY))
            return after
        case AlreadyMerged():
            run.record(task, TaskEnded(state=State.READY))
            return tip
        case Conflict():
            run.record(task, ResolutionChosen(method="writer", paths=outcome.paths))
            failure = feedback.merge_conflict(outcome, _target_so_far(run, outcome.paths), "")
        case Stale():
            failure = feedback.stale(set(outcome.keys), "")
        case Refusal():
            failure = feedback.refused(outcome)
    run.record(task, TaskEnded(state=failure.state, reason=failure.reason))
    return tip


def _secret_in_reviewed(run: Run, task: TaskState) -> Refusal | None:
    """Return the refusal that a merge of reviewed work would meet for a known secret."""
    base, commit = task.change.base, task.change.commit or task.change.base
    if run.settings.strategy == "squash":
        commit = run.repo.scratch_commit(run.repo.tree(commit), [base])
    return gate.known_secret(run.repo, base, commit, tip=run.tip)


def _secret_in(run: Run, entry: landing.QueueEntry, tip: str, after: str) -> Refusal | None:
    """Return the refusal that a dry run's merge would meet. A squash lands none of its history."""
    if entry.strategy == "squash":
        after = run.repo.scratch_commit(run.repo.tree(after), [tip])
    return gate.known_secret(run.repo, tip, after)


def _target_so_far(run: Run, paths: list[str]) -> str:
    """Name a dry run's target, with the tasks that would by now have changed these paths."""
    ready = (task for task in run.state.tasks.values() if task.state == State.READY)
    ahead = [repr(task.id) for task in ready if not set(paths).isdisjoint(task.change.files)]
    return f"{run.onto}, after {format_names(ahead)}," if ahead else run.onto
