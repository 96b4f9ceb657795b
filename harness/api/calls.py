"""From a call's arguments to the request of its run. Nothing here changes anything."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.core.errors import HarnessError, incompatible
from harness.core.options import Command, Options
from harness.core.protocols import Backend, Provider, Tool
from harness.core.tasks import Task
from harness.parent.request import OBJECT_SUFFIX, RunRequest, for_branches, for_tasks
from harness.repo.repository import Repository
from harness.settings.plans import read_plan
from harness.settings.validation import validated

FLAGS = {
    "check": "checks",
    **{name: name for name in ("jobs", "backend", "review_backend", "model", "review_model")},
}
"""The arguments that are settings."""
INSISTS = ("intent", "backend", "model")


def prepare(command: Command, names: Sequence[object], call: Mapping[str, Any]) -> RunRequest:
    """Make a call's request. Blocking. An argument that is None was not given."""
    given = {name: value for name, value in call.items() if value is not None}
    repo = Repository.find(Path(given.get("repo", ".")))
    tools = given.get("tools", ())
    if not (isinstance(tools, Sequence) and all(isinstance(tool, Tool) for tool in tools)):
        raise HarnessError("`tools` is not a list of `harness.Tool`.", "See docs/python.md.")
    plugged = _plug(given, tools)
    flags = {setting: given[name] for name, setting in FLAGS.items() if name in given}
    options = _options(command, given)
    if command in ("run", "ask"):
        tasks = [_task(number, name) for number, name in enumerate(names, 1)]
        tasks += read_plan(Path(given["plan"])) if "plan" in given else []
        request = for_tasks(repo, options, flags, given.get("onto"), tasks)
    else:
        request = for_branches(repo, options, flags, given.get("onto"), [str(name) for name in names])
    request.plugged, request.tools = plugged, tools
    return request


def _task(number: int, given: object) -> Task:
    if isinstance(given, str):
        return Task(prompt=re.sub("[\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", given))
    if isinstance(given, Task | Mapping):
        return validated(Task, given, f"Task {number}")
    raise HarnessError(
        f"Task {number} is a {type(given).__name__}, not a text or a Task.", "Give a plan file as: plan=PATH"
    )


def _options(command: Command, given: Mapping[str, Any]) -> Options:
    chosen = {name: value for name, value in given.items() if name in Options.model_fields}
    insists = [name for name in INSISTS if name in given or f"review_{name}" in given]
    options = validated(Options, {**chosen, "command": command, "insists": insists}, "The call")
    if options.goal is not None and not options.goal.strip():
        raise HarnessError("The goal is empty.", 'Say what you want: --goal "..."')
    if options.plan_only and not options.goal:
        raise HarnessError("--plan-only needs a goal to plan.", 'Add: --goal "what you want"')
    for one, other in (("workflow", "agent"), ("pr", "dry_run"), ("pr", "no_merge"), ("confirm", "no_merge")):
        if getattr(options, one) and getattr(options, other):
            raise incompatible(one, other)
    return options


def _plug(given: dict[str, Any], tools: Sequence[Tool]) -> dict[str, Backend]:
    """Give each `Backend` or `Provider` object a name, and put that in its place."""
    plugged: dict[str, Backend] = {}
    for backend, model in (("backend", "model"), ("review_backend", "review_model")):
        for argument in (backend, model):
            if not isinstance(value := given.get(argument, ""), str):
                del given[argument]
                given[backend] = name = f"the {backend.removesuffix('backend')}{OBJECT_SUFFIX}"
                plugged[name] = _as_backend(argument, value, tools)
    return plugged


def _as_backend(argument: str, value: Any, tools: Sequence[Tool]) -> Backend:
    if isinstance(value, type):
        raise HarnessError(f"`{argument}` is a class, not an object.", f"Call it: {value.__name__}()")
    if hasattr(value, "complete"):
        from harness.backends.builtin import BuiltinBackend

        provider: Provider = value
        return BuiltinBackend(lambda model: provider, tools)
    if not hasattr(value, "run"):
        raise HarnessError(
            f"`{argument}` is neither a name, a Backend nor a Provider.", "See docs/python.md."
        )
    backend: Backend = value
    return backend
