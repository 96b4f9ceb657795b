"""Where a branch's own change starts: after all of it that has been on the target, in any form.

`landed.py` says what the target holds. All calls block, and take plain values.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from harness.core.errors import HarnessError
from harness.core.events import LandingPart
from harness.journal.landings import History, PastLanding
from harness.landing.landed import (
    Work,
    has_none_of,
    holds_whole,
    landed_as,
    missing_paths,
    was_target_tip,
)
from harness.repo.copies import has_change, newest_copied
from harness.repo.repository import Repository
from harness.repo.traces import (
    ByHand,
    HandMerge,
    amended_versions,
    made_on,
    tips_before_rewrites,
)
from harness.repo.trees import merge_commits

MOST_REWRITES = 5
"""How many earlier versions of a branch are looked for on the target."""


@dataclass(frozen=True)
class Branch:
    """Commits that are to be reviewed or merged."""

    id: str
    commit: str
    started_at: str | None = None
    """The base that the journal has for them, if they continue a task."""
    edited: bool = False
    """Uncommitted changes come on top of them."""
    ahead: Mapping[str, str] = field(default_factory=dict)
    """The other work of the same call that lands first without keeping its commits: its key by its tip."""

    def owns(self, part: LandingPart) -> bool:
        return (part.commit == self.commit and not self.edited) or part.task == self.id


@dataclass(frozen=True)
class Base:
    """Where a branch's own change starts."""

    commit: str
    pinned: bool = False
    """Git would find another merge base."""
    on: str | None = None
    """The key of the other work whose tip it is."""
    lost: bool = False
    """The change has been on the target, and is no longer all there."""
    left_out: bool = False
    """The commits up to here have been on the target and were taken back. They do not land again."""


def base_of(repo: Repository, history: History, tip: str, branch: Branch, by_hand: ByHand) -> Base:
    """Find where a branch's own change starts: after all that has been on the target, in any form.

    `by_hand` is what a person did to the target. Only the reflog tells of a fast-forward, of a merge that
    was reset away, and of commits that were rewritten.
    """
    own, others = _as_landings(repo, branch, () if branch.started_at else by_hand.merges)
    if part := _lost_landing(repo, [*history, *own], tip, branch):
        return Base(part.base, pinned=True, lost=True)
    shared = repo.merge_base(tip, branch.commit)
    if shared is None:
        shallow = (repo.common / "shallow").exists()
        hint = "Fetch more of it: git fetch --unshallow" if shallow else "Name a branch of the same project."
        raise HarnessError(f"{branch.id} has no history in common with the target.", hint)
    start = branch.started_at
    if start and not repo.still_contains(branch.commit, start):
        start = None
    taken_back = None if branch.started_at else _after_reverted_merge(repo, history, tip, branch, shared)
    if taken_back and taken_back.lost:
        return taken_back
    if shared == branch.commit:
        landed = any(past.part.commit == shared for past in history)
        if start and not landed and missing_paths(repo, tip, start, shared):
            return Base(start, pinned=True, lost=True)  # Its commits were merged without their change.
        return Base(shared)
    stacked = start if start and not repo.contains(shared, start) else None
    replaced = _after_replaced(repo, [*history, *own], tip, branch, shared, by_hand)
    stacked = replaced.commit if replaced else stacked
    base = _after_landings(repo, [*history, *others], tip, branch, shared, stacked)
    base = base or replaced or taken_back or Base(stacked or shared)
    if shared == tip or base.commit == branch.commit or base.lost:
        return base
    # Beside its own last landing is the rewrite of that, which looks like a copy.
    is_own_landing = any(past.part.commit == shared and branch.owns(past.part) for past in history)
    after = None if base.commit == shared and not is_own_landing else base.commit
    return _after_copies(repo, tip, branch, base, after) or base


def _after_replaced(
    repo: Repository, history: History, tip: str, branch: Branch, shared: str, by_hand: ByHand
) -> Base | None:
    """Return the branch's newest commit that it has from the target, which was rewritten to lack it."""
    if branch.started_at or not by_hand.replaced:
        return None
    commits = repo.git("rev-list", "--topo-order", f"{shared}..{branch.commit}", "--").split()
    found = next((commit for commit in commits if commit in by_hand.replaced), None)
    if not found or found == branch.commit or found in made_on(repo, branch.id):
        return None
    if any(branch.owns(past.part) and repo.still_contains(found, past.part.commit) for past in history):
        return None
    return Base(found, pinned=True, left_out=bool(missing_paths(repo, tip, shared, found)))


