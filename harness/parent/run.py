"""One run from its first event to its last: opening its parts, carrying it out, and closing them again."""

import asyncio
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, closing
from functools import partial
from itertools import takewhile
from typing import Protocol

from harness.backends.registry import Backends, refuse_servers
from harness.core import events
from harness.core.errors import HarnessError
from harness.core.policy import BACKEND_FLAGS
from harness.core.protocols import Backend, Emit
from harness.core.results import AgentRole, CheckResult
from harness.core.tasks import State, Task
from harness.core.threads import end_all, in_thread, uncancellable
from harness.evidence.at_landing import LandingTrials
from harness.journal.landings import unfinished_landings
from harness.journal.queries import openings_since
from harness.journal.recorder import Recorder
from harness.journal.runs import catch_up, has_died, hold_run
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.journal.verdicts import Verdict, verdicts_on
from harness.landing.candidates import CandidateBuilder
from harness.landing.lander import Lander
from harness.landing.lookahead import Lookahead
from harness.landing.transaction import recover_landings
from harness.locks.leases import Leases
from harness.locks.semaphore import PrioritySemaphore
from harness.parent.baseline import Baseline
from harness.parent.context import Run, conversations_of
from harness.parent.limits import Limits
from harness.parent.notifier import Notifier
from harness.parent.overlap import OverlapWatcher
from harness.parent.pauses import Pauses, fallback_account, max_wait
from harness.parent.plan import PLANNER, EditPlan, plan
from harness.parent.request import RunRequest, depth
from harness.parent.scheduler import POLL_SECONDS, Scheduler, goes_on
from harness.parent.steps.land import dry_run
from harness.parent.steps.pull_request import refuse_unusable
from harness.parent.steps.write import role_in, steps_of
from harness.parent.subagents import Subagents
from harness.process.children import end_strays
from harness.repo.orphans import await_orphans
from harness.repo.upstream import Upstream
from harness.roles.catalog import Catalog
from harness.roles.router import BUILTIN_TOOLS, check_tools, granted_in_cli
from harness.worktrees.check_commands import check_here
from harness.worktrees.check_environment import stable_environment
from harness.worktrees.checks import Checker
from harness.worktrees.pool import Pool


class Remote(Protocol):
    """Other machines, on which the agents and checks run. The worktrees here then only hold their files."""

    async def run_checks(self, commit: str, commands: list[str], base: str) -> list[CheckResult]: ...

    def backend(self, name: str) -> Backend: ...

    def expect(self, backend: str, model: str | None) -> None: ...

    async def admit(self) -> None: ...

    async def carry(self, run: Coroutine[object, object, None], emit: Emit) -> None: ...


async def execute(
    request: RunRequest,
    listeners: Sequence[Emit] = (),
    *,
    remote: Remote | None = None,
    edit: EditPlan | None = None,
    record_only: bool = False,
) -> None:
    """Carry out a run. With `record_only` it is checked and written down, for `resume` in another process."""
    state, settings = request.state, request.settings
    async with AsyncExitStack() as stack:
        journal = stack.enter_context(closing(Journal(None if state.policy.dry_run else request.repo.state)))
        if lock := request.lock or hold_run(journal, state.id):
            stack.callback(lock.release)
        missed = catch_up(journal, state)
        backends = Backends(settings, request.repo.inputs, request.tools)
        stack.push_async_callback(backends.aclose)
        if settings.notify and not (state.policy.dry_run or depth()[0]):
            notifier = Notifier(settings.notify, request.repo.root, state, lambda event: run.emit(event))
            stack.push_async_callback(notifier.aclose)
            listeners = [*listeners, notifier]
        run = _open(request, Recorder(journal, state, listeners, _open_stops(missed)), backends, remote)
        await run.pool.preflight(state.base)
        if not state.policy.dry_run:
            await _validate_agents(run, request, remote.expect if remote else backends.check)
        if remote:
            await remote.admit()
        await _begin(run, request)
        if not record_only:
            work = _work(run, request, edit)
            await (remote.carry(work, run.emit) if remote else work)


def _open_stops(missed: list[events.Event]) -> list[events.Event]:
    """Return the stops that were asked of this process between its taking the run's lock and its start."""
    latest = takewhile(lambda event: not isinstance(event, events.RunEnded), reversed(missed))
    return [event for event in latest if isinstance(event, events.StopAsked)]


