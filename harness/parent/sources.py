"""From the names that a user gives, to the work that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from harness.core.errors import HarnessError, nearest
from harness.core.tasks import State
from harness.journal.run_state import RunState
from harness.journal.runs import find_task, lineage, observe_run, run_ids, task_ids, task_of_branch
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.repo.repository import Repository
from harness.repo.snapshot import snapshot_tree
from harness.workspace import inventory


@dataclass(frozen=True)
class Work:
    """A commit, and what is known of where it came from."""

    name: str
    commit: str
    branch: str | None = None
    earlier: tuple[RunState, TaskState] | None = None
    checks: Sequence[str] = ()
    """The `--check` of its run, where that cannot hold for all the work that lands with it."""


def behind_reviews(journal: Journal, run: RunState, task: TaskState) -> tuple[RunState, TaskState]:
    """The task that a review looked at. The review's own copy has none of its checks, stack or writer."""
    while run.options.command == "review" and task.source and task.source.run:
        run = observe_run(journal, task.source.run)
        task = run.tasks[task.id]
    return run, task


@dataclass
class Sources:
    repo: Repository
    journal: Journal
    uncommitted: bool = False
    """Whether a worktree may be named, and stands for its files as they are."""
    exclude: str | None = None
    """A branch that no glob matches, here or on a remote."""
    _tasks: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self._tasks = task_ids(self.journal)

    def find(self, names: Sequence[str]) -> list[Work]:
        found = (work for name in names for work in self._matching(name))
        return list({work.name: work for work in found}.values())

    def ready(self) -> list[Work]:
        """The latest run's `ready` tasks. When it merged some of an earlier run's, the rest of those."""
        runs = (observe_run(self.journal, run) for run in run_ids(self.journal))
        run = next((run for run in runs if run.options.command != "ask"), None)
        while run and not any(task.state == State.READY for task in run.tasks.values()):
            origins = (task.source.run for task in run.tasks.values() if task.source and task.source.run)
            origin = next(origins, None) if run.options.command == "merge" else None
            run = observe_run(self.journal, origin) if origin else None
        tasks = run.tasks.values() if run else ()
        return [self.of_task(run, task) for task in tasks if run and task.state == State.READY]

    def of_task(self, run: RunState, task: TaskState) -> Work:
        """Its branch as it stands now, so that a commit added since the review is seen."""
        run, task = behind_reviews(self.journal, run, task)
        commit = self._branches.get(task.branch or "") or (task.commit and self.repo.resolve(task.commit))
        if not commit:
            raise HarnessError(f"Task {task.id!r} has no commit.", f"See why with: harness status {run.id}")
        if self.uncommitted and task.worktree and (tree := inventory.snapshot(self.repo, task.worktree)):
            commit = self._with_files(commit, tree)
        return Work(task.id, commit, task.branch, None if run.options.command == "review" else (run, task))

    @cached_property
    def _branches(self) -> dict[str, str]:
        """By short name. A local branch hides a remote one of the same name."""
        refs = sorted(
            self.repo.refs("refs/heads", "refs/remotes").items(), key=lambda ref: "heads" in ref[0][:10]
        )
        return {name.split("/", 2)[2]: commit for name, commit in refs}

    def _matching(self, name: str) -> list[Work]:
        if not set(name) & set("*?[") or (self.uncommitted and Path(name).is_dir()):
            return [self._named(name)]
        remotes = self.repo.git("remote").split()
        target = {self.exclude, *(f"{remote}/{self.exclude}" for remote in remotes)}
        matched = sorted(one for one in self._branches if fnmatchcase(one, name) and one not in target)
        if not matched:
            raise HarnessError(f"No branch matches {name!r}.", "See the branches with: git branch --all")
        return [self._of_branch(branch) for branch in matched]

    def _named(self, name: str) -> Work:
        earlier = find_task(self.journal, name) if name in self._tasks else None
        if name in self._branches:
            task = earlier[1] if earlier else None
            if task and task.state != State.MERGED and task.branch and name not in self._copied_from(task):
                raise HarnessError(
                    f"{name!r} is both a branch and a task.",
                    f"Say heads/{name} for the branch, or {task.branch} for the task.",
                )
            return self._of_branch(name)
        # `HEAD` or `main~2` may stand for another commit than in the run that first met that name.
        if earlier and (earlier[1].branch or not earlier[1].source):
            return self.of_task(*earlier)
        if "\0" not in name and (commit := self.repo.resolve(name)):
            return Work(name, commit)
        if self.uncommitted and (folder := self._folder(name)):
            return self._of_worktree(folder)
        hint = nearest(name, [*self._branches, *self._tasks])
        raise HarnessError(f"There is no branch, commit or task named {name!r}.", hint)

    def _copied_from(self, task: TaskState) -> list[str | None]:
        """The branches that a task has been a copy of."""
        return [one.source.branch for one in lineage(self.journal, task) if one.source]

    def _of_branch(self, branch: str) -> Work:
        if earlier := task_of_branch(self.journal, branch):
            return self.of_task(*earlier)
        return Work(branch, self._branches[branch], branch)

    def _folder(self, name: str) -> Path | None:
        """A path is from the current folder when that is in the repository, else from its root."""
        start = Path.cwd() if Path.cwd().is_relative_to(self.repo.root) else self.repo.root
        return start / name if "\0" not in name and (start / name).is_dir() else None

    def _of_worktree(self, folder: Path) -> Work:
        there = Repository.find(folder)
        if (
            there.common != self.repo.common
            or there.root == there.common
            or not (head := there.resolve("HEAD"))
        ):
            raise HarnessError(
                f"{folder} is not a worktree of this repository.", "See them with: git worktree list"
            )
        branch = there.current_branch()
        if branch and (earlier := task_of_branch(self.journal, branch)):
            return self.of_task(*earlier)
        return Work(branch or there.root.name, self._with_files(head, snapshot_tree(there.git)), branch)

    def _with_files(self, commit: str, tree: str) -> str:
        same = tree == self.repo.tree(commit)
        return commit if same else self.repo.scratch_commit(tree, [commit], "Uncommitted changes")
