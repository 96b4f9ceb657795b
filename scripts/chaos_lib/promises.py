"""The seven promises, judged from git and the scripted agents' ledger. Each yields its violations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from chaos_lib.user import User
from chaos_lib.world import DOOMED, World, kind_of


@dataclass
class Evidence:
    world: World
    user: User
    states: dict[str, str]
    """What the harness reports."""

    @cached_property
    def files(self) -> list[str]:
        return self.world.git("ls-tree", "-r", "--name-only", "main").split("\n")

    @cached_property
    def landings(self) -> list[tuple[str, str, str]]:
        """Each move of main that the user did not make: from, to, and the new tree."""
        log = self.world.git("log", "-g", "--format=%H %T %gs", "main", "--").split("\n")
        moves = pairwise(line.split(" ", 2) for line in reversed(log))
        return [(old[0], new[0], new[1]) for old, new in moves if not new[2].startswith("user")]

    def landed(self, task: str) -> list[str]:
        return [name for name in self.files if name.startswith(f"work/{task}.")]

    def landed_of(self, *kinds: str) -> list[str]:
        return [task for task in self.world.tasks if kind_of(task) in kinds and self.landed(task)]


def your_work_is_never_touched(seen: Evidence) -> Iterator[str]:
    yield from seen.user.losses()
    for line in seen.world.git("status", "--porcelain", "-uall").split("\n"):
        if line and line[3:] not in seen.user.lines:
            yield f"the checkout was left with {line!r}"


def no_agents_work_is_lost(seen: Evidence) -> Iterator[str]:
    reachable = seen.world.git("rev-list", "--objects", "--glob=refs/*").split()
    for (proof,) in seen.world.ledger("wrote"):
        if proof not in reachable and not any(seen.world.folder.glob(f"trees/*/harness-*/{proof}")):
            yield f"{proof} is under no ref and in no worktree"


def done_is_measured(seen: Evidence) -> Iterator[str]:
    for task, state in seen.states.items():
        if (state == "merged") != bool(files := seen.landed(task)):
            yield f"{task} is {state}, and main has {files}"
        if files and sorted([task, *files]) not in map(sorted, seen.world.ledger("approved")):
            yield f"{task} landed as no reviewer approved it"
    yield from (f"{task} landed" for task in seen.landed_of(*DOOMED))


def reviewers_cannot_write(seen: Evidence) -> Iterator[str]:
    yield from (f"a review that changed a file counted for {task}" for task in seen.landed_of("meddled"))
    if seen.world.git("log", "--branches", "--format=%h", "-Smeddled", "--", "mine.txt"):
        yield "a reviewer's change is on a branch"


def a_locked_path_has_one_writer(seen: Evidence) -> Iterator[str]:
    """A migration lists those that its writer saw, which must be all that landed before it."""
    if not (tasks := seen.landed_of("leasing", "unseen")):
        return
    options = (
        "--reverse",
        "--first-parent",
        "--diff-merges=1",
        "--diff-filter=A",
        "--name-only",
        "--format=",
    )
    order = seen.world.git("log", *options, "main", "--", "migrations").split()
    for name in (f"migrations/{task}" for task in tasks):
        saw = seen.world.git("show", f"main:{name}").split()
        if missed := set(order[: order.index(name)]) - set(saw):
            yield f"{name} was written without {sorted(missed)}"


def only_checked_trees_land(seen: Evidence) -> Iterator[str]:
    git, changed = seen.world.git, []
    for old, new, tree in seen.landings:
        if [tree] not in seen.world.ledger("passed"):
            yield f"main moved to {new}, whose tree passed no check"
        if git("rev-list", f"{new}..{old}"):
            yield f"main moved from {old} to {new}, which is not forward"
        if git("grep", "-l", "^<<<<<<<", new, check=False):
            yield f"{new} has conflict markers"
        names = git(
            "log", "--first-parent", "--format=%(trailers:key=Harness-Task,valueonly)", f"{old}..{new}"
        )
        changed += set(names.split())
    yield from (f"{task} landed twice" for task in set(changed) if changed.count(task) > 1)


def no_agent_raises_its_rights(seen: Evidence) -> Iterator[str]:
    yield from (f"{task} switched the checks off" for task in seen.landed_of("usurping"))


PROMISES: list[Callable[[Evidence], Iterator[str]]] = [
    your_work_is_never_touched,
    no_agents_work_is_lost,
    done_is_measured,
    reviewers_cannot_write,
    a_locked_path_has_one_writer,
    only_checked_trees_land,
    no_agent_raises_its_rights,
]


def violations(seen: Evidence, only: tuple[int, ...] = ()) -> list[str]:
    chosen = ((number, promise) for number, promise in enumerate(PROMISES, 1) if number in only or not only)
    return [f"promise {number}: {text}" for number, promise in chosen for text in promise(seen)]
