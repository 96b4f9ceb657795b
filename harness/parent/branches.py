"""Resolving the names of branches, tasks, worktrees and pull requests to commits."""

import os
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from harness.core.errors import HarnessError
from harness.core.events import Reading, Selected
from harness.core.paths import read_text
from harness.core.tasks import State
from harness.core.wording import format_names
from harness.journal import tasks
from harness.journal.store import Journal
from harness.journal.task_parts import MadeFrom
from harness.journal.task_state import PULL_PREFIX, TaskState
from harness.landing.landed import Work, holds_whole
from harness.landing.own_change import is_rewrite_of
from harness.parent.worktree_source import Work as WorktreeWork
from harness.parent.worktree_source import (
    is_behind_its_branch,
    left_behind,
    moved_since_read,
    not_whole,
    switched_away,
    taken_back,
    work_of,
)
from harness.pull_requests.github import PullRequest, PullRequests
from harness.repo.diffs import marked_files
from harness.repo.fast_forward import checkout_of
from harness.repo.repository import Repository
from harness.repo.trees import changes, merge_commits
from harness.repo.worktrees import list_worktrees
from harness.worktrees import inventory
from harness.worktrees.personal import PersonalWorktree, read_checkout, unfinished_operation
from harness.worktrees.records import Records


@dataclass(frozen=True)
class ResolvedRef:
    """A commit, and the task that it is the work of."""

    id: str
    commit: str
    branch: str | None = None
    task: TaskState | None = None
    """None for work that the harness has not met before."""
    as_task: bool = False
    """It was named as a task and not as an external branch, so its earlier flags still hold."""
    edits: str | None = None
    """The tree in its worktree, where someone has changed that since the commit."""
    merging: Sequence[str] = ()
    """The further parents of the commit that is to be made of `edits`."""
    reading: Reading | None = None
    """The person's worktree that it was read from. Its edits are committed on a copy."""
    with_copy: bool = False
    problem: HarnessError | None = None
    """Why it can be looked at, but not merged."""
    selected: Selected = "named"
    pull: PullRequest | None = None
    base_tip: str | None = None
    """The tip of a pull request's base on the remote."""

    @property
    def intent(self) -> str | None:
        """What a pull request says that it is for."""
        if self.pull:
            return self.pull.intent
        return self.task.spec.prompt if self.task and self.task.is_pull_request else None

    @property
    def key(self) -> str:
        return self.task.name if self.task else self.id

    @property
    def own(self) -> TaskState | None:
        """The task, if the commit continues its work and is not just the external branch's own tip."""
        task = self.task
        return task if task and task.is_own(self.branch) else None