def _open(request: RunRequest, recorder: Recorder, backends: Backends, remote: Remote | None) -> Run:
    repo, settings, state = request.repo, request.settings, request.state

    def emit(event: events.Event) -> None:
        recorder.emit(event)

    def backend(name: str) -> Backend:
        return remote.backend(name) if remote else request.plugged.get(name) or backends.get(name)

    here = settings.model_copy(update={"install": [], "setup": [], "teardown": []}) if remote else settings
    pool = Pool(repo, here, state.id, lambda text: emit(events.Notice(text=text)), state.onto)
    # An agent that started this command holds a job slot itself, and a cluster has its own machines.
    apart = bool(depth()[0] or remote or state.policy.dry_run)
    own_jobs = apart or "jobs" in state.policy.explicit
    own_checks = apart or (own_jobs and settings.check_jobs is None)
    check_slots = PrioritySemaphore(
        settings.checks_at_once, None if own_checks else repo.state / "places" / "checks"
    )
    run_checks = remote.run_checks if remote else partial(check_here, pool, settings)
    checker = Checker(repo, settings, recorder.journal, run_checks, emit, check_slots, state.call.cluster)
    tools = {**BUILTIN_TOOLS, **{tool.name: tool.read_only for tool in request.tools}}
    upstream = Upstream.needed(repo, state.onto or "") if state.policy.delivery.push else None
    catalog = Catalog.read(repo.inputs, tools=[tool.name for tool in request.tools])
    builder = CandidateBuilder(repo, settings, pool)
    trials = LandingTrials(repo, settings, checker)
    lander = Lander(builder, checker, trials, recorder, state.onto or "", upstream)
    longest = max_wait(settings, may_wait_long=request.may_wait_long)
    # To resume stopped work is to ask for another try now.
    tries_again = any(task.state == State.STOPPED for task in state.tasks.values())
    limits = Limits(settings, 0 if tries_again else longest, state.call.cluster, request.plugged)
    pauses = Pauses(limits, longest, recorder, lambda task: run.stand_aside(task))
    run: Run = Run(
        recorder=recorder,
        repo=repo,
        settings=settings,
        catalog=catalog,
        pool=pool,
        leases=Leases(repo.state / "leases", emit),
        agent_slots=PrioritySemaphore(settings.jobs),
        writer_slots=None
        if own_jobs
        else PrioritySemaphore(settings.jobs, repo.state / "places" / "writers"),
        subagents=Subagents(settings, state, backend, tools, depth()[0], catalog, pauses),
        checker=checker,
        baseline=Baseline(checker, None if remote else pool, emit),
        lander=lander,
        lookahead=Lookahead(builder, checker, trials, lander, lambda: run.tip()),
        conditions=_conditions(request),
        overlap_watcher=OverlapWatcher(repo, settings, state, recorder.journal),
    )
    return run


def _conditions(request: RunRequest) -> str:
    """Return a digest of all that this process's checks and merges run under."""
    settings = request.settings.model_dump(
        mode="json",
        exclude={*BACKEND_FLAGS, "jobs", "providers", "notify", "strategy", "fallback", "max_wait"},
    )
    facts = [
        settings,
        stable_environment(),
        str(request.repo.root),
        request.state.call.cluster,
        request.state.policy.delivery.push,
    ]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


async def _validate_agents(run: Run, request: RunRequest, check: Callable[[str, str | None], None]) -> None:
    """Raise for an unknown role, workflow, tool or backend, and for a backend that has no model or key."""
    if run.state.policy.proposes:
        writes_new = not run.call.adopts and not run.state.tasks
        await in_thread(refuse_unusable, run.repo, run.onto, run.state.base if writes_new else None)
    messaged = {event.task_name for event in request.events if isinstance(event, events.UserMessage)}
    tasks = [TaskState(event) for event in request.events if isinstance(event, events.TaskAdded)]
    tasks += [task for task in run.state.tasks.values() if goes_on(run, task, request.messages_only)]
    if run.call.goal and run.state.plan.planned is None:
        tasks.append(run.helper_task(Task(id=PLANNER, prompt=run.call.goal)))
    verdicts = [verdicts_on(run.recorder.journal, task.change.commit or "") for task in tasks]
    needed = await in_thread(
        lambda: {
            agent
            for task, earlier in zip(tasks, verdicts, strict=True)
            for agent in _agents_of(run, task, earlier, messaged=task.name in messaged)
        }
    )
    for backend, model in needed:
        if not backend:
            raise request.no_backend or HarnessError(
                "There is no backend to use.", "Name one with --backend."
            )
        if backend not in request.plugged:
            await in_thread(check, backend, model)
    for entry in run.settings.fallback:
        try:
            find = partial(fallback_account, entry, run.settings, check, local=not run.call.cluster)
            run.subagents.pauses.fallbacks.append(await in_thread(find))
        except HarnessError:
            if needed:
                raise


