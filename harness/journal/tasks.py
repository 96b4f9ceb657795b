"""Finding tasks in the journal, by name or by state."""

import difflib
from collections.abc import Iterable
from os.path import basename

from harness.core.errors import HarnessError
from harness.core.events import TaskAdded
from harness.journal.run_state import RunState
from harness.journal.runs import is_live, observe_run, show_as_stopped
from harness.journal.store import Journal, placeholders
from harness.journal.task_parts import Verdicts
from harness.journal.task_state import TaskState

_SUBJECT = "json_extract(body, '$.subject')"
_REVIEWS = f"events INDEXED BY reviews_of_task WHERE kind = 'TaskAdded' AND {_SUBJECT}"
REVIEW_TASKS = f"SELECT task_name FROM {_REVIEWS} > ''"
_SHOWN_NAME = f"coalesce({_SUBJECT}, task_name)"

# Every way of closing a task ends in an event with that `state`, so the closed ones need not be loaded.
_OPEN = f"""
SELECT task_name FROM (
    SELECT task_name, max(seq) AS latest, kind, body FROM events
    WHERE kind IN ('TaskAdded', 'TaskReopened', 'TaskEnded', 'Landed', 'LandingUndone')
    AND (kind != 'LandingUndone' OR json_extract(body, '$.reopens')) AND +task_name NOT IN ({REVIEW_TASKS})
    GROUP BY +task_name
) WHERE coalesce(json_extract(body, '$.state'), '') NOT IN ('merged', 'answered', 'empty', 'dropped')
ORDER BY latest DESC
"""


def task_ids(journal: Journal) -> list[str]:
    """Return the ids of all tasks, the newest first."""
    rows = journal.query("SELECT task FROM events WHERE kind = 'TaskAdded' ORDER BY seq DESC")
    return list(dict.fromkeys(task for (task,) in rows))


def open_names(journal: Journal) -> list[str]:
    """Return the names of the open tasks, the one that changed last first."""
    return [name for (name,) in journal.query(_OPEN)]


def read_task(journal: Journal, name: str) -> TaskState:
    """Build a task's state from its events. For a branch that was only reviewed, use its latest review."""
    found = [event for _, event in journal.condensed("task_name = ? AND transcript = 0", name)]
    if origin := next((event for event in found if isinstance(event, TaskAdded)), None):
        task = TaskState(origin)
        for event in found:
            if event is not origin:
                task.apply(event)
        return task
    if reviews := reviews_of(journal, name):
        return read_task(journal, reviews[-1])
    raise unknown_task(journal, name)


def read_verdicts(journal: Journal, name: str) -> Verdicts:
    """Return what has been said of a task, or of a branch that was only reviewed."""
    verdicts = Verdicts()
    for _, event in journal.condensed("task_name = ? AND transcript = 0", name):
        verdicts.apply(event)
    return verdicts


def open_with_comments(journal: Journal) -> list[TaskState]:
    """Return the open tasks on which a person has commented."""
    rows = journal.query(
        "SELECT DISTINCT task_name FROM events "
        "WHERE kind = 'UserMessage' AND json_type(body, '$.comment') = 'object'"
    )
    commented = {name for (name,) in rows}
    if not commented:
        return []
    return [read_task(journal, name) for name in open_names(journal) if name in commented]


def reviews_of(journal: Journal, subject: str) -> list[str]:
    """Return the names of the tasks that review this one, the oldest first."""
    return [name for (name,) in journal.query(f"SELECT task_name FROM {_REVIEWS} = ? ORDER BY seq", subject)]


def observe_task(journal: Journal, name: str) -> TaskState:
    """Return a task as it should be shown: one that a dead run left unfinished is `stopped`."""
    task = read_task(journal, name)
    if not task.state.ended and not is_live(journal, task.progress.run):
        again = read_task(journal, name)  # Its run may have ended, or another adopted it, just now.
        if again.progress.run == task.progress.run:
            show_as_stopped(again)
        return again
    return task


def tasks_with_people(journal: Journal) -> list[TaskState]:
    """Return the tasks of which a person has a worktree, also those that have landed."""
    rows = journal.query(
        "SELECT task_name FROM (SELECT task_name, kind, max(seq) FROM events "
        "WHERE kind IN ('HandedToPerson', 'PersonalWorktreeRemoved') GROUP BY +task_name) "
        "WHERE kind = 'HandedToPerson'"
    )
    return [task for (name,) in rows if (task := observe_task(journal, name)).person.worktree]


def task_of_worktree(journal: Journal, name: str) -> TaskState | None:
    """Return the task whose person has the worktree that git knows by this name."""
    found = (one for one in tasks_with_people(journal) if basename(one.person.worktree or "") == name)
    return next(found, None)


def landed_on_top_of(journal: Journal, names: list[str]) -> list[str]:
    """Return the names of the landed tasks that build on any of these."""
    rows = journal.query(
        "SELECT DISTINCT task_name FROM events WHERE kind = 'Landed' "
        f"AND seq > (SELECT min(seq) FROM events WHERE task_name IN {placeholders(names)})",
        *names,
    )
    later = (read_task(journal, name) for (name,) in rows)
    return [task.name for task in later if task.delivery.landed and set(names) & _needs(journal, task)]


def _needs(journal: Journal, task: TaskState) -> set[str]:
    """Return the names of the tasks that one builds on, also through those that changed nothing."""
    names = task.builds_on
    for name in names:
        if (earlier := read_task(journal, name)).changed_nothing:
            names += [one for one in earlier.builds_on if one not in names]
    return set(names)


