"""`open`: a ready worktree for a person, new or a task's. It is a task like any other."""

import shlex
from contextlib import aclosing
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from urllib.parse import quote

from harness.api.control import append_when_stopped, named_task
from harness.api.project import Project
from harness.backends.registry import Backends
from harness.core import events
from harness.core.errors import HarnessError
from harness.core.process_spec import ProcessSpec
from harness.core.tasks import State
from harness.core.threads import in_thread
from harness.journal import tasks
from harness.journal.queries import first_writer
from harness.journal.recorder import Recorder
from harness.journal.task_state import TaskState
from harness.locks.write_lock import holding, lock_name
from harness.parent.checkouts import open_worktree
from harness.parent.context import conversations_of
from harness.parent.request import for_person
from harness.parent.worktree_source import moved_since_read
from harness.process.environment import child_environment
from harness.repo.repository import Repository
from harness.worktrees.config import WorktreeConfig
from harness.worktrees.personal import PersonalWorktree


@dataclass(frozen=True)
class Opened:
    """A task that is in a person's hands."""

    task: TaskState
    process_spec: ProcessSpec
    chat: list[str] | None = None
    """The command that continues its agent's conversation, where that was asked for."""

    @property
    def environment(self) -> dict[str, str]:
        """The person's own environment variables, keys included, with the worktree's on top."""
        return child_environment(self.process_spec, keys=True) | self.process_spec.command_env


async def open_task(project: Project, given: str, *, chat: bool = False, onto: str | None = None) -> Opened:
    """Hand a person the worktree of an open task, after stopping its agent, or make a task of this name."""
    # Two calls for one new name must not make two tasks.
    async with holding(project.repo.state / "locks" / lock_name(f"open {given.rpartition('/')[2]}")):
        return await _open_task(project, given, chat, onto)


async def _open_task(project: Project, given: str, chat: bool, onto: str | None) -> Opened:
    say = project.say
    repo, settings = project.repo, project.settings
    project.create_journal()
    task = _existing(project, given)
    if chat:  # Refused before anything is stopped or made.
        await _chat(project, task, given)
    if task and task.state == State.MERGED:
        say(f"{task.name} has landed, and its worktree is as you left it.")
        recorder, name = project.recorder(task.progress.run), task.name
    elif task:
        recorder, name = await _take_over(project, task)
    else:
        recorder, name = _make(project, given, onto)
    task = recorder.state.tasks[name]
    if personal := _own_worktree(repo, task):
        config = WorktreeConfig(repo, settings, project.mark, say)
        spec = await personal.process_spec(config, task.change.base, HARNESS_TASK=task.id)
        if task.checkout.on_own_branch and task.open and task.person.made and not task.person.made.landed_as:
            say(
                f"More was added on a copy. To have it here, commit and run: git merge {task.checkout.branch}"
            )
    else:
        spec = await _hand_over(project, recorder, task)
    if not chat:
        return Opened(task, spec)
    argv, folder, env = await _chat(project, task, given)
    return Opened(task, spec.model_copy(update={"path": folder, "env": spec.env | env}), argv)


def _own_worktree(repo: Repository, task: TaskState) -> PersonalWorktree | None:
    return PersonalWorktree.find(repo, task.person.worktree)


async def _hand_over(project: Project, recorder: Recorder, task: TaskState) -> ProcessSpec:
    """Take the task's worktree out of the pool, or a new one if it has none."""
    async with aclosing(project.pool) as pool:
        await pool.preflight(recorder.state.base)
        if not task.change.base:
            tip = await in_thread(project.repo.tip, recorder.state.onto or "")
            recorder.emit(events.BaseChanged(base=tip).of(task.name))
        branch, copy = task.person.branch, task.checkout.on_own_branch and task.checkout.branch
        # The person has deleted its folder. The copy lacks what they have committed since it was made.
        if branch and (not copy or await in_thread(moved_since_read, project.repo, task)):
            if copy:
                project.say(f"Earlier work on this task is on a copy. To have it here, run: git merge {copy}")
            worktree = await pool.open(task.change.commit or task.change.base, branch=branch)
            recorder.emit(events.WorktreeOpened(path=str(worktree.path), branch=branch).of(task.name))
        else:
            worktree = await open_worktree(pool, recorder, task, project.settings.branch_prefix)
        worktree.keep_ports()
        return worktree.process_spec(task.change.base, HARNESS_TASK=task.id)


def _existing(project: Project, given: str) -> TaskState | None:
    """Return the task to take over. The id of one that is closed is free for a new one."""
    task = named_task(project, given) if tasks.name_of(project.journal, given) else None
    if task and (
        task.open
        or (task.state == State.EMPTY and task.checkout.worktree)
        or _own_worktree(project.repo, task)
    ):
        return task
    if given in project.repo.branches():
        raise HarnessError(
            f"{given!r} is a branch, not an open task.",
            "Choose another name. Or work on it in a worktree of your own, and land that: harness merge PATH",
        )
    if task and given != task.id:
        raise HarnessError(
            f"Task {task.shown_name} is {task.state}.", f"Open a new one: harness open {task.id}"
        )
    return None


async def _take_over(project: Project, task: TaskState) -> tuple[Recorder, str]:
    def handing_over(now: TaskState) -> list[events.Event]:
        if now.state == State.MERGED:
            raise HarnessError(f"Task {now.name} has just landed.", f"Open a new one: harness open {now.id}")
        if now.person.has_task and now.state == State.STOPPED:
            return []
        return _handed_over(now.progress.run, now.name)

    task, written = await append_when_stopped(project, task.name, handing_over)
    if written:
        project.say(
            f"You take over {task.name}. No agent works on it until you merge it or send it a message."
        )
    return project.recorder(task.progress.run), task.name


def _make(project: Project, given: str, onto: str | None) -> tuple[Recorder, str]:
    say = project.say
    request = for_person(project.repo, given, onto)
    state, name = request.state, f"{request.state.id}/{given}"
    recorder, others = Recorder(project.journal, state), tasks.open_names(project.journal)
    recorder.start(*request.events, *_handed_over(state.id, name), events.RunEnded(head=state.base))
    say(f"{name} is a new task, on {state.onto}.")
    similar = [one for one in others if get_close_matches(given, [one.partition("/")[2]], cutoff=0.8)]
    for other in similar[:3]:
        say(f"If you meant {other}: harness drop {name} && harness open {shlex.quote(other)}")
    for warning in state.warnings:
        say(warning)
    return recorder, name


def _handed_over(run: str, name: str) -> list[events.Event]:
    ended = events.TaskEnded(run=run, state=State.STOPPED, reason="you have it open")
    return [events.HandedToPerson(run=run).of(name), ended.of(name)]


async def _chat(
    project: Project, task: TaskState | None, given: str
) -> tuple[list[str], Path, dict[str, str]]:
    """Return the command, folder and environment that continue the conversation of the task's writer."""
    writer = first_writer(project.journal, task.name) if task else None
    if not (task and writer):
        raise HarnessError(
            f"No agent has written for {given!r}, so it has no conversation.", "Leave out --chat."
        )
    if not (folder := task.checkout.worktree or task.person.worktree):
        raise HarnessError(f"The worktree of {task.name}'s conversation is gone.", "Leave out --chat.")
    memory = conversations_of(project.repo, task.name) / quote(writer, safe="")
    async with aclosing(Backends(project.settings, project.repo.inputs)) as backends:
        launch = backends.chat(task.writer_backend, memory, Path(folder))
    return launch.argv, launch.process_spec.path, launch.env
