"""A run's report as text: each task's state, why, and what to type next."""

import time
from collections.abc import Collection, Sequence
from itertools import groupby

from harness.core.results import AgentResult, CheckResult, Review, first_failure
from harness.core.summary import TaskSummary
from harness.core.tasks import State, Task
from harness.core.wording import counted, duration, format_names
from harness.journal.run_state import UNCHECKED, RunState
from harness.journal.task_state import TaskState
from harness.repo.repository import Repository
from harness.summaries.build import Summaries
from harness.summaries.statements import RESOLUTION_METHODS, refusal
from harness.ui.marks import mark
from harness.ui.next_steps import NextSteps
from harness.ui.page import Page
from harness.ui.status_text import activity, seconds, spending, state_label, tally

INDENT = 2
TAIL_LINES = 15
TAIL_CHARACTERS = 2_000
REPRO_LINES = 4


def print_summary(state: RunState, repo: Repository, seen: Collection[str] = ()) -> None:
    """Print a run's report. `seen` has the warnings that the reader has just been shown."""
    next_steps = NextSteps(state, repo)
    summaries = Summaries(repo)
    names = min(max((len(state.label(name)) for name in state.tasks), default=0), 32)
    with Page() as page:
        page.line((_heading(state), "bold"))
        page.gap()
        for task in state.tasks.values():
            _task(page, next_steps, task, summaries.brief(task), names)
        if state.call.plan_only and state.plan.planned:
            list_plan(page, state.plan.planned.tasks)
        if state.plan.planned:
            page.gap()
            list_decisions(page, state.plan.planned.decisions)
            page.command("See how it was planned", f"harness log {state.id}/plan")
        page.gap()
        _comparisons(page, state)
        _totals(page, state)
        for warning in state.warnings:
            if warning not in seen:
                page.line(("warning: ", "yellow"), warning)
        if state.unchecked and not state.policy.dry_run:
            page.line((UNCHECKED, "yellow"))
        if not (state.live or state.policy.dry_run):
            _where_to_look(page, [task for task in state.tasks.values() if task.unlanded])
        _next(page, next_steps, summaries)


def _where_to_look(page: Page, waiting: Sequence[TaskState]) -> None:
    if waiting:
        names = [waiting[0].typed_name] if len(waiting) == 1 else []
        page.command("See what was measured", ["harness", "show", *names])


def _heading(state: RunState) -> str:
    run = f"Run {state.id}" + (f" on {state.onto}" if state.onto else "")
    unplanned = state.call.goal and not state.plan.planned
    counts = tally(state) or ("no plan yet" if unplanned else "no tasks were run")
    if state.policy.dry_run:
        return f"Dry run on {state.onto}: {counts}."
    if state.process.died:
        return f"{run} has died: {counts}."
    if state.process.ended is None:
        return f"{run} is running, for {duration(time.time() - state.process.started)}: {counts}."
    return f"{run} ended after {duration(state.process.ended - state.process.started)}: {counts}."


def _had_nothing_to_land(state: RunState, task: TaskState) -> bool:
    adopted = task.source is not None and task.progress.run == state.id
    if not (adopted and state.policy.lands and task.state == State.MERGED):
        return False
    return not any(part.task_name == task.name for part in state.landed)


def _task(page: Page, next_steps: NextSteps, task: TaskState, summary: TaskSummary, names: int) -> None:
    state, (label, style) = next_steps.state, state_label(task)
    notes = [
        "" if task.state.ended else activity(state, task),
        f"{state.onto} has it already, so nothing landed" if _had_nothing_to_land(state, task) else "",
        counted(len(task.change.files), "file") if task.change.files else "",
        counted(task.attempts.count, "attempt") if task.attempts.count > 1 and task.state.ended else "",
        "approved by you" if task.verdicts.approved and task.verdicts.approved == task.change.commit else "",
        spending(task.progress.usage),
    ]
    page.line(
        (state.label(task.name).ljust(names), "bold"),
        (f"  {label:9} ", style),
        ", ".join(filter(None, notes)),
        mark(summary),
    )
    if task.reason:
        first, _, rest = task.reason.partition("\n")
        page.line("why: ", first, indent=INDENT)
        page.quote(rest, indent=INDENT)
    if task.state.succeeded:
        for reason in summary.sent_back:
            page.line(("sent back earlier: ", "dim"), reason, indent=INDENT)
    if task.state == State.ANSWERED and task.attempts.result:
        _answer(page, task, task.attempts.result)
    _resolution_method(page, task, dry_run=state.policy.dry_run)
    _checks(page, task)
    for review in task.attempts.current.reviews or []:
        _review(page, review, asked=state.policy.only_reviews)
    for comment in task.verdicts.comments:
        if comment.reply:
            page.line(f"its answer on {comment.place or f'finding {comment.number}'}:", indent=INDENT)
            page.quote(comment.reply, indent=INDENT)
    for risk in task.risks:
        page.line(("risk: ", "yellow"), risk, indent=INDENT)
    if task.attempts.result and task.attempts.result.next_action:
        page.line("its agent suggests: ", task.attempts.result.next_action, indent=INDENT)
    if task.delivery.pull_request:
        page.line("pull request: ", task.delivery.pull_request, indent=INDENT)
    for step in next_steps.of(task):
        if step.command:
            page.command(step.purpose, step.command, indent=INDENT)
        else:
            page.line(step.purpose, indent=INDENT)