class RefResolver:
    """Looks up branches, globs, commits, tasks, worktrees and pull requests. It moves no branch. Blocking."""

    def __init__(
        self, repo: Repository, journal: Journal, *, uncommitted: bool = False, exclude: str | None = None
    ) -> None:
        """With `uncommitted` a worktree's files count as a commit. No glob matches `exclude`."""
        self.repo = repo
        self.journal = journal
        self.notes: list[str] = []
        """Notes for the user on how a name was interpreted."""
        self._uncommitted = uncommitted
        self.target = exclude

    def find(self, names: Sequence[str]) -> list[ResolvedRef]:
        """Resolve names and globs to work. What is both named and matched by a glob counts as named."""
        found: dict[str, ResolvedRef] = {}
        for ref in (ref for name in names for ref in self._matching(name)):
            if ref.selected == "named" or ref.key not in found:
                found[ref.key] = ref
        return list(found.values())

    def of_task(self, task: TaskState, seen_at: Path | None = None) -> ResolvedRef:
        """Return a task's work as it stands now, so that a commit added since its review is seen."""
        branch = task.external_branch
        continued = task.checkout.branch in task.made_branches and not task.copy_was_dropped
        if (
            branch
            and branch in self._branches
            and (not continued or self._branches[branch] != task.change.external_commit)
        ):
            ref = ResolvedRef(task.id, self._branches[branch], branch, task, as_task=True)
            return self._beside_copy(self._after_rewrite(ref))
        if worktree := PersonalWorktree.find(self.repo, task.person.worktree, seen_at):
            return self._of_person(task, worktree)
        if tip := moved_since_read(self.repo, task):  # Its folder is gone.
            ref = ResolvedRef(task.id, tip, task.person.branch, task, as_task=True)
            made = task.person.made
            if not made or made.landed_as:
                return ref
            now = Reading(head=tip, tree=self.repo.tree(tip), branch=ref.branch)
            return self._with_work(ref, now, work_of(self.repo, self.repo.root, now, made))
        return self._of_pool(task)

    def _beside_copy(self, ref: ResolvedRef) -> ResolvedRef:
        """Give an external branch a problem if it has moved on without what a writer did on its copy."""
        task = ref.task
        if not (task and task.open and task.inbox.delivered and task.checkout.branch in task.made_branches):
            return ref
        start, copy = task.change.external_commit, self._branches.get(task.checkout.branch)
        if not (start and copy) or copy == start or self.repo.contains(ref.commit, copy):
            return ref
        merged = merge_commits(self.repo, ref.commit, copy, base=start)
        if not merged.conflicts and merged.tree == self.repo.tree(ref.commit):
            return ref
        problem = HarnessError(
            f"{task.id} has new commits, but lacks what a writer changed on its copy after your message.",
            f"To keep both, run this on that branch, and try again: git merge {task.checkout.branch}\n"
            f'Or have the writer do it again on the new commits: harness send {task.typed_name} "..."\n'
            f"Or give up the copy, and try again: harness drop {task.typed_name}",
        )
        return replace(ref, problem=ref.problem or problem)

    def other_names(self, ref: ResolvedRef) -> list[str]:
        """Return the names that a branch had before it was renamed, and the other branches at its commit."""
        twins = [name for name, tip in self._branches.items() if name and tip == ref.commit]
        return [old for old, new in self._renamed.items() if new == ref.branch] + twins

    @cached_property
    def _renamed(self) -> dict[str, str]:
        return self.repo.renamed_branches()

    def has_new_work(self, task: TaskState) -> bool:
        """Whether a person's worktree has anything that was not there when its task landed."""
        worktree = PersonalWorktree.find(self.repo, task.person.worktree)
        if not worktree or worktree.read().same_work(task.person.reading):
            return False
        ref = self.of_task(task)
        if ref.edits or ref.problem or ref.commit == task.change.commit:
            return bool(ref.edits or ref.problem)
        start, tip = self._start_of(task, ref.commit), self._branches.get(task.policy.onto)
        if not changes(self.repo.git, start, ref.commit):
            return False
        return not (tip and holds_whole(self.repo, tip, Work(task.name, start, ref.commit)))

    def _start_of(self, task: TaskState, commit: str) -> str:
        return (
            self.repo.merge_base(self._branches.get(task.policy.onto) or task.change.base, commit)
            or task.change.base
        )

    def _of_person(self, task: TaskState, worktree: PersonalWorktree) -> ResolvedRef:
        """Return what a person's worktree holds, together with what was done on the task's copy."""
        now, made = worktree.read(), self._made_for_target(task)
        problem = unfinished_operation(worktree.files.git, worktree.git_dir.path)
        problem = problem or switched_away(self.repo, task, worktree.path, now)
        copy = self._of_pool(task) if task.checkout.on_own_branch and task.person.reading else None
        added = self._added_on_copy(task, copy) if copy else None
        if copy and now.same_work(task.person.reading):
            ref = replace(copy, with_copy=bool(added))
        else:
            ref = ResolvedRef(task.id, now.head, task.person.branch, task, as_task=True)
            if added and task.person.reading:
                made, ref = MadeFrom(added, task.person.reading), replace(ref, with_copy=True)
            ref = self._with_work(ref, now, work_of(self.repo, worktree.path, now, made))
        if not (problem or ref.problem or self._uncommitted):
            problem = left_behind(self.repo, worktree, self._start_of(task, now.head), now.tree)
        return replace(ref, problem=problem or ref.problem)

    def _made_for_target(self, task: TaskState) -> MadeFrom | None:
        """Return the last commit made from a person's worktree, unless it landed on another branch."""
        made = task.person.made
        if made and made.landed_as and self.target not in (None, made.onto, made.reading.branch):
            return None
        return made

    def _added_on_copy(self, task: TaskState, copy: ResolvedRef) -> str | None:
        """Return a commit with the copy's files, if it has work that the harness has not committed."""
        uncommitted = task.attempts.current.edited and not task.attempts.current.commit
        if uncommitted and task.source and not task.source.with_copy:
            return None  # It has only what was read.
        if not copy.edits:
            return copy.commit if copy.commit != task.change.commit else None
        updated = [] if self.repo.contains(copy.commit, task.change.base) else [task.change.base]
        return self.with_files(copy.commit, copy.edits, updated)

    def _with_work(self, ref: ResolvedRef, now: Reading, work: WorktreeWork) -> ResolvedRef:
        if self._uncommitted:
            return replace(ref, commit=self.with_files(work.commit, work.tree, work.merging))
        if paths := taken_back(self.repo, ref.task, work):
            self.notes.append(f"{ref.id} reverts its change to {format_names(paths)}, which has landed.")
        edits = work.tree if work.merging or work.tree != self.repo.tree(work.commit) else None
        return replace(
            ref, commit=work.commit, edits=edits, merging=work.merging, reading=now, problem=work.problem
        )

    def _of_pool(self, task: TaskState) -> ResolvedRef:
        """Return a task's branch, and what its worktree from the pool has beyond that."""
        commit = self._branches.get(task.checkout.branch or "") or (
            task.change.commit and self.repo.resolve(task.change.commit)
        )
        if not commit:
            raise HarnessError(
                f"Task {task.id!r} has no commit.", f"See why with: harness status {task.progress.run}"
            )
        tree = (
            inventory.snapshot(self.repo, task.checkout.worktree)
            if task.checkout.worktree and task.checkout.on_own_branch
            else None
        )
        if tree and is_behind_its_branch(self.repo, task, commit, tree):
            tree = self.repo.tree(commit)
        # `clean` may have removed its worktree.
        if not tree and task.checkout.branch and task.checkout.on_own_branch and task.open:
            tree = inventory.saved_tree(self.repo, task.checkout.branch, commit)
        if tree and self._uncommitted:
            return ResolvedRef(
                task.id, self.with_files(commit, tree), task.checkout.branch, task, as_task=True
            )
        edits = None if tree in (self.repo.tree(commit), task.checkout.placed_tree) else tree
        problem = not_whole(self.repo, task, tree or commit)
        return ResolvedRef(
            task.id, commit, task.checkout.branch, task, as_task=True, edits=edits, problem=problem
        )

    def below(self, ref: ResolvedRef) -> list[TaskState]:
        """Return what the work builds on that has not landed or was undone. The lowest is first."""
        found = {ref.key: ref.own} if ref.own else {}
        pending = list(found.values())
        for task in pending:
            for name in task.builds_on:
                if name not in found and (other := tasks.observe_task(self.journal, name)).unlanded:
                    found[name] = other
                    pending.append(other)
        return pending[:0:-1]

    def with_files(self, commit: str, tree: str, merging: Sequence[str] = ()) -> str:
        """Return a commit that has this tree, on top of the given ones."""
        same = tree == self.repo.tree(commit) and not merging
        return commit if same else self.repo.scratch_commit(tree, [commit, *merging], "Uncommitted changes")

    @cached_property
    def _branches(self) -> dict[str | None, str]:
        return dict(self.repo.local_and_remote_branches().items())

    def _matching(self, name: str) -> list[ResolvedRef]:
        if not set(name) & set("*?[") or Path(name).is_dir():
            return [self._named(name)]
        remotes = self.repo.git("remote").split()
        target = {self.target, *(f"{remote}/{self.target}" for remote in remotes)}
        matched = sorted(
            one for one in self._branches if one and fnmatchcase(one, name) and one not in target
        )
        if not matched:
            raise HarnessError(f"No branch matches {name!r}.", "See the branches with: git branch --all")
        return [replace(self._of_branch(branch), selected="glob") for branch in matched]

    def _named(self, given: str) -> ResolvedRef:
        if given.startswith(PULL_PREFIX):
            return self._of_pull_request(given)
        name = tasks.name_of(self.journal, given)
        task = tasks.observe_task(self.journal, name) if name else None
        if given in self._branches:
            if task and task.id == given and task.checkout.branch and task.open and not task.external:
                raise HarnessError(
                    f"{given!r} is both a branch and a task.",
                    f"Say heads/{given} for the branch, or {task.name} for the task.",
                )
            return self._of_branch(given)
        # `HEAD` or `main~2` may mean another commit than in the run that first met that name.
        if task and (task.checkout.branch or not task.external or given in (task.name, task.shown_name)):
            if note := tasks.ambiguous_id_note(self.journal, given, task.shown_name):
                self.notes.append(note)
            return self.of_task(task)
        if "\0" not in given and (commit := self.repo.resolve(given)):
            return ResolvedRef(given, commit, task=task if task and task.change.commit == commit else None)
        if folder := self._folder(given):
            return self._of_worktree(folder)
        if given.startswith(("./", "../", "/")):
            raise HarnessError(f"There is no folder {given}.", "See the worktrees with: git worktree list")
        raise tasks.unknown_task(
            self.journal, given, "branch, commit or task named", filter(None, self._branches)
        )

    def _of_branch(self, branch: str) -> ResolvedRef:
        if name := tasks.task_of_branch(self.journal, branch):
            return self.of_task(tasks.observe_task(self.journal, name))
        task = tasks.external_task(self.journal, branch)
        # The work may have continued on a copy.
        if task and (
            task.person.branch
            or (task.checkout.on_own_branch and (task.inbox.delivered or self._is_resolved_on_copy(task)))
        ):
            return self.of_task(task)
        return self._after_rewrite(ResolvedRef(branch, self._branches[branch], branch, task))

    def _after_rewrite(self, ref: ResolvedRef) -> ResolvedRef:
        """Return a branch that lacks the commit that it landed as, as that commit and the edits since.

        Either the branch was amended or reset, or a copy of it landed, such as one that resolves a conflict.
        Git's merge of the branch itself would miss what it took back, or meet that conflict again.
        """
        repo, task, tip = self.repo, ref.task, self._branches.get(self.target)
        made = self._made_for_target(task) if task and not self._uncommitted else None
        if not (task and tip and made and made.landed_as and made.reading.branch == ref.branch):
            return ref
        was, landings = made.reading.head, Work.of(task).landings
        if not (landings and repo.resolve(was) and repo.resolve(made.commit)):
            return ref
        if any(repo.still_contains(ref.commit, one) for one in (made.commit, made.landed_as)):
            return ref
        if repo.tree(made.commit) == repo.tree(was):
            continues = is_rewrite_of(repo, tip, ref.commit, was, landings)
        else:
            # Where uncommitted edits landed too, lacking them is no sign of taking them back.
            continues = (
                made.reading.tree in (was, repo.tree(was))
                and repo.contains(ref.commit, was)
                and repo.still_contains(tip, made.landed_as)
                and not repo.contains(tip, was)
            )
        if not continues:
            return ref
        now = Reading(head=ref.commit, tree=repo.tree(ref.commit), branch=ref.branch)
        work = work_of(repo, repo.root, now, made)
        return ref if work.problem else self._with_work(ref, now, work)

    def _is_resolved_on_copy(self, task: TaskState) -> bool:
        """Whether the copy of an external branch has a resolution of its conflict with this target."""
        commit = task.change.commit
        if self._uncommitted or not task.resolution.conflict or self.target != task.policy.onto:
            return False
        if not (commit and self.repo.resolve(commit)):
            return False
        if task.state == State.READY and self._conflict_is_gone(task):
            return False
        if task.state != State.CONFLICT:
            return task.state in (State.READY, State.MERGED) and commit != task.change.external_commit
        copy = self._of_pool(task)
        if copy.problem or not (copy.edits or copy.commit != commit):
            return bool(copy.problem)
        return not marked_files(self.repo.git, task.change.base, copy.edits or self.repo.tree(copy.commit))

    def _conflict_is_gone(self, task: TaskState) -> bool:
        """Whether the target has lost what an external branch conflicted with, as after an `undo`."""
        repo, met, commit = self.repo, task.resolution.conflict, task.change.external_commit
        tip = self._branches.get(self.target)
        if not (met and commit and tip and repo.resolve(met.trees[0])) or repo.contains(tip, commit):
            return False
        if not (base := repo.merge_base(met.trees[0], commit)):
            return False
        then, now = (merge_commits(repo, target, commit, base).conflicts for target in (met.trees[0], tip))
        return bool(then and not now)

    def _of_pull_request(self, given: str) -> ResolvedRef:
        if not (number := re.fullmatch("#?([0-9]{1,10})", given.removeprefix(PULL_PREFIX))):
            raise HarnessError(f"{given!r} names no pull request.", "Give its number, such as: pr:12")
        found = PullRequests.here(self.repo).fetch(int(number[1]))
        name = f"{PULL_PREFIX}{found.pull.number}"
        if not found.pull.is_open:
            self.notes.append(f"{name} is {'merged' if found.pull.merged_at else 'closed'}.")
        task = tasks.external_task(self.journal, name)
        ref = ResolvedRef(name, found.commit, task=task)
        if (
            task
            and task.checkout.branch in task.made_branches
            and task.change.external_commit == found.commit
            and not task.copy_was_dropped
        ):
            # The person went on with a copy.
            ref = self.of_task(task)
        else:
            ref = self._beside_copy(ref)
        return replace(ref, pull=found.pull, base_tip=found.base_tip)

    def _folder(self, name: str) -> Path | None:
        """Find a folder by its path from the current one or, outside the repository, from its root."""
        start = Path.cwd() if _is_checkout_of(self.repo, Path.cwd()) else self.repo.root
        return start / name if "\0" not in name and (start / name).is_dir() else None

    def _of_worktree(self, folder: Path) -> ResolvedRef:
        there = Repository.find(folder)
        head = there.common == self.repo.common and there.root != there.common and there.resolve("HEAD")
        if not head:
            raise HarnessError(
                f"{folder} is not a worktree of this repository.", "See them with: git worktree list"
            )
        git_dir = Path(there.git("rev-parse", "--absolute-git-dir"))
        if task := tasks.task_of_worktree(self.journal, git_dir.name):
            return self.of_task(task, seen_at=there.root)
        branch = there.current_branch()
        if branch and (name := tasks.task_of_branch(self.journal, branch)):
            return self.of_task(tasks.observe_task(self.journal, name))
        task = tasks.external_task(self.journal, branch) if branch else None
        now, made = read_checkout(there.git, git_dir), self._made_for_target(task) if task else None
        work = work_of(self.repo, there.root, now, None if self._uncommitted else made)
        ref = self._with_work(ResolvedRef(branch or there.root.name, head, branch, task), now, work)
        problem = unfinished_operation(there.git, git_dir) or ref.problem
        tip = self._branches.get(self.target or "")
        if tip and git_dir != self.repo.common and not (problem or self._uncommitted):
            worktree = PersonalWorktree.made_by_git(self.repo, there.root, git_dir)
            problem = left_behind(self.repo, worktree, self.repo.merge_base(tip, head) or tip, now.tree)
        return replace(ref, problem=problem)


def _is_checkout_of(repo: Repository, folder: Path) -> bool:
    return any(folder.is_relative_to(one.path) for one in list_worktrees(repo))


def home_checkout(repo: Repository) -> Repository | None:
    """Return the checkout whose settings count, for a person who works in a worktree that they opened."""
    known_as = os.path.basename(read_text(repo.root / ".git"))  # It keeps that name when it is moved.
    if known_as not in Records(repo).names() or "HARNESS_DEPTH" in os.environ:
        return None
    with closing(Journal.existing(repo.state)) as journal:
        name = tasks.task_of_branch(journal, repo.current_branch() or "")
        task = tasks.task_of_worktree(journal, known_as) or (tasks.read_task(journal, name) if name else None)
        onto = task.policy.onto if task else None
    return Repository.find(folder) if onto and (folder := checkout_of(repo, onto)) else None
