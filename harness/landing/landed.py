"""What the target holds. All calls block, and take plain values.

People squash, revert, amend and rebase without the harness, so every answer is read from git. Ancestry alone
misleads: it takes a reverted merge for merged, and a squashed one for not merged. The journal's landings are
hints that say where to look.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.core.events import LandingPart
from harness.journal.landings import History
from harness.journal.task_state import TaskState
from harness.repo.copies import has_change, newest_copied
from harness.repo.history import copy_of
from harness.repo.repository import Repository
from harness.repo.traces import (
    amended_versions,
    standing_reverts,
)
from harness.repo.trees import changes, merge_commits


@dataclass(frozen=True)
class Work:
    """One version of a task's change: the difference from `base` to `commit`."""

    name: str
    base: str
    commit: str | None
    """None if it has no change that could land."""
    landings: Sequence[LandingPart] = ()
    """Those of any of its versions, on any branch, the oldest first."""
    undone: bool = False

    @classmethod
    def of(cls, task: TaskState) -> "Work":
        commit = task.change.commit if task.change.files and not task.lost else None
        landings = [landed.part for landed in task.delivery.landings]
        return cls(task.name, task.change.base, commit, landings, task.delivery.undone)

    def versions(self) -> list["Work"]:
        """Return this version, and then the earlier ones that have landed, the newest first."""
        earlier = (part for part in reversed(self.landings) if part.commit != self.commit)
        found = [self, *(Work(self.name, part.base, part.commit, self.landings) for part in earlier)]
        return [one for one in found if one.commit]


def holds(repo: Repository, tip: str, work: Work) -> bool:
    """Whether a commit has this version of a change, however it got there.

    Later commits may have changed it further. It no longer counts once all of it was reverted.
    """
    if work.commit in (None, tip):
        return True
    if not (arrival := _arrival(repo, tip, work)):
        return False
    before, after = arrival
    if after == tip:
        return True
    paths = changes(repo.git, before, after)
    if not paths or paths.keys() - changes(repo.git, after, tip).keys():
        return True
    if has_change(repo, tip, after, before):
        return _removed_by_a_task(repo, tip, after, next(iter(paths)))
    return not _was_reverted(repo, tip, before, after)


def _was_reverted(repo: Repository, tip: str, before: str, after: str) -> bool:
    """Whether `git revert` took back all of a change, which has not returned. Its lines may be edited."""
    if not (reverts := standing_reverts(repo, after, tip)):
        return False
    own = set(repo.git("rev-list", f"{before}..{after}", "--").split())
    last = next((revert for commit, revert in reverts.items() if commit in own), None)
    return bool(last and has_change(repo, last, after, before) and not has_change(repo, tip, before, after))


def holds_whole(repo: Repository, tip: str, work: Work) -> bool:
    """Whether a commit has all of a change, so that merging it would bring nothing."""
    if not (arrival := _arrival(repo, tip, work)) or missing_paths(repo, tip, *arrival):
        return False
    # After a revert, a conflict in its lines no longer says that they were made from the change.
    return not work.undone or has_change(repo, tip, *arrival)


def was_landed_by_hand(repo: Repository, tip: str, work: Work, task_id: str) -> bool:
    """Whether a person has put all of this version of a change on the target, where it still is.

    Another task that has landed the same lines does not count.
    """
    return _may_have_come_by_hand(repo, tip, work, task_id) and holds_whole(repo, tip, work)


def was_reverted_after_hand_landing(repo: Repository, tip: str, work: Work, task_id: str) -> bool:
    """Whether a person has put this version of a change on the target, and has taken all of it back."""
    if not _may_have_come_by_hand(repo, tip, work, task_id):
        return False
    return bool(_arrival(repo, tip, work)) and not holds(repo, tip, work)


def _may_have_come_by_hand(repo: Repository, tip: str, work: Work, task_id: str) -> bool:
    """Whether the harness never landed a change, and no other task explains the edits to its first file."""
    if not work.commit or tip == work.base or any(part.commit == work.commit for part in work.landings):
        return False
    if not (path := next(iter(changes(repo.git, work.base, work.commit)), None)):
        return False
    form = "--format=%H %(trailers:key=Harness-Task,valueonly,separator=%x20)"
    log = repo.git("--literal-pathspecs", "log", "--first-parent", form, f"{work.base}..{tip}", "--", path)
    by_hand = any(line.split()[1:] in ([], [task_id]) for line in log.splitlines())
    return by_hand and repo.contains(work.commit, work.base)


def was_taken_back(repo: Repository, tip: str, work: Work) -> bool:
    """Whether a person has reverted all of a change's last landing, or reset the target to before it."""
    part = work.landings[-1]
    if holds(repo, tip, work) or not (repo.resolve(part.commit) and repo.resolve(part.base)):
        return False
    if has_none_of(repo, tip, part):
        return True
    return repo.still_contains(tip, part.after) and _was_reverted(repo, tip, part.before, part.after)