def _as_landings(repo: Repository, branch: Branch, merges: Sequence[HandMerge]) -> tuple[History, History]:
    """Return as landings a person's fast-forwards to this branch, and their merges of other work."""
    own: History = []
    others: History = []
    made = made_on(repo, branch.id) if merges else set()
    for name, commit, before, after in merges:
        is_own = commit in made or f"/{name}".endswith(f"/{branch.id}") or branch.id.endswith(f"/{name}")
        task = branch.id if is_own else name
        part = LandingPart(task=task, task_name=task, base=before, commit=commit, before=before, after=after)
        if not is_own:
            others.append(PastLanding(part, None, on_target=True))
        elif commit == after:  # `_after_reverted_merge` reads a merge commit from the history.
            own.append(PastLanding(part, None, on_target=True))
    return own, others


def _after_reverted_merge(
    repo: Repository, history: History, tip: str, branch: Branch, shared: str
) -> Base | None:
    """Return the base of a branch whose commits up to `shared` a person has merged, and then reverted.

    They are its own, and land again, if it has no others or the merge names it.
    """
    if shared == tip or any(shared in (past.part.commit, past.part.after) for past in history):
        return None
    line = repo.git("rev-list", "--first-parent", "--parents", f"{shared}..{tip}", "--")
    if line.rpartition("\n")[2].split()[1:2] == [shared]:
        return None
    later = set(repo.git("rev-list", "--ancestry-path", f"{shared}..{tip}", "--").split())
    merge, before = next(row for row in map(str.split, reversed(line.splitlines())) if row[0] in later)[:2]
    start = repo.merge_base(before, shared)
    if not start or repo.tree(start) == repo.tree(shared):
        return None
    if merge_commits(repo, tip, start, base=shared).tree != repo.tree(tip):
        return None
    subject = repo.git("log", "-1", "--no-show-signature", "--format=%s", merge, "--")
    if shared == branch.commit or re.search(rf"['/]{re.escape(branch.id)}('|$)", subject):
        return Base(start, pinned=True, lost=True)
    return Base(shared, left_out=True)


def is_rewrite_of(repo: Repository, tip: str, commit: str, was: str, landings: Sequence[LandingPart]) -> bool:
    """Whether a branch that has landed from `was` is still that work at `commit`, and not other work.

    It has to have some of what landed, and not just because it starts from a target that has that.
    """
    last = landings[-1]
    start = last.base
    for part in reversed(landings):
        start = part.base if part.commit == start else start
    shared = repo.merge_base(tip, commit)
    if not (shared and all(map(repo.resolve, (start, last.commit, was)))):
        return False
    if not (repo.contains(last.commit, shared) or has_change(repo, shared, last.commit, start)):
        return False
    if missing_paths(repo, commit, last.commit, start):
        return True
    return any(repo.still_contains(commit, one) for one in amended_versions(repo, was))


def dropped_by_rewrite(
    repo: Repository, history: History, tip: str, branch: Branch, base: str, by_hand: ByHand
) -> list[str]:
    """Return the paths where a branch was amended or reset to lack a part of what it has landed.

    Git's merge would leave that part on the target. A branch with none of it is other work under that name.
    """
    part = next((past.part for past in history if past.on_target and branch.owns(past.part)), None)
    if not part and base != tip:
        part = _hand_landing_before_rewrite(repo, history, tip, branch, by_hand)
    if not (part and repo.resolve(part.commit) and repo.resolve(part.base)):
        return []
    if any(repo.still_contains(branch.commit, one) for one in (part.commit, part.after)):
        return []
    if has_none_of(repo, branch.commit, part):
        return []
    own, before, target = (
        set(missing_paths(repo, one, part.base, part.commit)) for one in (branch.commit, base, tip)
    )
    return sorted(own & before - target)


def _hand_landing_before_rewrite(
    repo: Repository, history: History, tip: str, branch: Branch, by_hand: ByHand
) -> LandingPart | None:
    """Return as a landing the newest earlier version of a branch that a person has put on the target."""
    for was in tips_before_rewrites(repo, branch.id)[:MOST_REWRITES]:
        if any(past.part.commit == was for past in history):  # It has landed as another branch.
            continue
        before = next((merge.before for merge in by_hand.merges if merge.commit == was), tip)
        start = repo.merge_base(before, was)
        if start and start != was and holds_whole(repo, tip, Work(branch.id, start, was)):
            name = branch.id
            return LandingPart(task=name, task_name=name, base=start, commit=was, before=start, after=was)
    return None


