"""Turning a person's worktree into work to merge, review or send to a writer. All calls block.

The worktree is only read. Its uncommitted edits are committed on a copy, where hooks, a writer or a conflict
may add to them. So the worktree never gets the commit that was made of it, and a later reading means:
that commit, and all that the person has changed or taken back since.
"""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.errors import HarnessError
from harness.core.events import Reading
from harness.core.paths import read_text
from harness.core.wording import format_names
from harness.journal.task_parts import MadeFrom
from harness.journal.task_state import TaskState
from harness.landing import landed
from harness.repo.repository import Repository
from harness.repo.trees import changes, merge_commits, tracked
from harness.repo.worktrees import GitDir, list_worktrees, operation_in
from harness.worktrees.ignored import hidden_source
from harness.worktrees.personal import PersonalWorktree, unfinished_operation
from harness.worktrees.records import WORKTREE_NAME
from harness.worktrees.setup_files import read_includes


class HoldsPrivateFile(HarnessError):
    """A task's commits hold a file of the user's own, so not even a reviewer may read them."""


@dataclass(frozen=True)
class Work:
    """A commit, and what is still to be committed on top of it."""

    commit: str
    tree: str
    merging: list[str] = field(default_factory=list)
    """The further parents of the commit that is to be made."""
    problem: HarnessError | None = None
    """Why it cannot be merged as it is."""


def work_of(repo: Repository, folder: Path, now: Reading, made: MadeFrom | None) -> Work:
    """Return the work in a worktree's `Reading`, on top of the commit made from an earlier one."""
    plain = Work(now.head, now.tree, now.merging)
    if not made or not repo.resolve(made.commit) or _history_is_enough(repo, now, made):
        return plain
    then = made.reading
    if repo.git.maybe("rev-parse", "-q", "--verify", f"{then.tree}^{{tree}}"):
        merged = merge_commits(repo, made.commit, now.tree, repo.scratch_commit(f"{then.tree}^{{tree}}", []))
        if not merged.conflicts:
            others = [one for one in (now.head, *now.merging) if not repo.contains(made.commit, one)]
            if made.landed_as and merged.tree == repo.tree(made.commit):
                others = []  # They have only committed what has landed.
            return Work(made.commit, merged.tree, others)
        all_committed = repo.still_contains(now.head, then.head) and repo.tree(then.head) == then.tree
        if made.landed_as and all_committed:  # The queue finds the same conflict, and can hand it on.
            return plain
        cause = f"conflicts in {format_names(merged.conflicts)} with what was added to its work on a copy"
    else:
        cause = "cannot be compared with its last merge, which git has pruned"
    problem = HarnessError(
        f"What has changed in {folder} {cause}.",
        f"Commit your edits there, and run: git merge {made.commit[:12]}\nThen repeat this command.",
    )
    return Work(now.head, now.tree, now.merging, problem)


def _history_is_enough(repo: Repository, now: Reading, made: MadeFrom) -> bool:
    """Return whether `made` can be ignored: the worktree's history has it, or has moved to other work."""
    earlier = [one for one in (made.commit, made.landed_as) if one and repo.resolve(one)]
    if any(repo.contains(head, one) for head in (now.head, *now.merging) for one in earlier):
        return True
    then = made.reading
    if not made.landed_as or now.branch == then.branch:
        return False
    if not repo.still_contains(now.head, then.head):
        return True
    if not (now.branch and then.branch in repo.branches()):  # It is detached, or its branch was renamed.
        return False
    # A new branch is other work, unless the edits that landed came along to it.
    edited = changes(repo.git, then.head, made.commit)
    return edited.keys().isdisjoint(changes(repo.git, then.head, now.tree))


def moved_since_read(repo: Repository, task: TaskState) -> str | None:
    """Return the tip of a person's branch, if they have moved it since their worktree was last read."""
    branch, reading = task.person.branch, task.person.reading
    if not (branch and reading and reading.branch == branch):
        return None
    tip = repo.find_branch(branch)
    return None if tip == reading.head else tip


