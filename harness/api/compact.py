"""Shortening JSON documents for a chat agent, which pays for every token and can ask for the rest."""

import json
from collections.abc import Callable
from typing import Any

from harness.core.results import TaskReport
from harness.core.summary import TaskSummary

Json = dict[str, Any]

_LIMITS = ((2000, 20), (600, 10), (300, 5), (160, 3), (80, 2), (40, 1))
"""The characters of a text and the items of a list that are kept, in the order in which they are tried."""
_PROSE = (
    *("summary", "message", "reason", "risks", "output", "quote", "items", "asked", "claim", "accept"),
    *("claimed_risks", "sent_back", "command", "repro", "repro_output", "next_action", "warnings"),
)
_PASSED_OUTPUT = 60
_NULL_KEPT = ("verdict", "line")
_OVERVIEW = {"id", "state", "reason", "concerns", "pull_request"}
_RESULT = {"status", "summary", "risks", "facts", "next_action"}
_REVIEW = {"reviewer", "status", "verdict", "summary", "findings", "closed"}
_FINDING = {"number", "path", "line", "severity", "message", "verified", "reproduced", "outcome"}


def task_status(report: TaskReport, summary: TaskSummary) -> Json:
    """Return a task of a run's document with only each reviewer's latest review, and without empty extras."""
    task = report.model_dump(mode="json")
    task["evidence"] = summary.evidence.model_dump(mode="json")
    task["concerns"] = [concern.value for concern in summary.concerns]
    if task["result"]:
        task["result"] = _only(task["result"], _RESULT)
    latest = {review["reviewer"]: review for review in task["reviews"]}
    task["reviews"] = [_only(review, _REVIEW) for review in latest.values()]
    for review in task["reviews"]:
        for kind in ("findings", "closed"):
            review[kind] = [_only(finding, _FINDING) for finding in review[kind]]
    task["checks"] = [_only(check, {"command", "passed", "output", "flaky"}) for check in task["checks"]]
    for check in task["checks"]:
        if check["passed"]:
            check["output"] = _shortened(check["output"], "output", _PASSED_OUTPUT, 0)
    return task


def task_summary(summary: TaskSummary) -> Json:
    """Return a summary without what its statements already say."""
    repeated = {"id": True, "title": True, "checks": True, "untested": True}
    left_out: Any = repeated | {"statements": {"__all__": {"output"}}}
    return summary.model_dump(mode="json", exclude=left_out, exclude_defaults=True)


def as_text(document: object) -> str:
    """Return JSON without spaces."""
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False)


def status_copies(status: Json, characters: int) -> tuple[Json, str]:
    """Return a run's status as a document and as text, which together fit in this many characters.

    The text is the whole document if there is room for that, and otherwise an overview.
    """
    cut = fitted(status, characters, lambda one: as_text(one) + as_text(_overview(one)))
    whole = as_text(cut)
    return cut, whole if 2 * len(whole) <= characters else as_text(_overview(cut))


def _overview(status: Json) -> Json:
    return _only(status, {"run", "running", "ok", "warnings"}) | {
        "tasks": [_only(task, _OVERVIEW) for task in status["tasks"]],
        "shortened": "Use `show` for findings and checks.",
    }


def fitted(document: Json, characters: int, sent: Callable[[Json], str] = json.dumps) -> Json:
    """Cut a document's prose and its inner lists until it fits. No task is left out, and no name is cut.

    `sent` gives all the text that it is sent as. If anything was cut, the document says so under `shortened`.
    """
    for text_limit, list_limit in _LIMITS:
        cut: Json = _shortened(document, "", text_limit, list_limit)
        if cut != document:
            cut["shortened"] = "Texts and lists were cut. Use `show` on one task for more."
        if len(sent(cut)) <= characters:
            break
    return cut


def _only(values: Json, names: set[str]) -> Json:
    return {
        name: value
        for name, value in values.items()
        if name in names and (value is not None or name in _NULL_KEPT)
    }


def _shortened(value: Any, name: str, text_limit: int, list_limit: int) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item, key, text_limit, list_limit) for key, item in value.items()}
    if isinstance(value, list):
        kept = value if name in ("tasks", "concerns", "statements", "reviews") else value[:list_limit]
        if name == "checks":  # The one that failed is the last.
            kept = value[-list_limit:]
        return [_shortened(item, name, text_limit, list_limit) for item in kept]
    if isinstance(value, str) and name in _PROSE and len(value) > text_limit:
        return f"...{value[-text_limit:]}" if name.endswith("output") else f"{value[:text_limit]}..."
    return value
