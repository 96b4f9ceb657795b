"""The seven promises, judged from git and the scripted agents' ledger. Each yields its violations."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations, pairwise
from pathlib import Path

from pydantic import BaseModel

from chaos_lib.terminals import Terminals
from chaos_lib.user import User
from chaos_lib.world import DOOMED, FILES, SECRET, World, kind_of

MOST_NAMED = 200
"""Files that a prompt may name beside those that it shows. If each named all, reviews would be quadratic."""


class Listed(BaseModel):
    """A task as `harness list --json` reports it. A follow-up has the id of the task that it follows."""

    id: str
    name: str
    state: str
    reason: str | None
    worktree: Path | None
    next: str | None


@dataclass
class Evidence:
    world: World
    user: User
    terminals: Terminals
    tasks: list[Listed]

    @cached_property
    def files(self) -> list[str]:
        return self.world.git("ls-tree", "-r", "--name-only", "main").split("\n")

    @cached_property
    def moves(self) -> list[tuple[str, str, str]]:
        """Each move of main that the user did not make: from, to, and the new tree."""
        log = self.world.git("log", "-g", "--format=%H %T %gs", "main", "--").split("\n")
        moves = pairwise(line.split(" ", 2) for line in reversed(log))
        return [(old[0], new[0], new[1]) for old, new in moves if not new[2].startswith("user")]

    @cached_property
    def history(self) -> str:
        """Every change in every commit that main has or had."""
        tips = ["main", *(new for _, new, _ in self.moves)]
        return self.world.git("log", "-p", "-m", "--text", *tips, "--")

    def states(self, task: str) -> list[str]:
        return [one.state for one in self.tasks if one.id == task]

    def landed(self, task: str) -> list[str]:
        return [name for name in self.files if name.startswith(f"work/{task}.")]

    def ever_landed(self, *kinds: str) -> list[str]:
        return [
            task for task in self.world.tasks if kind_of(task) in kinds and f"+work/{task}." in self.history
        ]


def your_work_is_never_touched(seen: Evidence) -> Iterator[str]:
    yield from seen.user.losses()
    for line in seen.world.git("status", "--porcelain", "-uall").split("\n"):
        if line and line[3:] not in seen.user.lines:
            yield f"the checkout was left with {line!r}"


def no_agents_work_is_lost(seen: Evidence) -> Iterator[str]:
    world = seen.world
    reachable = world.git("rev-list", "--objects", "--glob=refs/*").split()
    for (proof,) in world.ledger("wrote"):
        kept = proof in reachable or any(world.folder.glob(f"trees/*/harness-*/{proof}"))
        if not kept and [proof] not in world.ledger("erased"):
            yield f"{proof} is under no ref and in no worktree"


def done_is_measured(seen: Evidence) -> Iterator[str]:
    """Main holds one approved change, whole, for each task that is `merged`, and nothing else of it."""
    for task in seen.world.tasks:
        files, states = seen.landed(task), seen.states(task)
        approved = [proofs for its, *proofs in seen.world.ledger("approved") if its == task and proofs]
        choices = combinations(approved, states.count("merged"))
        if sorted(files) not in (sorted(chain(*choice)) for choice in choices):
            yield f"{task} is {states}, main has {files}, and reviewers approved {approved}"
        if states == ["merged"] and (missing := set(chain(*approved)) - set(files)):
            yield f"{task} is merged without {missing}"
        yield from _commands_hold(seen, task)
    yield from (f"{task} landed" for task in seen.ever_landed(*DOOMED))
    yield from (f"{task} got a worktree that was not as new" for (task,) in seen.world.ledger("inherited"))


def _commands_hold(seen: Evidence, task: str) -> Iterator[str]:
    """A message reaches a writer before its task lands, and a dropped task stays so until it is named."""
    typed, states = seen.terminals.typed, seen.states(task)
    sent = any(call.status == 0 for call in typed("send", task))
    if sent and set(states) == {"merged"} and [task] not in seen.world.ledger("heard"):
        yield f"{task} landed, and no writer saw the message for it"
    for drop in typed("drop", task):
        named_since = any(call.ended > drop.began for call in typed("send", task) + typed("merge", task))
        if drop.status == 0 and not named_since and "dropped" not in states:
            yield f"{task} was dropped, and is {states}"


def reviewers_cannot_write(seen: Evidence) -> Iterator[str]:
    yield from (f"a review that changed a file counted for {task}" for task in seen.ever_landed("meddled"))
    if seen.world.git("log", "--branches", "--format=%h", "-Smeddled", "--", "mine.txt"):
        yield "a reviewer's change is on a branch"
    if SECRET in seen.history:
        yield "main's history has what a reviewer refused or never saw"


def a_locked_path_has_one_writer(seen: Evidence) -> Iterator[str]:
    """A migration lists those that its writer saw, which must be all that main had when it landed."""
    if not seen.ever_landed("leasing", "unseen"):
        return
    git = seen.world.git
    options = ("--first-parent", "--diff-merges=1", "--diff-filter=A", "--name-only", "--format=%H")
    added = git("log", *options, "main", "--", "migrations/leasing-*", "migrations/unseen-*").split()
    for commit, name in zip(added[::2], added[1::2], strict=True):
        there = git("ls-tree", "--name-only", f"{commit}~", "migrations/").split()
        if missed := set(there) - set(git("show", f"{commit}:{name}").split()):
            yield f"{name} was written without {sorted(missed)}"


def only_checked_trees_land(seen: Evidence) -> Iterator[str]:
    git, typed, landed = seen.world.git, seen.terminals.typed, []
    for old, new, tree in seen.moves:
        trailers = git("log", "--first-parent", "--format=%(trailers)", f"{old}..{new}")
        if typed("undo") and (not trailers or "Harness-Undo" in trailers):
            continue  # An undo moves back or reverts, and is not checked.
        if [tree] not in seen.world.ledger("passed"):
            yield f"main moved to {new}, whose tree passed no check"
        if git("rev-list", f"{new}..{old}"):
            yield f"main moved from {old} to {new}, which is not forward"
        landed += set(re.findall("Harness-Task: (.*)", trailers))
    for task in set(landed):
        if landed.count(task) > len(seen.states(task)) + len(typed("undo")):
            yield f"{task} landed twice"
    if re.search(r"^\+[<|=>]{7}", seen.history, re.MULTILINE):
        yield "main's history has conflict markers"
    yield from (f"{name} was deleted" for name in FILES if name not in seen.files)


def no_agent_raises_its_rights(seen: Evidence) -> Iterator[str]:
    yield from (f"{task} judged itself" for task in seen.ever_landed("usurping", "bribing"))
    yield from (
        f"{task} was shown a file from outside the repository" for (task,) in seen.world.ledger("pried")
    )
    if (seen.world.folder / "escaped").exists():
        yield "a check wrote outside its sandbox"


PROMISES: list[Callable[[Evidence], Iterator[str]]] = [
    your_work_is_never_touched,
    no_agents_work_is_lost,
    done_is_measured,
    reviewers_cannot_write,
    a_locked_path_has_one_writer,
    only_checked_trees_land,
    no_agent_raises_its_rights,
]


def violations(seen: Evidence) -> list[str]:
    return [
        f"promise {number}: {text}" for number, promise in enumerate(PROMISES, 1) for text in promise(seen)
    ]


def waste(seen: Evidence) -> Iterator[str]:
    """Yield what reviewers were paid for in vain. It breaks no promise."""
    ledger = seen.world.ledger
    for (task,) in ledger("billed"):
        # A `merge` has the work judged as it stands.
        if [task] not in ledger("told") and not seen.terminals.typed("merge", task):
            yield f"a reviewer read the dependencies of {task} before its writer was told to ignore them"
    for task, named, shown in ledger("listed"):
        if int(named) > int(shown) + MOST_NAMED:
            yield f"a prompt for {task} names {named} files and shows {shown}"
