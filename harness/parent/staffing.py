"""Who will do a run's work: its role files and backends, found or refused before anything starts."""

from collections.abc import Callable, Iterable

from harness.backends.registry import choose
from harness.core.errors import HarnessError
from harness.core.events import Notice, TaskAdded
from harness.core.results import AgentRole
from harness.core.tasks import Task
from harness.parent.context import Run
from harness.parent.intake import Order
from harness.parent.proposing import refuse_unusable
from harness.parent.working import seat_of, steps_of
from harness.roles.router import check_tools


def choose_backend(order: Order) -> HarnessError | None:
    """Fill in the backend where the user named none. Gives the error for a run that turns out to need one.

    Work from elsewhere is changed only by a backend that the user named, so there the choice only reviews.
    """
    settings, options = order.settings, order.options
    writes = options.command in ("run", "ask")
    named = settings.backend or settings.model
    tasks = [event.spec for event in order.events if isinstance(event, TaskAdded)]
    if not (named or (writes and not (tasks and all(task.backend for task in tasks)))):
        if options.no_review or settings.review_backend:
            return None
        settings = settings.model_copy(update={"model": settings.review_model})
    try:
        backend, model, note = choose(settings)
    except HarnessError as error:
        return error
    if named or writes:
        order.settings.backend, order.settings.model = backend, model or order.settings.model
    else:
        order.settings.review_backend, order.settings.review_model = backend, model
    if note:
        order.events.append(Notice(text=note, warning=False))
    return None


def check_staff(
    run: Run,
    added: Iterable[TaskAdded],
    check: Callable[[str, str | None], None],
    lacking: HarnessError | None,
) -> None:
    """Raises for an unknown role, tool or backend, and for a backend that has no model or key."""
    if run.options.pr:
        refuse_unusable(run.repo, run.onto)
    seats: set[tuple[AgentRole, str, str | None]] = set()
    reviews = False
    for event in added:
        task, source = event.spec, event.source
        check_tools(task.tools, run.subagents.tools)
        if source:
            asked_anew = run.options.command == "review"
            reviews |= bool(source.files) and (
                asked_anew or not run.panel.approval(task, source.base, source.commit)
            )
        else:
            seats |= _seats(run, task)
    if run.options.goal:
        seats |= _seats(run, Task(prompt=run.options.goal))
    reviews |= any(role is AgentRole.IMPLEMENTER for role, _, _ in seats)
    if reviews and not run.options.no_review:
        seats |= {(AgentRole.REVIEWER, run.panel.backend, spec.model) for spec in run.panel.reviewers}
    for role, backend, model in seats:
        if not backend:
            raise lacking or HarnessError("There is no backend to use.", "Name one with --backend.")
        check(backend, model or run.subagents.model_for(role, backend))


def _seats(run: Run, task: Task) -> set[tuple[AgentRole, str, str | None]]:
    specs = (run.catalog.get(step.agent) for step in steps_of(run, task))
    return {(seat_of(run, spec), run.backend_of(task), spec.model) for spec in specs}