def name_of(journal: Journal, given: str) -> str | None:
    """Return the name of the task that a person means by a RUN/ID, an id or a branch of the harness's.

    It is never a review's own name, but that of its subject.
    """
    of_id = f"SELECT {_SHOWN_NAME} FROM events WHERE kind = 'TaskAdded' AND task = ?"
    for condition, values in (
        (f"AND ? IN (task_name, {_SUBJECT})", (given.partition("/")[2], given)),
        ("", (given,)),
    ):
        for (name,) in journal.query(f"{of_id} {condition} ORDER BY seq DESC LIMIT 1", *values):
            return str(name)
    return task_of_branch(journal, given) or _winner_of(journal, given)


def _winner_of(journal: Journal, given: str) -> str | None:
    """Return the competing task that won for this task id."""
    rows = journal.query(
        "SELECT task_name FROM events WHERE kind = 'Compared' AND json_extract(body, '$.won') "
        "ORDER BY seq DESC"
    )
    return next((name for (name,) in rows if name.partition("/")[2].rpartition(".")[0] == given), None)


def helper_name(journal: Journal, given: str) -> str | None:
    """Return the name of the planner or the researcher that a person means. Those have logs, and no tasks."""
    run, _, task = given.rpartition("/")
    rows = journal.query(
        "SELECT task_name FROM events WHERE kind IN ('Prompted', 'TaskAdded') AND task = ? "
        "AND ? IN ('', run) ORDER BY seq DESC LIMIT 1",
        *(task, run),
    )
    return next((name for (name,) in rows if name and not name_of(journal, name)), None)


def task_of_branch(journal: Journal, branch: str) -> str | None:
    """Return the name of the task for which the harness made a branch."""
    rows = journal.query(
        "SELECT task_name FROM events WHERE kind = 'WorktreeOpened' AND json_extract(body, '$.branch') = ?",
        branch,
    )
    return rows[-1][0] if rows else None


def external_task(journal: Journal, given: str) -> TaskState | None:
    """Return the latest task that was made for an external branch or commit of this name."""
    rows = journal.query(
        f"SELECT {_SHOWN_NAME} FROM events WHERE kind = 'TaskAdded' AND task = ? "
        f"AND {_SHOWN_NAME} = run || '/' || task AND json_type(body, '$.source') = 'object' "
        "ORDER BY seq DESC LIMIT 1",
        given,
    )
    return observe_task(journal, rows[0][0]) if rows else None


def latest_follow_up(journal: Journal, name: str) -> str:
    """Return the newest task in the line of follow-ups that starts at this one."""
    rows = journal.query(
        "SELECT task_name, json_extract(body, '$.follows') FROM events WHERE kind = 'TaskAdded' AND task = ? "
        "ORDER BY seq",
        name.partition("/")[2],
    )
    for follow_up, followed in rows:
        if followed == name:
            name = follow_up
    return name


def followed_landing(journal: Journal, task: TaskState) -> str | None:
    """Return the newest task that this one follows up, directly or not, and whose landing stands."""
    while task.origin.follows:
        task = read_task(journal, task.origin.follows)
        if task.delivery.landings:
            return task.name
    return None


def latest_proposer(journal: Journal, url: str) -> str | None:
    """Return the task that pushed to a pull request last. The same call made again is another task."""
    condition = "kind = 'Proposed' AND json_extract(body, '$.url') = ?"
    rows = journal.query(f"SELECT task_name FROM events WHERE {condition} ORDER BY seq DESC LIMIT 1", url)
    return next((str(name) for (name,) in rows), None)


def _latest_start(journal: Journal, name: str) -> tuple[str, str]:
    """Return the run that made, adopted or reviewed a task last, and the name of the task in that run."""
    ((run, task),) = journal.query(
        f"SELECT run, task_name FROM events WHERE kind = 'TaskAdded' AND task = ? AND {_SHOWN_NAME} = ? "
        "ORDER BY seq DESC LIMIT 1",
        *(name.partition("/")[2], name),
    )
    return run, task


def find_task(journal: Journal, given: str) -> tuple[RunState, TaskState]:
    """Return the task that a person means, in the run that has it.

    An external branch keeps changing, so it is returned as the latest run saw it, even a review.
    """
    if not (name := name_of(journal, given)):
        raise unknown_task(journal, given)
    task = observe_task(journal, name)
    run_id, name = task.progress.run, task.name
    if task.external and task.state.ended:
        run_id, name = _latest_start(journal, task.shown_name)
    run = observe_run(journal, run_id)
    return run, run.tasks[name]


def ambiguous_id_note(journal: Journal, given: str, name: str) -> str | None:
    """Return a note for the user if other open tasks have the id that was given."""
    if given != name.partition("/")[2]:
        return None
    others = [one for one in open_names(journal) if one != name and one.partition("/")[2] == given]
    if not others:
        return None
    return f"{given} means the latest task of that id, {name}. Also open: {', '.join(others[:5])}."


def unknown_task(
    journal: Journal, given: str, what: str = "task", others: Iterable[str] = ()
) -> HarnessError:
    """Make the error for an unknown name, with the closest matches among the tasks and `others`."""
    names = open_names(journal)
    by_spelling = {one.partition("/")[2]: one for one in reversed(names)} | {one: one for one in names}
    by_spelling = {one: one for one in (*task_ids(journal), *others)} | by_spelling
    if close := difflib.get_close_matches(given, by_spelling):
        choices = dict.fromkeys(repr(by_spelling[one]) for one in close)
        hint = f"Did you mean {' or '.join(choices)}?"
    elif names:
        hint = f"The latest open tasks are {', '.join(names[:5])}. See them all: harness list"
    else:
        hint = "See the reviewed branches and the earlier tasks: harness list --all"
    return HarnessError(f"There is no {what} {given!r}.", hint)