def _after_landings(
    repo: Repository, history: History, tip: str, branch: Branch, shared: str, stacked: str | None
) -> Base | None:
    """Return the branch's newest commit that the harness has landed, or is about to. It may be undone."""
    if not (history or branch.ahead):
        return None
    landings = {one: past for past in reversed(history) for one in (past.part.after, past.part.commit)}
    commits = repo.git("rev-list", "--topo-order", f"{shared}..{branch.commit}", "--").split()
    if commits[1:]:
        landings = _before_resolutions(repo, history, branch, shared, set(commits[1:])) | landings
    for commit in commits:
        past = landings.get(commit)
        if past and not past.revert and landed_as(repo, tip, past.part):
            return Base(commit, pinned=True, left_out=has_none_of(repo, tip, past.part))
        if commit in branch.ahead and commit != branch.commit:
            return Base(commit, on=branch.ahead[commit])
        if past and past.on_target and not branch.owns(past.part):
            if commit == branch.commit and not (branch.edited or branch.started_at):
                return Base(shared, lost=True)  # It is the target from before an undo, and no more.
            # A branch that was moved onto the target since has these commits, but not their change.
            if repo.contains(commit, shared) or not has_none_of(repo, branch.commit, past.part):
                return Base(commit, pinned=True, left_out=has_none_of(repo, tip, past.part))
        if commit == stacked:
            break
    return None


def _before_resolutions(
    repo: Repository, history: History, branch: Branch, shared: str, commits: set[str]
) -> dict[str, PastLanding]:
    """Return those of the commits that landed as other work, once their conflict was resolved on a copy.

    Such a landing names the copy's commit, which a branch on top of the original does not have.
    """
    others = [past for past in history if not branch.owns(past.part) and past.part.base != shared]
    if not others:
        return {}
    asked = "".join(f"{past.part.commit}\n" for past in others) + f"^{shared}\n"
    listed = repo.git("rev-list", "--parents", "--ignore-missing", "--stdin", stdin=asked.encode())
    parents = {row[0]: row[1:] for row in map(str.split, listed.splitlines())}
    found = {}
    for past in reversed(others):
        commit, updated = past.part.commit, False
        while (above := parents.get(commit)) and commit != past.part.base:
            updated = updated or past.part.base in above[1:]
            commit = above[0]
            if updated and above[1:] and commit in commits:
                found[commit] = past
                break
    return found


def _after_copies(repo: Repository, tip: str, branch: Branch, base: Base, after: str | None) -> Base | None:
    """Return the branch's newest commit that a person has squashed, rebased or picked onto the target."""
    if not (copied := newest_copied(repo, tip, branch.commit, after)):
        return None
    start = repo.merge_base(tip, copied) if after is None else after
    assert start
    # If `after` was merged into the branch, the commits from before that merge have not been compared.
    if after and not was_target_tip(repo, copied, after) and missing_paths(repo, tip, after, copied):
        return None
    if copied == branch.commit:
        if missing_paths(repo, tip, start, branch.commit):
            return Base(base.commit, pinned=True, lost=True)
        return Base(branch.commit, pinned=True)
    reverted = has_change(repo, tip, copied, start)
    if reverted and (branch.started_at or copied in made_on(repo, branch.id)):
        return None  # They are its own commits, and it is asked to land.
    return Base(copied, pinned=True, left_out=reverted)


def _lost_landing(repo: Repository, history: History, tip: str, branch: Branch) -> LandingPart | None:
    """Return the branch's last landing on the target, if the target no longer has that change.

    Where that was an earlier version landing again, the versions that follow it may still be lost.
    """
    age = {past.part.commit: index for index, past in enumerate(history)}
    age_of_held = len(history)
    for past in history:
        part, revert = past.part, past.revert
        if age[part.commit] >= age_of_held:
            continue
        if not (branch.owns(part) and repo.still_contains(branch.commit, part.commit)):
            continue
        if not (landed := landed_as(repo, tip, part)):
            if not repo.still_contains(tip, part.commit):
                continue
            # The merge commit was amended or made again, so the branch's own commits represent the landing.
            part, revert = part.model_copy(update={"before": part.base, "after": part.commit}), None
        by_hand = f"--grep=This reverts commit {landed or part.after}"
        if revert := revert or repo.git("log", "-1", "--format=%H", by_hand, f"{part.after}..{tip}"):
            is_new_work = repo.still_contains(branch.commit, revert)
            lost = not (is_new_work or has_change(repo, tip, part.before, part.after))
        elif part.commit == branch.commit:
            lost = bool(missing_paths(repo, tip, part.before, part.after))
        else:  # For a branch that has gone on, what the target has changed since stays changed, as in git.
            lost = has_none_of(repo, tip, part) and not has_none_of(repo, branch.commit, part)
        if lost:
            return part
        age_of_held = age[part.commit]
    return None