def _answer(page: Page, task: TaskState, result: AgentResult) -> None:
    page.line("asked: ", task.spec.title, indent=INDENT)
    page.quote(result.summary, indent=INDENT)
    for fact in result.facts:
        if fact.verified:
            page.line("- ", (fact.place, "bold"), f": {fact.claim or fact.quote}", indent=INDENT)
    if doubted := [fact.place for fact in result.facts if not fact.verified]:
        claims, places = counted(len(doubted), "claim"), format_names(doubted)
        text = f"{claims} left out as unverified, since the file does not hold the quote: {places}"
        page.line((text, "yellow"), indent=INDENT)
    if result.verdict:
        page.line("verdict: ", result.verdict, indent=INDENT)
    _findings(page, result)
    if result.tasks:
        from harness.settings.yaml_text import dump_yaml

        page.quote(dump_yaml({"tasks": result.tasks}), indent=INDENT)


def _resolution_method(page: Page, task: TaskState, *, dry_run: bool) -> None:
    if not task.resolution.method:
        return
    how = RESOLUTION_METHODS[task.resolution.method] + (
        f", in {format_names(task.resolution.paths)}" if task.resolution.paths else ""
    )
    if dry_run:
        page.line("would need: ", how, indent=INDENT)
    elif task.resolution.method != "git" and not task.in_conflict:
        page.line("combined by: ", how, indent=INDENT)
    if task.resolution.guesses and not task.in_conflict:
        label = "guessed, for a reviewer to judge: " if dry_run else "guessed, and approved by a reviewer: "
        page.line(label, ", ".join(task.resolution.guesses), indent=INDENT)


def _checks(page: Page, task: TaskState) -> None:
    for check in task.verdicts.checks:
        if check.flaky:
            page.line(("flaky: ", "yellow"), f"`{check.command}` passed only on a retry", indent=INDENT)
    if task.state.ended and not task.state.succeeded and (failure := _failure(task)):
        page.quote(f"$ {failure.command}", indent=INDENT)
        tail = failure.output.rstrip()[-TAIL_CHARACTERS:].split("\n")[-TAIL_LINES:]
        page.quote("\n".join(tail), indent=INDENT)


def _failure(task: TaskState) -> CheckResult | None:
    attempt = task.attempts.current
    if attempt.failure:
        return attempt.failure.check
    return first_failure(attempt.combined_checks or attempt.checks or [])


def _review(page: Page, review: Review, *, asked: bool) -> None:
    said = review.findings or review.closed or review.risks
    if review.status != "ok" or not (asked or said or not review.approved):
        return
    page.line(f"{review.reviewer} {'approves' if review.approved else refusal(review)}", indent=INDENT)
    page.quote(review.summary, indent=INDENT)
    _findings(page, review)
    for one in review.closed:
        what = ": ".join(filter(None, [one.place, one.message.partition("\n")[0]]))
        if one.old_tests:  # Its message is for the writer.
            what = "the old tests fail"
        notes = [
            one.reason if one.outcome == "withdrawn" else "",
            "its repro still fails" if one.reproduced and not one.old_tests else "",
        ]
        why = f" ({'; '.join(filter(None, notes))})" if any(notes) else ""
        page.line("- ", (f"{one.outcome}: ", "green"), what, (why, "dim"), indent=INDENT)
    for risk in review.risks:
        page.line(("risk: ", "yellow"), risk, indent=INDENT)


def _findings(page: Page, result: AgentResult) -> None:
    for finding in result.findings:
        notes = ", ".join(filter(None, ["" if finding.verified else "unverified", finding.proof]))
        page.line(
            "- ",
            (f"{finding.place}: " if finding.place else "", "bold"),
            (f"{finding.severity}: ", "yellow" if finding.severity == "minor" else "red"),
            finding.message,
            (f" ({notes})" if notes else "", "dim"),
            indent=INDENT,
        )
        if finding.reason:
            page.line("still open: ", finding.reason, indent=2 * INDENT)
        if finding.repro:
            ending = finding.repro_output.split("\n")[-REPRO_LINES:]
            page.quote("\n".join([f"$ {finding.repro}", *ending]).rstrip(), indent=2 * INDENT)


