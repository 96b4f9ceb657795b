"""Turns `send --at` and `send --finding` into a message that carries a comment. All of it blocks."""

import os
import re
from pathlib import Path

from harness.api.project import Project
from harness.api.reverted import taken_back
from harness.core.comments import FIRST_NUMBER, NEARBY, Comment
from harness.core.errors import HarnessError, nearest
from harness.core.events import UserMessage
from harness.core.results import Finding
from harness.core.tasks import State
from harness.core.text import decode
from harness.core.wording import counted, format_names, plain
from harness.journal import tasks
from harness.journal.task_state import TaskState
from harness.parent.branches import RefResolver
from harness.repo import objects
from harness.repo.trees import tracked
from harness.roles.sections import finding_text

LINE_WIDTH = 300


def comment_on_line(
    project: Project, given: str, task: TaskState | None, text: str, at: str, *, in_diff: bool = False
) -> UserMessage:
    """Make the comment on a line of a task's work as it is now, uncommitted files included.

    Landed work is read on its target, unless the line was chosen `in_diff`, which shows the task's commit.
    """
    if not (place := re.fullmatch(r"([^\0\n]+?):(\d{1,9})(?:[-:]\d+)?", at.strip())):
        raise HarnessError(f"{at!r} is not a file and a line.", "Give PATH:LINE, such as: --at src/api.py:42")
    resolver = RefResolver(project.repo, project.journal, uncommitted=True)
    refs = [resolver.of_task(task)] if task else resolver.find([given])
    commit, line = refs[0].commit, int(place[2])
    if task and not in_diff and commit == task.change.commit:
        commit = _tip_that_has(project, task) or commit
    path = _path_in(project, task, commit, place[1])
    comment = Comment(path=path, line=line, message=text, commit=commit)
    lines = _lines(project, comment)
    if not 1 <= line <= len(lines):
        raise HarnessError(
            f"{path} has {counted(len(lines), 'line')} in {given}, so there is no line {line}.",
            "Give the line's number in the changed file.",
        )
    return _message(project, task, comment, text)


def finding_sent_back(
    project: Project, given: str, task: TaskState | None, text: str, number: int
) -> UserMessage:
    """Make a comment of a finding from the latest round of review, however minor."""
    verdicts = tasks.read_verdicts(project.journal, task.shown_name) if task else None
    rounds = list(verdicts.last_round.values()) if verdicts else []
    # A reviewer that was not asked again keeps an older round, whose numbers the latest has used again.
    latest_first = sorted(rounds, key=verdicts.reviews.index, reverse=True) if verdicts else []
    found = {one.number: (one, review) for review in reversed(latest_first) for one in review.findings}
    if number not in found:
        known = f"Its open findings are {format_names(map(str, found))}." if found else "It has none open."
        raise HarnessError(f"{given} has no finding {number}. {known}", f"See them: harness show {given}")
    finding, review = found[number]
    message = "\n".join(filter(None, [finding.message, text.strip()]))
    fields = {name: getattr(finding, name) for name in Finding.model_fields if name != "old_tests"}
    comment = Comment(**fields | {"message": message, "severity": "major"}, commit=review.commit)
    return _message(project, task, comment, text.strip() or finding.message.partition("\n")[0])


def _tip_that_has(project: Project, task: TaskState) -> str | None:
    """Return the target's tip if a task has landed there, and a follow-up would start from it."""
    if task.state != State.MERGED or task.person.worktree or taken_back(project.repo, [task]):
        return None
    return project.repo.find_branch(onto) if (onto := task.policy.onto) else None


def _path_in(project: Project, task: TaskState | None, commit: str, given: str) -> str:
    """Find a file by its path from the repository's root, from this folder, or in the task's worktree."""
    worktrees = [task.checkout.worktree, task.person.worktree] if task else []
    roots, absolute = [project.repo.root, *map(Path, filter(None, worktrees))], Path(os.path.abspath(given))
    paths = [os.path.normpath(given)]
    paths += [absolute.relative_to(root).as_posix() for root in roots if absolute.is_relative_to(root)]
    files = tracked(project.repo.git, commit)
    if path := next((path for path in paths if path in files), None):
        return path
    raise HarnessError(
        f"That work has no file {given!r}. For one that it deletes, leave out --at.",
        nearest(given, task.change.files if task and task.change.files else files),
    )


def _blob(project: Project, comment: Comment) -> str:
    found = objects.find(project.repo.git, f"{comment.commit}:{comment.path}") if comment.path else None
    return found.id if found and found.kind == "blob" else ""


def _lines(project: Project, comment: Comment) -> list[str]:
    content = objects.read(project.repo.git, blob) if (blob := _blob(project, comment)) else b""
    return decode(content).removesuffix("\n").split("\n") if content else []


def _message(project: Project, task: TaskState | None, comment: Comment, opening: str) -> UserMessage:
    """Number a comment, and write what the writer is told: the comment, its code and what to do."""
    earlier = [one.number for one in task.verdicts.comments] if task else []
    comment.number = max([FIRST_NUMBER - 1, *earlier]) + 1
    lines, line = _lines(project, comment), comment.line or 0
    code = []
    if 1 <= line <= len(lines):
        comment.blob, comment.verified = _blob(project, comment), True
        code = [
            f"{'>' if at == line else ' '} {at} | {plain(lines[at - 1].rstrip()[:LINE_WIDTH])}"
            for at in range(max(1, line - NEARBY), min(len(lines), line + NEARBY) + 1)
        ]
    where = f", on {comment.place}" if comment.place else ""
    told = [
        opening,
        f"This is finding {comment.number}{where}. Fix it there. If you fix it elsewhere or disagree, answer "
        f"it by its number in your result's `replies`. Until you do one of these, the change cannot land.",
        finding_text(comment) if comment.repro or comment.message != opening else "",
        "\n".join(code),
    ]
    return UserMessage(text="\n\n".join(filter(None, told)), comment=comment)
