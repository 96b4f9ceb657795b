"""The `evidence` step, and the search for untested parts while a task waits for a person."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from harness.core.events import Event, EvidenceGathered, Notice, StepStarted
from harness.core.evidence import Evidence
from harness.core.results import CheckResult, first_failure
from harness.core.threads import end_all, in_thread
from harness.evidence.trees import SortedChange
from harness.evidence.trials import Trials
from harness.journal.task_state import TaskState
from harness.journal.verdicts import verdicts_on
from harness.landing import gate
from harness.parent.ahead import check_ahead_of_evidence
from harness.parent.context import Run
from harness.repo.trees import merge_commits

POLL_SECONDS = 0.05


async def gather_evidence(run: Run, task: TaskState) -> None:
    """Gather the evidence about work that is not checked alone, as in a `merge`."""
    change = _change(run, task)
    if not (evidence := await _still_valid(run, task, change)):
        if change.commands and await in_thread(lambda: change.tests):
            run.record(task, StepStarted(step="checking", detail="with the old tests"))
            check_ahead_of_evidence(run, task)
        _, evidence = await _run_trials(run, change, with_own=False)
        # A branch that only adds tests may fail for having started from a commit that was broken.
        if (
            evidence.old_tests_fail
            and not evidence.tests_changed
            and (merged := await in_thread(_on_tip, run, change))
        ):
            evidence.old_tests = (await _run_trials(run, merged, with_own=True))[1].old_tests
        if task.evidence and task.evidence.checks == evidence.checks:
            evidence.own_checks = task.evidence.own_checks
    run.recorder.emit(*evidence_events(task, evidence))


async def check_with_evidence(run: Run, task: TaskState) -> tuple[list[CheckResult], list[Event]]:
    """Check a task's commit, and gather its evidence at the same time. Return that as events."""
    change = _change(run, task)
    evidence = await _still_valid(run, task, change) if task.policy.review.evidence else None
    if task.policy.review.evidence and not evidence:
        checks, evidence = await _run_trials(run, change, with_own=True)
    else:
        checks = await run.checker.check(change.commit, list(change.commands), change.base)
    if not evidence:
        return checks, []
    return checks, evidence_events(task, evidence.model_copy(update={"own_checks": checks}))


def evidence_events(task: TaskState, evidence: Evidence, *, only_shown: bool = False) -> list[Event]:
    """Return the events that give a task its evidence. A review shows it on its subject too."""
    events: list[Event] = [EvidenceGathered(evidence=evidence, only_shown=only_shown).of(task.name)]
    if task.subject:
        events.append(EvidenceGathered(evidence=evidence, only_shown=True).of(task.subject))
    return events


async def add_untested(run: Run, task: TaskState, waits: Callable[[], bool]) -> None:
    """Find the parts of a change that no test notices. This ends as soon as the task no longer `waits`."""
    evidence = task.attempts.current.evidence
    if not evidence or first_failure(task.attempts.current.checks or []) or not waits():
        return
    if evidence.untested.ranges is not None and evidence.untested.tried == evidence.untested.parts:
        return
    from harness.evidence.untested import find_untested

    def tell_user() -> None:
        seconds = run.settings.evidence_seconds
        text = f"Looking for parts of {task.id!r} that no test notices, for up to {seconds:g} s."
        run.emit(Notice(text=text, warning=False))

    search = asyncio.create_task(find_untested(run.checker, _change(run, task), tell_user))
    try:
        while waits() and not search.done():
            await asyncio.wait([search], timeout=POLL_SECONDS)
    finally:
        await end_all([search])
    if not search.cancelled():
        evidence = evidence.model_copy(update={"untested": search.result()})
        run.recorder.emit(*evidence_events(task, evidence, only_shown=True), provided=waits)


def _change(run: Run, task: TaskState) -> SortedChange:
    assert task.change.commit
    commands = run.checker.commands(*task.spec.checks)
    return SortedChange(run.repo, run.settings, commands, task.change.base, task.change.commit)


def _on_tip(run: Run, change: SortedChange) -> SortedChange | None:
    """Return a change as it would be on the target's tip, or None if it conflicts there. Blocking."""
    if run.repo.contains(change.base, tip := run.tip()):
        return change
    merged = merge_commits(run.repo, tip, change.commit, change.base)
    return None if merged.conflicts else replace(change, base=tip, commit=change.edited(merged.tree, {}))


async def _run_trials(
    run: Run, change: SortedChange, *, with_own: bool
) -> tuple[list[CheckResult], Evidence]:
    trials = Trials(run.checker, change)
    checks, evidence = await trials.run(with_own=with_own)
    evidence.removes_assertions = await in_thread(lambda: change.removes_assertions)
    if trials.clashed:
        run.checker.take_turns()
    return checks, evidence


async def _still_valid(run: Run, task: TaskState, change: SortedChange) -> Evidence | None:
    """Return what an earlier call measured of the same change with the same checks, if it leaves no doubt."""
    known = task.evidence
    if not known or (known.base, known.checks) != (change.base, change.commands):
        return None
    if sorted([*known.tests_changed, *known.tests_added]) != await in_thread(lambda: change.tests):
        return None
    if known.old_tests_fail:
        reviews = [verdict.review for verdict in verdicts_on(run.recorder.journal, change.commit)]
        return None if gate.old_tests_need_a_yes(known, reviews) else known
    return known if known.old_tests.passed or not known.old_tests.needed else None