def _comparisons(page: Page, state: RunState) -> None:
    """Print a table that compares the competing tasks of each `--try`."""
    competitors = [
        task for task in state.tasks.values() if task.progress.compared and task.origin.run == state.id
    ]
    for asked, group in groupby(competitors, key=lambda task: task.origin.competes_for):
        rows = [
            (f"Tries of {asked}", "by", "checks", "findings", "lines", "time", "cost"),
            *map(_compared, group),
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            text = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
            page.line((text, "bold" if row is rows[0] else ""))
        page.gap()


def _compared(task: TaskState) -> tuple[str, ...]:
    assert task.progress.compared
    policy, checks = task.origin.policy, "none"
    if task.verdicts.checks:
        checks = "failed" if first_failure(task.verdicts.checks) else "passed"
    return (
        f"{task.id} (chosen)" if task.progress.compared.won else task.id,
        ":".join(filter(None, (policy.writer.backend, policy.writer.model))),
        checks,
        str(sum(len(review.findings) for review in task.verdicts.reviews)),
        f"{task.progress.compared.lines:,}",
        duration(seconds(task, without=("comparing", "held", "queued"))),
        spending(task.progress.usage) or "unknown",
    )


def _totals(page: Page, state: RunState) -> None:
    if state.landed and state.policy.delivery.push:
        old, new = state.landed[0].before, state.landed[-1].after
        page.line(f"Pushed: the upstream of {state.onto} went from {old[:8]} to {new[:8]}.")
    elif state.landed:
        page.line(f"{state.onto} went from {state.base[:8]} to {state.head[:8]}.")
    if total := spending(state.usage):
        roles = (f"{role} {text}" for role, usage in state.roles.items() if (text := spending(usage)))
        page.line(f"Used {total}", (f" ({'; '.join(roles)})", "dim"))


def _next(page: Page, next_steps: NextSteps, summaries: Summaries) -> None:
    state = next_steps.state
    ready = [task for task in state.tasks.values() if task.state == State.READY]
    stopped = [
        task.progress.run
        for task in state.tasks.values()
        if task.state == State.STOPPED and not task.person.has_task
    ]
    if state.policy.dry_run:
        page.line("Nothing was changed, checked or reviewed.")
        if state.tasks:
            page.command("Do it", next_steps.merge(*state.tasks.values()))
    elif state.live:
        page.command("Watch it", f"harness status {state.id} --watch")
        page.command("Stop it", f"harness stop {state.id}")
    elif state.process.died or stopped or (state.call.goal and not (state.plan.planned or state.tasks)):
        for run in dict.fromkeys(stopped or [state.id]):
            page.command("The work so far is kept. Resume it", f"harness resume {run}")
    elif 1 < len(ready) <= 20 and state.policy.delivery.kind == "keep":
        _land_together(page, next_steps, ready, summaries)


def _land_together(page: Page, next_steps: NextSteps, ready: list[TaskState], summaries: Summaries) -> None:
    """Offer one command for the ready tasks, without the worrying ones and those that would bring them in."""
    marks = {
        task.name: "; ".join(concern for concern in summaries.brief(task).concerns if concern.worrying)
        for task in ready
    }
    left_out = {name: text for name, text in marks.items() if text}
    for _ in ready:
        for task in ready:
            if first := next((name for name in task.progress.after if name in left_out), None):
                left_out.setdefault(task.name, f"comes after {next_steps.state.label(first)}")
    if left_out:
        names = (f"{next_steps.state.label(name)} [{text}]" for name, text in left_out.items())
        page.line(("Read before you land: ", "yellow"), ", ".join(names))
    if others := [task for task in ready if task.name not in left_out]:
        page.command("Land the rest" if left_out else "Land them all", next_steps.merge(*others))


def list_decisions(page: Page, decisions: Sequence[str]) -> None:
    if decisions:
        page.line(("The planner's decisions, which every task is sent:", "bold"))
        page.quote("\n".join(decisions), indent=INDENT)


def list_plan(page: Page, tasks: Sequence[Task]) -> None:
    for task in tasks:
        page.line((task.id, "bold"), (f"  after {', '.join(task.after)}" if task.after else "", "dim"))
        page.quote(task.prompt, indent=2)
        if task.writes:
            page.line(("writes: ", "dim"), ", ".join(task.writes), indent=2)
        for label, texts in (("accept", task.accept), ("check", task.checks)):
            for text in texts:
                page.line((f"{label}: ", "dim"), text, indent=2)