def _agents_of(
    run: Run, task: TaskState, verdicts: list[Verdict], *, messaged: bool
) -> list[tuple[str, str | None]]:
    """Return the backend and the model of each agent that a task is sure to need."""
    policy, panel = task.policy, run.panel(task)
    check_tools(task.spec.tools, run.subagents.tools)
    roles: list[tuple[AgentRole, str, str | None]] = []
    if task.change.as_given and not (messaged or task.inbox.messages):
        approved = not policy.only_reviews and panel.approval(task.spec, task.change.base, verdicts)
        reviewed = task.attempts.current.edited or (bool(task.change.files) and not approved)
    else:
        specs = [run.catalog.get(step.agent) for step in steps_of(run, task)]
        roles = [(role_in(task, spec), task.writer_backend, spec.model) for spec in specs]
        for spec in specs:
            servers = granted_in_cli(role_in(task, spec), spec, task.spec).mcp
            refuse_servers(task.writer_backend, run.settings, spec.name, servers)
        reviewed = any(role is AgentRole.IMPLEMENTER for role, _, _ in roles)
    if reviewed and policy.review.required:
        roles += [(AgentRole.REVIEWER, panel.backend, spec.model) for spec in panel.reviewers]
    return [(backend, model or policy.model_for(role, backend)) for role, backend, model in roles]


async def _begin(run: Run, request: RunRequest) -> None:
    """Write the run's first events, and clear up after a process that died with one of its tasks."""
    journal = run.recorder.journal
    added = [event for event in request.events if isinstance(event, events.TaskAdded)]
    if request.resumed:
        run.emit(events.RunResumed(pid=os.getpid(), budgets=request.raised))
        if request.messages_only:
            others = (task for task in run.state.tasks.values() if not goes_on(run, task, messages_only=True))
            run.state.process.left_alone = {task.name for task in others}
        for name, limit in request.raised.items():
            run.emit(events.Notice(text=f"`{name}` is raised to {limit:,}.", warning=False))
        dead = {run.state.id}
    else:
        earlier = {event.source.run for event in added if event.source and event.source.run}
        dead = {one for one in earlier if run.call.takes_over and has_died(journal, one)}
        run.recorder.start(*request.events, check=partial(_refuse_adopted, journal, request, added))
    for event in added:
        if event.follows and (kept := conversations_of(run.repo, event.follows)).is_dir():
            await in_thread(
                shutil.copytree, kept, conversations_of(run.repo, event.task_name or ""), symlinks=True
            )
    for one in dead:
        await in_thread(end_strays, one)
        await in_thread(await_orphans)
    if request.resumed or (run.call.takes_over and unfinished_landings(journal)):
        await recover_landings(run.repo, run.recorder)


def _refuse_adopted(journal: Journal, request: RunRequest, added: list[events.TaskAdded]) -> None:
    """Raise if another command has adopted or undone one of these tasks since they were looked up."""
    if not request.state.call.takes_over:
        return
    for name, task, other, undone in openings_since(journal, request.journal_seen):
        if not any(one.task_name == name or (one.source and one.source.branch == task) for one in added):
            continue
        if undone:
            raise HarnessError(f"{task!r} has just been undone.", "To land it again, repeat this command.")
        raise HarnessError(
            f"Run {other} has just started work on {task!r}.", f"See it with: harness status {other}"
        )


async def _work(run: Run, request: RunRequest, edit: EditPlan | None) -> None:
    for problem in run.catalog.problems:
        run.emit(events.Notice(text=problem))
    try:
        if run.call.goal and run.state.plan.planned is None:
            await _plan(run, run.call.goal, edit)
            request.messages_only = False  # An answer to the planner starts all that it then plans.
        if run.state.policy.dry_run:
            await dry_run(run)
        elif not run.call.goal or run.state.plan.planned:
            await Scheduler(run).run(messages_only=request.messages_only)
    finally:
        await uncancellable(_end(run))
    refusals = list(run.subagents.refused_keys.values())
    if refusals and not any(task.state.succeeded for task in run.state.tasks.values()):
        raise refusals[0]


async def _plan(run: Run, goal: str, edit: EditPlan | None) -> None:
    """Turn the goal into tasks, unless the run is stopped meanwhile."""
    planning = asyncio.create_task(plan(run, goal, edit))
    try:
        while not planning.done():
            if any(isinstance(event, events.StopAsked) for event in run.recorder.poll()):
                return
            await asyncio.wait([planning], timeout=POLL_SECONDS)
        planning.result()
    finally:
        await end_all([planning])


async def _end(run: Run) -> None:
    await run.baseline.end_early()
    await run.lookahead.aclose()
    await run.pool.aclose()
    unpriced = any(usage.tokens and usage.cost_usd is None for usage in run.state.roles.values())
    if run.settings.max_cost and unpriced:
        run.emit(
            events.Notice(text="No price is known for a model of this run, so `max_cost` did not count it.")
        )
    tip = run.state.onto and await in_thread(run.repo.resolve, f"refs/heads/{run.state.onto}")
    run.emit(events.RunEnded(head=tip or run.state.head))
