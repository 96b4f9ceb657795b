"""The `undo` verb: finding the landings that a person means."""

import shlex
from contextlib import ExitStack
from functools import partial

from harness.api.by_hand import landed_by_hand
from harness.api.control import named_task
from harness.api.project import Project
from harness.core.errors import HarnessError
from harness.core.events import Landed
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.journal import tasks
from harness.journal.queries import run_to_undo
from harness.journal.runs import hold_run, latest_run_with_changes, run_ids
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.landing.transaction import recover_landings
from harness.landing.undo import UndoResult, undo_landings
from harness.landing.undo_checks import UndoChecks
from harness.settings.model import Settings


async def undo(project: Project, given: str | None, *, force: bool = False) -> UndoResult:
    """Take back what a run landed, or one task. With `force`, even if the checks then fail.

    The default is the run that landed last, but never one that was over before the latest began.
    A task's id means the task with all its follow-ups, and a RUN/ID just that one of them.
    """
    repo, journal = project.repo, project.journal
    name = given or latest_run_with_changes(journal)
    if name is None:
        raise HarnessError("There is no run or merge in this repository yet.", "See: harness status")
    name = given or run_to_undo(journal, name)
    checks = UndoChecks(repo, journal, partial(_settings_for_checks, project), project.mark, project.say)
    if name in run_ids(journal):
        with ExitStack() as stack:
            if lock := hold_run(journal, name):
                stack.callback(lock.release)
            recorders = [project.recorder(name)]
            return await undo_landings(repo, recorders, None, checks, again=_command(name), force=force)
    if not tasks.name_of(journal, name):
        raise tasks.unknown_task(journal, name, "run or task", run_ids(journal))
    task = named_task(project, name)
    await recover_landings(repo, project.recorder(task.progress.run))
    whole_line = name == task.id and task.origin.follows is not None
    if not (landings := _last_landings(journal, task.name, whole_line=whole_line)):
        raise await in_thread(_nothing_to_undo, project, task)
    recorders = [project.recorder(run) for run in dict.fromkeys(one.run for one in landings)]
    names, again = [one.part.task_name for one in landings], _command(name if whole_line else task.name)
    return await undo_landings(repo, recorders, names, checks, again=again, force=force)


def _command(name: str) -> str:
    return shlex.join(["harness", "undo", name])


def _last_landings(journal: Journal, name: str, *, whole_line: bool) -> list[Landed]:
    """Return a task's last landing, and with `whole_line` those of the tasks that it follows up.

    The oldest comes first. One on another branch than the newest is left out.
    """
    line = [tasks.read_task(journal, name)]
    while whole_line and (followed := line[-1].origin.follows):
        line.append(tasks.read_task(journal, followed))
    found = [task.delivery.landings[-1] for task in reversed(line) if task.delivery.landings]
    found.sort(key=lambda landed: landed.time)
    return [landed for landed in found if landed.onto == found[-1].onto]


def _nothing_to_undo(project: Project, task: TaskState) -> HarnessError:
    if task.delivery.by_hand or task in landed_by_hand(project, [task]):
        return HarnessError(
            f"{task.name} was landed by hand or as a part of another branch, "
            "so it has no landing of its own for `undo` to revert.",
            f"Find its commit on {task.policy.onto} with `git log`, and run: git revert COMMIT",
        )
    if task.state == State.MERGED and task.delivery.pull_request and not task.delivery.landings:
        return HarnessError(
            f"{task.name} was merged on GitHub, and `undo` reverts only what the harness landed.",
            f"Revert it there: {task.delivery.pull_request}",
        )
    if earlier := tasks.followed_landing(project.journal, task):
        return HarnessError(
            f"{task.name} is a follow-up that has not landed, or was undone already.",
            f"To undo the work that it follows, run: harness undo {earlier}",
        )
    return HarnessError(
        f"Task {task.id!r} has nothing to undo: it has not landed, or was undone already.",
        "See its state: harness list --all",
    )


def _settings_for_checks(project: Project, commit: str) -> Settings:
    if "checks" in project.settings.model_fields_set:
        return project.settings
    from harness.detect.fallback import with_drafted_checks

    return with_drafted_checks(project.repo, commit, project.settings, project.say)
