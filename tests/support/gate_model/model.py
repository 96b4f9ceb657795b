"""What is known of each source of work, from the agents' ledger and the person's steps.

Nothing here predicts what the harness will do, and nothing is read from its journal.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.gate_model.agents import kind_of
from tests.support.gate_model.world import LOCAL_TARGETS, files_in

GUARDED = ("stray", "link")


@dataclass(eq=False)
class Call:
    """What the user allowed with one command."""

    works: list
    """What it names."""
    onto: str = "main"
    lands: bool = True
    push: bool = False
    pr: bool = False
    no_review: bool = False
    lenient: bool = False
    """Its environment makes the check pass a broken file."""
    run: str | None = None
    """The id that it printed, which `resume` and `undo` take."""


@dataclass(eq=False)
class Work:
    """A task, a worktree from `open`, or a branch from elsewhere."""

    name: str
    external: bool = False
    onto: str = "main"
    branch: str | None = None
    own_run: Call | None = None
    after: list = field(default_factory=list)
    competes_in: str | None = None
    has_decisions: bool = False

    adds: set = field(default_factory=set)
    """The files that it made and still has."""
    deletes: set = field(default_factory=set)
    stacked_on: set = field(default_factory=set)
    """The files that it has from the unlanded branch that it was cut from."""
    base: set = field(default_factory=set)
    """The files that it found when it began."""
    adopted: set = field(default_factory=set)
    """Others' files that may land as its own, since a person's rebase made them that."""
    changed_meanwhile: set = field(default_factory=set)
    """What the person changed while it was being merged, which that merge need not take."""

    refusals: set = field(default_factory=set)
    refused_files: dict = field(default_factory=dict)
    """By reviewer, the files that it had when that one last refused it. To add more lifts no refusal."""
    unfinished: bool = False
    undone: bool = False
    dropped: bool = False
    proposed: bool = False

    worktree: Path | None = None
    on_disk: frozenset = frozenset()
    """What the person left in the worktree."""
    is_open: bool = False
    was_opened: bool = False
    rebasing: bool = False

    @property
    def selectable(self):
        """Whether a glob, a dependency or a bare `merge` may choose this task."""
        return not (self.unfinished or self.undone or self.dropped or self.is_open)

    @property
    def dependencies(self):
        return [one for work in self.after for one in (work, *work.dependencies)]

    def change(self, added=(), deleted=()):
        """Record a change of content, which ends every refusal of the earlier commit."""
        self.adds = (self.adds | set(added)) - set(deleted)
        self.deletes = (self.deletes - set(added)) | set(deleted)
        self.stacked_on -= set(deleted)
        self.refusals.clear()
        self.undone = False


@dataclass
class Landing:
    run: str | None
    target: str
    works: list
    gained: frozenset
    lost: frozenset


@dataclass
class History:
    """What one target has held."""

    arrived: set = field(default_factory=set)
    left: set = field(default_factory=set)
    undone: set = field(default_factory=set)
    trees: set = field(default_factory=set)


def files_on_the_way(old, new):
    """Return the files that a target had between two tips. One command may land a file and its deletion."""
    span = f"{old.commit.hexsha}..{new.commit.hexsha}"
    moved = old.commit != new.commit
    return set().union(*map(files_in, new.commit.repo.iter_commits(span, first_parent=True) if moved else []))


class Model:
    def __init__(self, tips):
        self.works = {}
        self.owners = {}
        self.calls = {}
        """Each command's `Call`, by its step's number."""
        self.landings = []
        self.histories = defaultdict(History)
        self.shown = set()
        self.excused = set()
        """The files that need no reviewer: a person approved or landed them, or their run had none."""
        self.approved = set()
        self.passes = {False: set(), True: set()}
        """The trees that passed, by whether the check was lenient."""
        self.failures = set()
        self.tips, self._commits, self._found = {}, set(), {}
        self.observe(tips)

    def new_file(self, work, number, kind):
        self.owners[file := f"f{number}.{kind}"] = work
        return file

    def files(self, target):
        return self.tips[target].files

    def has_landed(self, work):
        """Whether any file of this work has ever been on a local target."""
        return any(
            self.owners.get(file) is work for name in LOCAL_TARGETS for file in self.histories[name].arrived
        )

    def landing_of(self, file, target):
        """Return the harness's last landing that brought a file to a target."""
        return next(
            (one for one in reversed(self.landings) if one.target == target and file in one.gained), None
        )

    def entering(self, tip):
        """Return the commits below a tip that no target has had, and all files in them."""
        commits, files, waiting = set(), set(), [tip.commit]
        while waiting:
            commit = waiting.pop()
            if commit.binsha not in self._commits and commit.binsha not in commits:
                commits.add(commit.binsha)
                files |= files_in(commit)
                waiting += commit.parents
        return commits, files

    def observe(self, tips):
        """Take what the targets hold now as the state that the next step starts from."""
        for target, tip in tips.items():
            commits, files = self.entering(tip)
            self._commits |= commits
            self.excused |= files
            history = self.histories[target]
            history.arrived |= tip.files
            history.undone -= tip.files
            history.trees.add(tip.files)
            if target in self.tips:
                history.left |= (self.files(target) | files_on_the_way(self.tips[target], tip)) - tip.files
        self.tips = tips

    def learn(self, entry):
        """Take in one entry of the ledger."""
        work = self.works.get(entry.task)
        match entry.event:
            case "found":
                self._found[work] = entry.files
                work.base |= entry.files - work.adds
                work.unfinished, work.dropped = True, False
            case "left":
                self._writer_left(work, entry.files)
            case "finished":
                work.unfinished = False
            case "hook-refused":
                for file in entry.files - self.approved:
                    self.owners[file].refusals.add("the commit hook")
            case "approved":
                self.shown |= entry.files
                work.refusals.discard("the reviewer")
                work.refused_files.pop("the reviewer", None)
                work.unfinished = False
            case "rejected" | "rejected-strictly":
                self.shown |= entry.files
                reviewer = "the reviewer" if entry.event == "rejected" else "a second reviewer"
                work.refusals.add(reviewer)
                work.refused_files[reviewer] = frozenset(work.adds)
            case "passed" | "passed-leniently":
                self.passes[entry.event != "passed"].add(entry.files)
            case "failed":
                self.failures.add(entry.files)

    def _writer_left(self, work, files):
        found = self._found[work]
        if files != found:
            work.change(files - found, found - files)
        work.undone = False
        if work.own_run and work.own_run.no_review:
            self.excused |= work.adds
        if any(kind_of(file) in GUARDED for file in work.adds - self.excused_from_guards):
            work.refusals.add("a guard")

    @property
    def excused_from_guards(self):
        return self.approved.union(*(history.arrived for history in self.histories.values()))