def taken_back(repo: Repository, task: TaskState | None, work: Work) -> list[str]:
    """Return the paths that the work puts back as they were before the task's last landing."""
    if not (
        task and (part := task.delivery.landed) and work.commit == part.commit and repo.resolve(part.base)
    ):
        return []
    landed = changes(repo.git, part.base, part.commit)
    since = changes(repo.git, work.commit, work.tree)
    return [path for path, change in since.items() if path in landed and change.new == landed[path].old]


def switched_away(repo: Repository, task: TaskState, folder: Path, now: Reading) -> HarnessError | None:
    """Return the error for a worktree that has left its task's commits behind, or is on other work."""
    branch, made = task.person.branch, task.person.made
    if not branch or now.branch == branch or not (tip := repo.find_branch(branch)):
        return None
    target = repo.find_branch(task.policy.onto or "") or task.change.base
    known = [tip, target, *([made.reading.head] if made else [])]
    if task.policy.onto:
        known.append(
            f"refs/remotes/{repo.config.get(f'branch.{task.policy.onto}.remote')}/{task.policy.onto}"
        )
    if _lacks_commits(repo, task, now.head, tip, target):
        cause = f"lacks its commits on {branch}"
    elif _switched_to_other_work(folder, now.head, known):
        cause = "has commits that were not made in its worktree"
    else:
        return None
    git = shlex.join(["git", "-C", str(folder)])
    return HarnessError(
        f"Task {task.id!r} is now on {now.branch or now.head[:12]}, which {cause}.",
        f"To go back to the task's branch, run: {git} switch {shlex.quote(branch)}\n"
        f"If the worktree's work replaces that, run: {git} branch -D {shlex.quote(branch)}",
    )


def _lacks_commits(repo: Repository, task: TaskState, head: str, tip: str, target: str) -> bool:
    """Return whether the task's branch, at `tip`, has work that is neither in `head` nor landed."""
    made = task.person.made
    if repo.contains(head, tip) or (made and made.landed_as and repo.contains(made.reading.head, tip)):
        return False
    work = landed.Work(task.name, repo.merge_base(target, tip) or task.change.base, tip)
    return not (
        repo.contains(target, tip) or any(landed.holds_whole(repo, one, work) for one in (head, target))
    )


def _switched_to_other_work(folder: Path, head: str, known: list[str]) -> bool:
    """Return whether a switch brought commits into a worktree's history that none of `known` has.

    Without a reflog, any commit beyond those counts.
    """
    git = Repository.find(folder).git
    if not (new := set(git("rev-list", "--ignore-missing", head, "--not", *known, "--").split())):
        return False
    switched_to, made_here = set[str](), set[str]()
    for entry in git("log", "-g", "--no-show-signature", "--format=%H %gs", "HEAD", "--").splitlines():
        commit, _, action = entry.partition(" ")
        if action.startswith("checkout:"):
            switched_to.add(commit)
        elif not action.startswith("reset: moving to HEAD"):  # `git stash` writes that.
            made_here.add(commit)
    return not (switched_to or made_here) or bool(new & switched_to - made_here)


def is_behind_its_branch(repo: Repository, task: TaskState, tip: str, tree: str) -> bool:
    """Return whether a task's branch was moved from another checkout, and its worktree has the old files."""
    known = task.change.commit
    if not known or tip in (known, task.change.base):  # An update puts the branch on the new base.
        return False
    return bool(repo.resolve(known)) and tree == repo.tree(known)


