"""The functions that `harness` exports."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack

from harness.api.calls import prepare
from harness.api.detaching import carry_out
from harness.core.errors import HarnessError, nearest
from harness.core.options import Command
from harness.core.protocols import Backend, Emit, Provider, Tool
from harness.core.report import Report
from harness.core.tasks import Strategy, Task
from harness.core.threads import blocking, in_thread

Names = str | Sequence[str]
Reviewed = str | os.PathLike[str]
Work = str | Task | Mapping[str, Any]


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
    tasks: Work | Sequence[Work] = (),
    *,
    plan: str | os.PathLike[str] | None = None,
    goal: str | None = None,
    workflow: str | None = None,
    no_merge: bool = False,
    after: Names | None = None,
    **call: Unpack[MergeCall],
) -> Report:
    """Implement tasks in parallel, then check, review and merge them."""
    own = {"plan": plan, "goal": goal, "workflow": workflow, "no_merge": no_merge, "after": after}
    return await _call("run", tasks, _known(call, MergeCall) | own)


async def areview(
    refs: Reviewed | Sequence[Reviewed] = (),
    *,
    base: str | None = None,
    intent: str | None = None,
    **call: Unpack[ReviewCall],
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


def _listed(names: object) -> list[object]:
    """One stands for a list of one, also where Python could walk through its letters or its keys."""
    if isinstance(names, Iterable) and not isinstance(names, str | bytes | Task | Mapping):
        return list(names)
    return [] if names is None else [names]


async def _call(command: Command, names: object, call: dict[str, Any]) -> Report:
    on_event = call.pop("on_event", None)
    request = await in_thread(prepare, command, _listed(names), call)
    await carry_out(request, [on_event] if on_event else [])
    return request.state.report()
