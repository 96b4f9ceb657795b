"""The `work` step: one agent, or on the first attempt a workflow's chain of them."""

from harness.core.agents import AgentSpec, Brief
from harness.core.events import Answered, AttemptStarted, Checked, StepStarted
from harness.core.results import AgentResult, AgentRole
from harness.core.tasks import Task
from harness.core.threads import in_thread
from harness.journal.task_state import TaskState
from harness.parent.consulting import ask
from harness.parent.context import Run
from harness.parent.desk import Desk
from harness.parent.subagents import Assignment
from harness.parent.writer import Writer, take_declared_leases
from harness.repo.diffs import patch
from harness.repo.trees import changes
from harness.roles.workflows import WorkflowStep, handover


def steps_of(run: Run, task: Task) -> list[WorkflowStep]:
    if run.workflow and not task.agent:
        return run.workflow.steps
    default = "researcher" if run.options.command == "ask" else "implementer"
    return [WorkflowStep(agent=task.agent or run.options.agent or default)]


def seat_of(run: Run, spec: AgentSpec) -> AgentRole:
    """`ask` is read-only whatever the role file says."""
    asked = run.options.command == "ask" and spec.role is AgentRole.IMPLEMENTER
    return AgentRole.RESEARCHER if asked else spec.role


def writers_of(run: Run, task: TaskState) -> list[WorkflowStep]:
    return [
        step
        for step in steps_of(run, task.spec)
        if seat_of(run, run.catalog.get(step.agent)) is AgentRole.IMPLEMENTER
    ]


async def work(run: Run, task: TaskState, desk: Desk) -> None:
    steps, writers = steps_of(run, task.spec), writers_of(run, task)
    if writers and not task.source:
        await take_declared_leases(run, task, desk)
    stages = [f"{number}-{step.agent}" for number, step in enumerate(steps, 1)]
    if len(steps) == 1 or all(stage in task.stages for stage in stages):  # Rework goes to the last writer.
        result = await _step(run, task, desk, (writers or steps)[-1].agent, task.spec.prompt)
    else:
        result = await _chain(run, task, desk, dict(zip(stages, steps, strict=True)))
    run.emit(Answered(task=task.id, result=result))


async def _chain(run: Run, task: TaskState, desk: Desk, steps: dict[str, WorkflowStep]) -> AgentResult:
    """The result is the last writer's, else the last step's, or that of the step that gave up."""
    results: list[AgentResult] = []
    for stage, step in steps.items():
        if stage not in task.stages:
            prompt = step.render(task.spec.prompt, handover(results[-1]) if results else "")
            result = await _step(run, task, desk, step.agent, prompt)
            if result.status != "ok":
                return result
            run.emit(Answered(task=task.id, result=result, stage=stage))
        results.append(task.stages[stage])
    return ([result for result in results if result.role is AgentRole.IMPLEMENTER] or results)[-1]


async def _step(run: Run, task: TaskState, desk: Desk, agent: str, prompt: str) -> AgentResult:
    spec = run.catalog.get(agent)
    brief = run.brief(task.spec.model_copy(update={"prompt": prompt}), task.base)
    brief.facts = [*brief.facts, *(fact for result in _before(run, task) for fact in result.facts)]
    brief.decisions = [
        *brief.decisions,
        *(one.summary for one in _before(run, task) if one.role is AgentRole.PLANNER),
    ]
    if (role := seat_of(run, spec)) is AgentRole.IMPLEMENTER:
        return await _write(run, task, desk, spec, brief)
    return await _read(run, task, desk, role, spec, brief)


def _before(run: Run, task: TaskState) -> list[AgentResult]:
    """The results of its earlier steps, and of the read-only tasks that it comes after."""
    earlier = (run.state.tasks[name].result for name in task.spec.after)
    return [*task.stages.values(), *filter(None, earlier)]


async def _write(run: Run, task: TaskState, desk: Desk, spec: AgentSpec, brief: Brief) -> AgentResult:
    async with run.shift(task.id) as shift:
        if not task.worktree:
            run.emit(StepStarted(task=task.id, step="setup"))
        worktree = await desk.worktree()
        if task.stages and task.attempts and not task.attempt.feedback:  # A chain's writer is on again.
            brief.feedback = brief.task.prompt
        brief.base, brief.sides = task.base, task.sides
        brief.feedback = brief.feedback or task.attempt.feedback
        run.emit(AttemptStarted(task=task.id))
        run.emit(StepStarted(task=task.id, step="writing"))
        backend = run.backend_of(task.spec)
        assignment = Assignment(
            AgentRole.IMPLEMENTER, spec, brief, backend, memory=spec.name, attempt=task.attempts
        )
        run.lookout.watch(task.id, worktree)
        try:
            return await Writer(run, task, desk, assignment, worktree, shift).work()
        finally:
            run.lookout.forget(task.id)


async def _read(
    run: Run, task: TaskState, desk: Desk, role: AgentRole, spec: AgentSpec, brief: Brief
) -> AgentResult:
    """A read-only step sees the work so far."""
    git = run.repo.git
    if task.worktree:
        tree = await (await desk.worktree()).snapshot()
        commit = await in_thread(run.repo.scratch_commit, tree, [task.base], task.spec.title)
        brief.files = list(await in_thread(changes, git, task.base, commit))
        brief.diff = await in_thread(patch, git, task.base, commit)
    else:
        commit = brief.base = (await desk.foundation()).commit
    if role is AgentRole.TESTER:
        run.emit(StepStarted(task=task.id, step="checking"))
        brief.checks = await run.checker.check(commit, brief.commands, brief.base)
        run.emit(Checked(task=task.id, commit=commit, checks=brief.checks))
    brief.feedback = task.attempt.feedback
    under_way = task.stages and not task.result  # The steps of a chain are one attempt.
    if not (writers_of(run, task) or under_way):
        run.emit(AttemptStarted(task=task.id))
    run.emit(StepStarted(task=task.id, step="reading", detail=spec.name))
    return await ask(run, role, spec, brief, commit, task.attempts)
