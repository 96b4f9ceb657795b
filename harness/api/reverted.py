"""Finding the landed tasks that a person has reverted or reset away, without loading every landed task.

`list` asks each time. So the answer for each target is cached with the tip that it holds for, and git runs
only after somebody other than the harness has moved that branch. All calls block.
"""

import json
import os
from contextlib import suppress

from harness.api.project import Project
from harness.core.errors import HarnessError
from harness.core.paths import read_text
from harness.core.tasks import State
from harness.journal.landings import RecentLanding, active_landings, recent_landings, recently_landed_by_hand
from harness.journal.task_state import TaskState
from harness.journal.tasks import read_task
from harness.repo.repository import Repository

CACHE = "reverted.json"
MOST_RECENT = 200
"""How many of the latest landings are compared file by file. Older ones are found by their commits."""
MOST_COMPARED = 20
"""How many of a task's files are looked at to rule it out."""

Known = dict[str, tuple[str, list[str]]]
"""For each target, a tip and the names of the tasks that were taken back there."""


def reverted_by_hand(project: Project) -> list[str]:
    """Return the names of the landed tasks whose target no longer has their change."""
    repo, known = project.repo, _read_cache(project.repo)
    landings = recent_landings(project.journal, MOST_RECENT)
    now: Known = {}
    for onto in {one.onto for one in landings}:
        if not (tip := repo.find_branch(onto)):
            continue
        seen, names = known.get(onto, ("", []))
        own = [one for one in landings if one.onto == onto]
        if tip != seen:
            suspects = []
            if not _only_landings(own, seen, tip, are_all=len(landings) < MOST_RECENT):
                suspects = _with_files_as_before(repo, own, tip)
                suspects += _with_undone_commits(project, own[0], seen, tip)
            tasks = [read_task(project.journal, name) for name in dict.fromkeys([*names, *suspects])]
            names = [task.name for task in taken_back(repo, tasks)]
        now[onto] = (tip, names)
    if now != known:
        _write_cache(repo, now)
    by_hand = recently_landed_by_hand(project.journal, MOST_RECENT)
    gone = taken_back_after_hand_landing(repo, [read_task(project.journal, name) for name in by_hand])
    return [*(name for _, names in now.values() for name in names), *(task.name for task in gone)]


def _only_landings(landings: list[RecentLanding], seen: str, tip: str, *, are_all: bool) -> bool:
    """Return whether only these landings have led to the tip, since `seen` or since the first ever."""
    for landing in landings:
        if landing.after != tip:
            return False
        if (tip := landing.before) == seen:
            return True
    return are_all


def _with_undone_commits(project: Project, latest: RecentLanding, seen: str, tip: str) -> list[str]:
    """Return the tasks, however old, whose last commit was reverted since `seen` or has left the history."""
    from harness.repo.traces import standing_reverts

    repo, earlier = project.repo, filter(None, (seen, latest.after))
    gone = repo.git("rev-list", "--ignore-missing", *earlier, f"^{tip}", "--").split()
    commits = [*gone, *standing_reverts(repo, seen, tip)]
    return [one.part.task_name for one in active_landings(project.journal, latest.onto, among=commits)]


def _with_files_as_before(repo: Repository, landings: list[RecentLanding], tip: str) -> list[str]:
    """Return the tasks of which the tip has every file as it was before their landing."""
    from harness.repo import objects
    from harness.repo.trees import changes, preload_changes

    def is_as_before(landing: RecentLanding) -> bool:
        return all(
            ((found := objects.find(git, f"{tip}:{path}")) and found.id) == (change.old and change.old.id)
            for path, change in changes(git, landing.before, landing.after).items()
        )

    git = repo.git
    present = [one for one in landings if objects.find(git, one.after)]
    preload_changes(git, [(one.before, one.after) for one in present])
    return [one.task_name for one in present if is_as_before(one)]


def _read_cache(repo: Repository) -> Known:
    try:
        stored = json.loads(read_text(repo.state / CACHE))
        return {onto: (str(tip), [*map(str, names)]) for onto, (tip, names) in stored.items()}
    except (AttributeError, TypeError, ValueError):
        return {}


def _write_cache(repo: Repository, known: Known) -> None:
    draft = repo.state / f"{CACHE}.{os.getpid()}"
    with suppress(OSError):  # Without it, the next call only takes longer.
        draft.write_text(json.dumps(known))
        draft.replace(repo.state / CACHE)


def taken_back_after_hand_landing(repo: Repository, tasks: list[TaskState]) -> list[TaskState]:
    """Return the tasks recorded as landed by hand whose target has their files as in their base again."""
    spans = {
        task: (task.change.base, tip)
        for task in tasks
        if task.delivery.by_hand
        if (tip := repo.find_branch(task.policy.onto or ""))
    }
    compared = compare_files(repo, spans)
    changed = {task for task, same in compared if not same}
    if not (suspects := dict.fromkeys(task for task, _ in compared if task not in changed)):
        return []
    from harness.landing.landed import Work, holds

    return [task for task in suspects if not holds(repo, spans[task][1], Work.of(task))]


def landed_on(repo: Repository, task: TaskState) -> str | None:
    """Return the tip of the branch on which the harness has landed a task's present commit."""
    part = task.delivery.landed
    if task.state != State.MERGED or not part or part.commit != task.change.commit:
        return None
    try:
        tip = repo.tip(task.delivery.landings[-1].onto)
    except HarnessError:
        return None
    return None if tip == part.after else tip


def taken_back(repo: Repository, tasks: list[TaskState]) -> list[TaskState]:
    """Return the landed tasks that a person has reverted or reset away."""
    if not (tips := {task: tip for task in tasks if (tip := landed_on(repo, task))}):
        return []
    from harness.landing.landed import Work, was_taken_back

    def not_pulled(task: TaskState, tip: str) -> bool:
        return task.policy.delivery.push and not repo.still_contains(
            tip, task.delivery.landings[-1].part.after
        )

    return [
        task
        for task, tip in tips.items()
        if not not_pulled(task, tip) and was_taken_back(repo, tip, Work.of(task))
    ]


def compare_files(repo: Repository, spans: dict[TaskState, tuple[str, str]]) -> list[tuple[TaskState, bool]]:
    """Say for the first files of each task whether two commits have them the same, in one process."""
    asked = [
        (task, f"{commit}:{path}\n")
        for task, commits in spans.items()
        for path in task.change.files[:MOST_COMPARED]
        if path.isprintable()
        for commit in commits
    ]
    if not asked:
        return []
    names = os.fsencode("".join(name for _, name in asked))
    answers = repo.git("cat-file", "--batch-check=%(objectname)", stdin=names).split("\n")
    ids = [answer.rpartition(" ")[2] for answer in answers]  # Each is an id, or "missing".
    return [(task, old == new) for (task, _), old, new in zip(asked[::2], ids[::2], ids[1::2], strict=True)]
