"""The functions that `harness` exports."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from harness.api.calls import prepare
from harness.api.wiring import carry_out
from harness.core.errors import HarnessError, nearest
from harness.core.options import Command
from harness.core.protocols import Backend, Emit, Provider, Tool
from harness.core.report import Report
from harness.core.tasks import Strategy, Task
from harness.core.threads import blocking, in_thread

Names = str | Sequence[str]


class ReviewCall(TypedDict, total=False):
    """The options that all three functions take. Each is the flag of the same name."""

    repo: str | os.PathLike[str]
    on_event: Emit | None
    tools: Sequence[Tool]
    check: Names | None
    jobs: int | None
    backend: str | Backend | Provider | None
    review_backend: str | Backend | Provider | None
    model: str | Provider | None
    review_model: str | Provider | None
    reviewer: Names | None


class MergeCall(ReviewCall, total=False):
    """The further options of the functions that land."""

    onto: str | None
    strategy: Strategy | None
    agent: str | None
    no_review: bool
    pr: bool
    confirm: bool
    cluster: str | None


async def arun(
    tasks: str | Task | Sequence[str | Task] = (),
    *,
    plan: str | os.PathLike[str] | None = None,
    goal: str | None = None,
    workflow: str | None = None,
    no_merge: bool = False,
    **call: Unpack[MergeCall],
) -> Report:
    """Implement tasks in parallel, then check, review and merge them."""
    own = {"plan": plan, "goal": goal, "workflow": workflow, "no_merge": no_merge}
    return await _call("run", tasks, _known(call, MergeCall) | own)


async def areview(
    refs: Names = (), *, base: str | None = None, intent: str | None = None, **call: Unpack[ReviewCall]
) -> Report:
    """Review branches, tasks or worktrees, each against its merge base."""
    return await _call("review", refs, _known(call, ReviewCall) | {"onto": base, "intent": intent})


async def amerge(
    refs: Names = (), *, intent: str | None = None, dry_run: bool = False, **call: Unpack[MergeCall]
) -> Report:
    """Review what has no approval yet, check the combined tree, and land it."""
    return await _call("merge", refs, _known(call, MergeCall) | {"intent": intent, "dry_run": dry_run})


run = blocking(arun)
review = blocking(areview)
merge = blocking(amerge)


def _known(call: Mapping[str, Any], kind: type) -> dict[str, Any]:
    for name in call.keys() - kind.__annotations__.keys():
        raise HarnessError(f"There is no option {name!r}.", nearest(name, kind.__annotations__))
    return dict(call)


async def _call(command: Command, names: str | Task | Sequence[str | Task], call: dict[str, Any]) -> Report:
    on_event = call.pop("on_event", None)
    job = await in_thread(prepare, command, [names] if isinstance(names, str | Task) else names, call)
    await carry_out(job, [on_event] if on_event else [])
    return job.state.report()
