"""From a goal to tasks: researchers look, the planner proposes, and the parent validates."""

import json
from collections.abc import Awaitable, Callable

from harness.core.errors import HarnessError
from harness.core.events import Answered, Notice, Planned
from harness.core.results import AgentResult, AgentRole
from harness.core.tasks import Task
from harness.core.threads import gather_or_cancel
from harness.parent.agents import run_read_only
from harness.parent.context import Run
from harness.settings.plans import from_planner

ANGLES = (
    "Find the code that this goal has to change, and what calls it.",
    "Find the tests that cover this goal, and the conventions that new code here follows.",
)

EditPlan = Callable[[list[Task]], Awaitable[list[Task]]]
"""Shows a plan to the user, and gives the tasks to run: none if they decline."""


class NoPlan(HarnessError):
    pass


async def plan(run: Run, goal: str, edit: EditPlan | None) -> Planned:
    run.emit(Notice(text=f"{len(ANGLES)} researchers are reading the repository.", warning=False))
    questions = [
        Task(id=f"research-{n}", prompt=f"{angle}\n\nThe goal: {goal}") for n, angle in enumerate(ANGLES, 1)
    ]
    for result in await gather_or_cancel(
        _once(run, task.id, AgentRole.RESEARCHER, task) for task in questions
    ):
        if result.status != "ok":
            run.emit(Notice(text=f"A researcher did not finish: {result.summary}"))
    run.emit(Notice(text="The planner is splitting the goal into tasks.", warning=False))
    task = Task(id="plan", prompt=goal)
    feedback = ""
    for stage in ("plan", "replan"):
        result = await _once(run, stage, AgentRole.PLANNER, task, feedback)
        if result.status != "ok":
            raise NoPlan(f"the planner gave no plan: {result.summary}")
        try:
            tasks, warnings = from_planner(result.tasks)
            break
        except HarnessError as error:
            refusal = error
            feedback = f"Your plan was refused. {error}\n\nIt was: {json.dumps(result.tasks)}"
    else:
        raise NoPlan(f"the planner's plan is not valid: {refusal}")
    for warning in warnings:
        run.emit(Notice(text=warning))
    return Planned(
        tasks=await edit(tasks) if edit else tasks, decisions=[result.summary] if result.summary else []
    )


async def _once(run: Run, stage: str, role: AgentRole, task: Task, feedback: str = "") -> AgentResult:
    """A result that the journal has is not paid for again."""
    if stage not in run.state.stages:
        helper = run.helper_task(task)
        helper.attempts = 2 if feedback else 1
        brief = run.brief(helper, run.state.base)
        brief.feedback = feedback
        result = await run_read_only(run, helper, role, run.catalog.get(role.value), brief, run.state.base)
        run.record(helper, Answered(stage=stage, result=result))
    return run.state.stages[stage]
