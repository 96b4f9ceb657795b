"""The options that several verbs share."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from harness.cli import completion


class StrategyName(StrEnum):
    merge = "merge"
    squash = "squash"
    rebase = "rebase"


Run = Annotated[
    str | None, Argument(metavar="[RUN]", help="Default: the latest.", autocompletion=completion.runs)
]
Task = Annotated[
    str,
    Argument(
        metavar="TASK",
        help="RUN/ID, or an id for the latest task that has it.",
        autocompletion=completion.tasks,
    ),
]
Check = Annotated[
    list[str] | None,
    Option("--check", metavar="CMD", help="A command that must pass. Repeatable; replaces `checks`."),
]
Jobs = Annotated[int | None, Option("--jobs", "-j", metavar="N", help="Agents at once.")]
Onto = Annotated[
    str | None,
    Option(
        metavar="BRANCH",
        help="The branch to land on. Default: the current one.",
        autocompletion=completion.branches,
    ),
]
Backend = Annotated[
    str | None, Option(metavar="NAME", help="builtin, claude, codex, pi, opencode, gemini or your own.")
]
ReviewBackend = Annotated[
    str | None, Option(metavar="NAME", help="The reviewers' backend. Default: the backend.")
]
Model = Annotated[str | None, Option(metavar="M", help="provider/model, or the backend's own name for one.")]
ReviewModel = Annotated[str | None, Option(metavar="M", help="The reviewers' model. Default: the model.")]
Agent = Annotated[str | None, Option(metavar="NAME", help="The role file that does the work.")]
Reviewer = Annotated[
    list[str] | None, Option(metavar="NAME", help="A reviewer's role file. Repeatable; all must approve.")
]
Intent = Annotated[
    str | None, Option(metavar="TEXT", help="What the branch is for. Default: its commit messages.")
]
Strategy = Annotated[StrategyName, Option(metavar="NAME", help="merge, squash or rebase.")]
NoReview = Annotated[bool, Option("--no-review", help="Skip the review.")]
Pr = Annotated[
    bool, Option("--pr", help="Push each approved branch and open its pull request, in place of landing.")
]
Confirm = Annotated[bool, Option("--confirm", help="Hold each landing for your yes.")]
Detach = Annotated[bool, Option("--detach", help="Return at once, and go on in the background.")]
Cluster = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run agents and checks on a Ray cluster, or `local`.")
]
Json = Annotated[bool, Option("--json", help="Print the report as JSON.")]