def was_target_tip(repo: Repository, tip: str, commit: str) -> bool:
    """Return whether a commit has been the target's own tip, and so is nobody's own work."""
    if commit == tip or not repo.contains(tip, commit):
        return commit == tip
    line = repo.git("rev-list", "--first-parent", "--parents", f"{commit}..{tip}", "--")
    return line.rpartition("\n")[2].split()[1:2] == [commit]


def _arrival(repo: Repository, tip: str, work: Work) -> tuple[str, str] | None:
    """Return two commits that differ by the change, if the tip's history has ever had it."""
    for part in reversed(work.landings):
        if part.commit == work.commit and landed_as(repo, tip, part):
            return part.before, part.after
    if not (work.commit and repo.resolve(work.commit) and repo.resolve(work.base)):
        return None
    if repo.contains(tip, work.commit):
        return work.base, work.commit
    if repo.contains(work.commit, tip):
        return None
    copied = newest_copied(repo, tip, work.commit)
    if copied == work.commit:
        return work.base, work.commit
    # Its later commits may take back a part of what was copied.
    start = copied if copied and repo.contains(copied, work.base) else work.base
    return (work.base, work.commit) if has_change(repo, tip, start, work.commit) else None


def _removed_by_a_task(repo: Repository, tip: str, after: str, path: str) -> bool:
    """Whether a later landing changed a path last. A task that replaces another's work does not undo it."""
    form = "--format=%(trailers:key=Harness-Task,valueonly)"
    asked = ("log", "-1", "--first-parent", form, f"{after}..{tip}", "--", path)
    return bool(repo.git("--literal-pathspecs", *asked).strip())


def is_built_on(repo: Repository, tip: str, base: str, lower: Work) -> bool:
    """Whether a base has this very version of a change, and not one that it has replaced.

    An earlier attempt can look like a copy, so copies count only in a base that is part of the target.
    """
    if not lower.commit:
        return True
    forms = [lower.commit, *(part.after for part in lower.landings if part.commit == lower.commit)]
    if any(repo.still_contains(base, one) for one in forms):
        return True
    return repo.contains(tip, base) and holds(repo, base, lower)


@dataclass(frozen=True)
class Unmet:
    """A task that a change builds on, and that the target lacks in the version that it was built on."""

    name: str
    outdated: bool
    """The target has the task, in a version that the change was not built on."""


def unmet(repo: Repository, tip: str, work: Work, below: Sequence[Work]) -> list[Unmet]:
    """Return what a change builds on that the target does not have as the change knows it."""
    found = []
    for lower in below:
        if not (versions := lower.versions()):
            continue
        built_on = next((one for one in versions if is_built_on(repo, tip, work.base, one)), None)
        # A base that the target has been rebased away from has the task by its content alone.
        built_on = built_on or next((one for one in versions if _has_lines_of(repo, work.base, one)), None)
        # A base from after a revert has no version, and the change was built on the one that was reverted.
        built_on = built_on or next((one for one in versions if _once_had(repo, tip, work.base, one)), None)
        if not (built_on and holds(repo, tip, built_on)):
            found.append(Unmet(lower.name, outdated=holds(repo, tip, versions[0])))
    return found


def _has_lines_of(repo: Repository, commit: str, work: Work) -> bool:
    return holds(repo, commit, replace(work, landings=()))


def _once_had(repo: Repository, tip: str, commit: str, work: Work) -> bool:
    """Whether a commit is part of the target, and a change had arrived there before it."""
    return repo.contains(tip, commit) and bool(_arrival(repo, commit, work))


def missing_paths(repo: Repository, tip: str, base: str, work: str) -> list[str]:
    """Return the paths in which the tip lacks a change by content, whatever its history says.

    Lines that were changed again since do not count: what is there was made from the change.
    """
    merged = merge_commits(repo, tip, work, base)
    return [path for path in changes(repo.git, tip, merged.tree) if path not in merged.conflicts]


def lost_landings(repo: Repository, history: History, tip: str, name: str) -> list[str]:
    """Return the commits by which a task has landed, and which the tip's history no longer has."""
    landed = (past.part.after for past in history if past.part.task_name == name)
    return [commit for commit in landed if not repo.still_contains(tip, commit)]


def landed_as(repo: Repository, tip: str, part: LandingPart) -> str | None:
    """Return a landing's last commit if the tip has it, or else the copy that an amend or a rebase made."""
    if part.after == tip:
        return tip
    if not repo.resolve(part.after):
        return None
    if repo.contains(tip, part.after):
        return part.after
    last = repo.git("rev-list", "-1", "--no-merges", f"{part.before}..{part.after}", "--")
    if not last:
        return None
    if copy := copy_of(repo, last, tip):
        return copy
    amended = reversed(amended_versions(repo, last))
    versions = (one if repo.contains(tip, one) else copy_of(repo, one, tip) for one in amended)
    return next(filter(None, versions), None)


def has_none_of(repo: Repository, commit: str, part: LandingPart) -> bool:
    """Whether reverting a landing would leave a commit as it is."""
    before, after = (part.before, part.after) if repo.resolve(part.after) else (part.base, part.commit)
    return commit != after and merge_commits(repo, commit, before, base=after).tree == repo.tree(commit)