def not_whole(repo: Repository, task: TaskState, tree: str) -> HarnessError | None:
    """Return the error for a task whose worktree from the pool gives only part of its work."""
    git_dir = (
        GitDir(repo, Path(task.checkout.worktree))
        if task.checkout.worktree and os.path.isdir(task.checkout.worktree)
        else None
    )
    if git_dir and operation_in(git_dir.git, git_dir.path) not in (None, "a merge"):
        return unfinished_operation(git_dir.git, git_dir.path)
    if not git_dir and (forced := _forced_includes(repo, task, tree)):
        return HoldsPrivateFile(
            f"The writer of {task.id!r} committed your {format_names(forced)} before it was interrupted.",
            f"To finish the task without that, run: harness resume {task.progress.run}",
        )
    ignored = task.attempts.current.failure.ignored if task.attempts.current.failure else []
    lacking = [path for path in ignored if path not in tracked(repo.git, tree)]
    if task.checkout.worktree:  # One that was deleted there is not wanted.
        lacking = [path for path in lacking if Path(task.checkout.worktree, path).exists()]
    if not lacking:
        return None
    return HarnessError(
        f"Task {task.id!r} lacks its new file {format_names(lacking)}, which git ignores.",
        f'Tell its writer what to do: harness send {shlex.quote(task.typed_name)} "..."\n'
        "Or `git add -f` or delete the file in its worktree.",
    )


def _forced_includes(repo: Repository, task: TaskState, tree: str) -> list[str]:
    """Return the included files that a writer has committed, and that no commit step has taken out yet."""
    if task.attempts.current.commit or task.attempts.current.failure or not task.open:
        return []
    includes = read_includes(repo)
    added = changes(repo.git, task.change.commit or task.change.base, tree) if includes else {}
    return [path for path, change in added.items() if path in includes and not change.old]


def left_by_branches(
    repo: Repository, works: dict[str, tuple[str, str | None]], tip: str
) -> HarnessError | None:
    """Return the error for a branch that needs an ignored file of the worktree where it is checked out.

    `works` has each branch's commit, and the tree of the edits that land with it, if any.
    """
    heads = map(read_text, (repo.common / "HEAD", *repo.common.glob("worktrees/*/HEAD")))
    # With reftable, HEAD names `.invalid`, and only git can tell.
    if {head.removeprefix("ref: refs/heads/") for head in heads}.isdisjoint([*works, ".invalid"]):
        return None
    for listed in list_worktrees(repo):
        if not (work := works.get(listed.branch or "")) or not (listed.path / ".git").exists():
            continue
        git_dir = listed.path / (read_text(listed.path / ".git").removeprefix("gitdir: ") or ".git")
        if not WORKTREE_NAME.fullmatch(git_dir.name):
            worktree = PersonalWorktree.made_by_git(repo, listed.path, git_dir)
            commit, edits = work
            base = repo.merge_base(tip, commit) or tip
            if problem := left_behind(repo, worktree, base, edits or repo.tree(commit), committed=not edits):
                return problem
    return None


def left_behind(
    repo: Repository, worktree: PersonalWorktree, base: str, tree: str, *, committed: bool = False
) -> HarnessError | None:
    """Return the error for a change that has a part in another repository, or in a file that git ignores.

    `committed` means that only the worktree's commits land.
    """
    if edited := worktree.edited_in_submodules():
        return HarnessError(
            f"The edits to {format_names(edited)} are in a submodule, so they would not land with the rest.",
            "Commit and push them in the submodule, or stash them there. Then repeat this command.",
        )
    if not committed and (nested := worktree.nested_repositories()):
        return HarnessError(
            f"{format_names(nested)} in {worktree.path} is a git repository of its own, "
            "so its files would not land with the rest.",
            "To land them, move the `.git` folder out of it. To leave them out, add it to .gitignore, or "
            "move it out of the worktree. Then repeat this command.",
        )
    hidden = hidden_source(worktree.files, base, tree, named_only=True)
    # One that the main checkout has too is a local file by design, such as a developer's own settings.
    checkout = repo.common.parent if repo.root == worktree.path else repo.root
    if checkout != worktree.path:
        hidden = [path for path in hidden if not (checkout / path).exists()]
    if not hidden:
        return None
    git = ["git", "-C", str(worktree.path)]
    command = shlex.join([*git, "add", "-f", "--", *hidden])
    if committed:
        command += " && " + shlex.join([*git, "commit", "-m", "Add ignored files", "--", *hidden])
    return HarnessError(
        f"The change names {format_names(hidden)}, which git ignores, so that would not land with it.",
        f"To land it too, run: {command}\nIf it must stay out, move it out of the worktree for the merge.",
    )
