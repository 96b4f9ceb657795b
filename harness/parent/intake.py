"""Everything that is read or refused before a run starts. Nothing here changes anything."""

import os
import secrets
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from harness.core.errors import HarnessError, nearest
from harness.core.events import Event, Notice, RunStarted, TaskAdded
from harness.core.options import Options
from harness.core.tasks import Task
from harness.core.wording import listed
from harness.journal.run_state import RunState
from harness.journal.runs import read_run
from harness.journal.store import Journal
from harness.parent.adopting import adopt, with_stacks
from harness.parent.inheriting import inherit
from harness.parent.sources import Sources, Work
from harness.repo.fast_forward import uncommitted
from harness.repo.repository import Repository
from harness.settings.model import Settings
from harness.settings.plans import NOT_TEXT, complete
from harness.settings.reader import read_settings

READ_IN_PLACE = ("harness.toml", ".harness/", ".worktreeinclude")
"""These count as they are in the checkout, committed or not."""


@dataclass
class Order:
    """A run that is about to start, or to go on."""

    repo: Repository
    settings: Settings
    options: Options
    onto: str | None
    base: str
    events: list[Event]
    """What it begins with, after the event that starts it."""
    run: str = ""
    resumed: bool = False

    def started(self) -> RunStarted:
        stored = self.settings.model_dump(mode="json", exclude={"providers"})
        return RunStarted(options=self.options, settings=stored, onto=self.onto, base=self.base)


def new_work(
    repo: Repository, options: Options, flags: Mapping[str, object], onto: str | None, tasks: Sequence[Task]
) -> Order:
    """For `run` and `ask`."""
    if bool(tasks) == bool(options.goal):
        problem = "Give tasks or a goal, not both." if tasks else "There is nothing to do."
        example = (
            '"a question"'
            if options.command == "ask"
            else '"a task" "another", or --plan FILE, or --goal TEXT'
        )
        raise HarnessError(problem, f"For example: harness {options.command} {example}")
    onto, tip = _target(repo, onto, needed=options.command == "run")
    events: list[Event] = [TaskAdded(task=task.id, spec=task) for task in (complete(tasks) if tasks else [])]
    dirty = uncommitted(repo.git, untracked=True) if repo.root != repo.common else []
    if left_out := [path for path in dirty if not path.startswith(READ_IN_PLACE)]:
        events.append(Notice(text=f"Your uncommitted changes are left out of this run: {listed(left_out)}"))
    return _order(repo, options, flags, onto, tip, events)


def existing_work(
    repo: Repository, options: Options, flags: Mapping[str, object], onto: str | None, names: Sequence[str]
) -> Order:
    """For `review`, where `onto` is any ref, and `merge`."""
    with closing(Journal.existing(repo.state)) as journal:
        if options.command == "review":
            repo.head()
            sources = Sources(repo, journal, uncommitted=True, exclude=onto or repo.current_branch())
            works = sources.find(names or ["."])
            tip, onto = _review_base(repo, onto, works), None
        else:
            onto, tip = _target(repo, onto, needed=True)
            sources = Sources(repo, journal, exclude=onto)
            works = with_stacks(sources, sources.find(names) if names else sources.ready())
        if not works:
            raise HarnessError(
                "The latest run has no `ready` task.", "Name what to merge: harness merge BRANCH"
            )
        works, options, flags = inherit(works, options, flags)
        repo = repo.judging(tip, [work.commit for work in works])
        return _order(repo, options, flags, onto, tip, adopt(sources, works, tip, options))


def earlier_run(repo: Repository, run: str | None) -> tuple[Order, RunState]:
    """For `resume`: the run's own settings, with the user's endpoints and `writable` as they are now."""
    with closing(Journal.existing(repo.state)) as journal:
        state = read_run(journal, run)
    tip = repo.branches().get(state.onto or "", state.base)
    repo = repo.judging(tip, [task.commit for task in state.tasks.values() if task.commit])
    stored = Settings.model_validate(
        {name: state.settings[name] for name in Settings.model_fields if name in state.settings}
    )
    now = read_settings(repo.inputs, {})
    settings = stored.model_copy(update={"providers": now.providers, "writable": now.writable})
    return Order(repo, settings, state.options, state.onto, state.base, [], state.id, resumed=True), state


def depth() -> tuple[int, int | None]:
    """How many agents stand above this process, and the limit that the first of them was given."""
    level, _, limit = os.environ.get("HARNESS_DEPTH", "").partition("/")
    return int(level) if level.isdecimal() else 0, int(limit) if limit.isdecimal() else None


def _order(
    repo: Repository,
    options: Options,
    flags: Mapping[str, object],
    onto: str | None,
    tip: str,
    events: list[Event],
) -> Order:
    settings = read_settings(repo.inputs, flags, lambda text: events.append(Notice(text=text)))
    for name in filter(None, (onto, *(event.task for event in events))):
        if NOT_TEXT.search(name):  # The journal would keep it under another spelling.
            raise HarnessError(f"The name {name!r} is not UTF-8.", "Rename the branch: git branch -m OLD NEW")
    level, limit = depth()
    settings.max_depth = min(settings.max_depth, settings.max_depth if limit is None else limit)
    if level > settings.max_depth:
        raise HarnessError(
            f"An agent at depth {level - 1} started this command, and `max_depth` is {settings.max_depth}.",
            "Do the work in this agent. Only the user can raise max_depth.",
        )
    blocking = settings.branch_prefix.rpartition("/")[0]
    if options.command == "run" and blocking and repo.resolve(f"refs/heads/{blocking}"):
        raise HarnessError(
            f"Git cannot make branches under {settings.branch_prefix} while there is a branch {blocking!r}.",
            'Set another prefix in harness.toml, such as: branch_prefix = "agents/"',
        )
    options = options.model_copy(update={"flags": sorted(flags)})
    return Order(repo, settings, options, onto, tip, events, run=secrets.token_hex(3))


def _target(repo: Repository, onto: str | None, *, needed: bool) -> tuple[str | None, str]:
    """The branch to land on, and its tip."""
    if onto is None:
        head, branch = repo.head(), repo.current_branch()
        if needed and not branch:
            raise HarnessError(
                "HEAD is detached, so there is no branch to land on.", "Name one with --onto BRANCH."
            )
        return branch, head
    branches = repo.branches()
    if onto not in branches:
        repo.head()
        raise HarnessError(f"There is no local branch {onto!r} to land on.", nearest(onto, branches))
    return onto, branches[onto]


def _review_base(repo: Repository, base: str | None, works: list[Work]) -> str:
    """The current branch. When that is what is reviewed, the project's main branch."""
    if base:
        if commit := repo.resolve(base):
            return commit
        known = (ref.split("/", 2)[2] for ref in repo.refs("refs/heads", "refs/remotes"))
        raise HarnessError(f"There is no branch or commit {base!r} to compare with.", nearest(base, known))
    current = repo.current_branch()
    remote = repo.git.maybe("symbolic-ref", "-q", "--short", "refs/remotes/origin/HEAD") or ""
    mains = [*filter(None, (remote.partition("/")[2], remote)), "main", "master"]
    if current and current not in mains and any(work.branch == current for work in works):
        return next(filter(None, map(repo.resolve, mains)), None) or repo.head()
    return repo.head()
