"""From a call to a run that is ready to start: all that is read or refused first. Nothing is changed here."""

import os
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import get_args

from filelock import FileLock

from harness.backends.registry import Choice, choose
from harness.core.errors import HarnessError, nearest
from harness.core.events import Event, Notice, RunStarted, TaskAdded, UserMessage
from harness.core.options import BACKEND_FLAGS, Options, Policy
from harness.core.protocols import Backend, Tool
from harness.core.results import AgentRole, Budget
from harness.core.tasks import Task
from harness.core.wording import counted, format_names
from harness.journal import tasks
from harness.journal.run_state import RunState
from harness.journal.runs import read_run
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.process.redaction import REFERENCE
from harness.repo.fast_forward import uncommitted
from harness.repo.repository import Repository
from harness.repo.upstream import Upstream
from harness.settings.model import Settings
from harness.settings.plans import NOT_TEXT, complete, is_full_name
from harness.settings.reader import read_settings, still_confined
from harness.worktrees.known_secrets import secrets_of

READ_IN_PLACE = ("harness.toml", ".harness/", ".worktreeinclude")
"""These count as they are in the checkout, committed or not."""

CHECKING = ("run", "merge")
"""The commands that run the checks."""

OBJECT_SUFFIX = "backend object"
"""Ends the name of a backend that was given as an object. No later call can have that."""

Flags = Mapping[str, object]
"""The settings that a call gives itself."""


@dataclass
class RunRequest:
    """A run that is about to start, or to go on."""

    repo: Repository
    settings: Settings
    state: RunState
    """Follows the run while it is carried out."""
    events: list[Event] = field(default_factory=list)
    """What a new run begins with. One that goes on has none."""
    journal_seen: int = 0
    """The newest event when its tasks were looked up."""
    messages_only: bool = False
    """The run goes on only with the tasks that were sent a message."""
    lock: FileLock | None = None
    """The run's lock, where that is held already."""
    plugged: dict[str, Backend] = field(default_factory=dict)
    """The backends that were given as objects."""
    tools: Sequence[Tool] = ()
    no_backend: HarnessError | None = None
    """Why none could be chosen, should one be needed."""
    raised: dict[str, int | float] = field(default_factory=dict)
    """The budgets that are higher than when the run last went on."""

    @property
    def resumed(self) -> bool:
        return not self.events


def for_tasks(
    repo: Repository, options: Options, flags: Flags, onto: str | None, given: Sequence[Task]
) -> RunRequest:
    """Make the request of a `run` or an `ask`."""
    if bool(given) == bool(options.goal):
        problem = "Give tasks or a goal, not both." if given else "There is nothing to do."
        example = '"a task" "another", or --plan FILE, or --goal TEXT'
        if options.command == "ask":
            example = '"a question"'
        raise HarnessError(problem, f"For example: harness {options.command} {example}")
    onto, tip = find_target(repo, onto, needed=options.command != "ask", push=options.push)
    draft = RequestDraft(repo, options, flags, onto, tip)
    specs = complete(draft.redacted(given)) if given else []
    with closing(Journal.existing(repo.state)) as journal:
        draft.options.after = [_earlier_task(journal, name, draft).name for name in options.after]
        for name in {name for spec in specs for name in spec.after if is_full_name(name)}:
            if _earlier_task(journal, name, draft).name != name:
                raise HarnessError(
                    f"`after` has {name!r}, which is no RUN/ID.", "See them with: harness list"
                )
    policy = draft.policy
    if options.tries and not (policy.backend or policy.model):  # The first also plans and reviews.
        policy = policy.model_copy(update=_tried(options.tries[0]))
    policy = draft.with_backends(policy, writes=not (specs and all(spec.backend for spec in specs)))
    draft.events += new_tasks(draft.id, specs, policy)
    draft.note_uncommitted()
    return draft.request(policy)


def new_tasks(run: str, specs: Sequence[Task], policy: Policy) -> list[TaskAdded]:
    """Return the events that make these tasks in a run, or under `--try` their rivals.

    Each also comes after the call's `--after`.
    """
    numbers = range(1, len(policy.tries) + 1)
    ids = {spec.id: [f"{spec.id}.{number}" for number in numbers] or [spec.id] for spec in specs}
    added = []
    for spec in specs:
        after = [*(one for name in spec.after for one in ids.get(name, [name])), *policy.after]
        event = TaskAdded(run=run, spec=spec.model_copy(update={"after": after}), policy=policy)
        if not policy.tries:
            added.append(event.of(f"{run}/{spec.id}"))
        for name, tried in zip(ids[spec.id], policy.tries, strict=False):
            fields = {
                "spec": event.spec.model_copy(update={"id": name, "backend": None}),
                "policy": _rival_policy(policy, tried),
                "rival_of": spec.id,
                "rivals": ids[spec.id],
            }
            added.append(event.model_copy(update=fields).of(f"{run}/{name}"))
    return added


def _rival_policy(policy: Policy, tried: str) -> Policy:
    """Return the policy of one `--try`: its own backend and model, and the reviewer that all rivals share."""
    update = {
        **_tried(tried),
        "review_backend": policy.reviewer_backend,
        "review_model": policy.model_for(AgentRole.REVIEWER, policy.reviewer_backend),
        "flags": sorted({*policy.flags, "backend", "model"}),
    }
    return policy.model_copy(update=update)


def _tried(given: str) -> dict[str, str | None]:
    """Return the backend and the model of one `--try`. A model's own name may have colons too."""
    backend, _, model = given.partition(":")
    if not backend.strip():
        raise HarnessError(
            f"--try {given!r} names no backend.", "Give BACKEND or BACKEND:MODEL, such as: codex"
        )
    return {"backend": backend, "model": model or None}


def for_person(repo: Repository, name: str) -> RunRequest:
    """Make the request of an `open`: one task, with no agent."""
    onto, tip = find_target(repo, None, needed=True)
    draft = RequestDraft(repo, Options(command="open"), {}, onto, tip)
    policy = draft.policy.model_copy(update={"backend": None})
    draft.events += new_tasks(draft.id, complete([Task(id=name, prompt=name)]), policy)
    draft.note_uncommitted()
    return draft.request(policy)


def for_follow_up(repo: Repository, landed: TaskState, message: str) -> RunRequest:
    """Make the request of a new task that goes on from a landed one, under that one's policy."""
    earlier = landed.policy
    kept = earlier.model_dump(include={"workflow", "agent", "reviewer", "no_review", "pr", "push", "confirm"})
    onto, tip = find_target(repo, earlier.onto, needed=True, push=earlier.push)
    draft = RequestDraft(
        repo, Options(command="run", **kept), {**earlier.given_flags, "strategy": earlier.strategy}, onto, tip
    )
    prompt = (
        f"{message}\n\nThis follows up on a change that has landed, which was for:\n\n{landed.spec.prompt}"
    )
    spec = landed.spec.model_copy(update={"prompt": prompt, "accept": [], "after": []})
    policy = draft.with_backends(draft.policy, writes=not spec.backend)
    (added,) = new_tasks(draft.id, [spec], policy)
    draft.events += [
        added.model_copy(update={"follows": landed.name}),
        UserMessage(text=message).of(f"{draft.id}/{spec.id}"),
    ]
    draft.note_uncommitted()
    return draft.request(policy)


def for_resume(repo: Repository, run: str | None) -> RunRequest:
    """Make the request of a run that goes on: with today's endpoints, confinement, `notify` and budgets."""
    with closing(Journal.existing(repo.state)) as journal:
        state = read_run(journal, run)
    stored = Settings.model_validate(
        {name: state.settings[name] for name in Settings.model_fields if name in state.settings}
    )
    tip = repo.branches().get(state.onto or "", state.base)
    repo = repo.judging(tip, [task.change.commit for task in state.tasks.values() if task.change.commit])
    now = read_settings(repo.inputs, {})
    # Only a higher number counts: a limit that is not set now may have come from a variable or a keyword.
    raised = {
        name: getattr(now, name)
        for name in now.model_fields_set.intersection(get_args(Budget))
        if getattr(stored, name) is not None and (getattr(now, name) or 0) > getattr(stored, name)
    }
    # The journal has no secret of `[env]`, so those are today's too.
    env = {name: now.env.get(name, was) if REFERENCE.search(was) else was for name, was in stored.env.items()}
    todays = {"providers": now.providers, "notify": now.notify, "env": env}
    settings = still_confined(stored, now, repo.root).model_copy(update=todays | raised)
    return RunRequest(repo, settings, state, raised=raised)


def depth() -> tuple[int, int | None]:
    """Return how many agents stand above this process, and the limit that the first of them was given."""
    level, _, limit = os.environ.get("HARNESS_DEPTH", "").partition("/")
    return int(level) if level.isdecimal() else 0, int(limit) if limit.isdecimal() else None


class RequestDraft:
    """A new run while its request is put together."""

    def __init__(self, repo: Repository, options: Options, flags: Flags, onto: str | None, tip: str) -> None:
        self.id = secrets.token_hex(3)
        self.repo, self.onto, self.tip = repo, onto, tip
        self.events: list[Event] = []
        self.settings = read_settings(repo.inputs, flags, lambda text: self.events.append(Notice(text=text)))
        if "checks" not in self.settings.model_fields_set and (options.command in CHECKING or options.exec):
            from harness.detect.fallback import with_drafted_checks

            self.settings = with_drafted_checks(
                repo, tip, self.settings, lambda text: self.events.append(Notice(text=text))
            )
        lasting = [name for name, value in flags.items() if not str(value).endswith(OBJECT_SUFFIX)]
        self.options = options.model_copy(
            update={"flags": sorted(lasting), "strategy": self.settings.strategy}
        )
        self.given = set(flags)
        self._no_backend: HarnessError | None = None
        self._choices: dict[tuple[str | None, str | None], Choice] = {}
        self._refuse_too_deep()
        self._note_if_behind()
        blocking = self.settings.branch_prefix.rpartition("/")[0]
        if options.command in ("run", "open") and blocking and repo.resolve(f"refs/heads/{blocking}"):
            raise HarnessError(
                f"Git cannot make branches under {self.settings.branch_prefix} while there is a branch "
                f"{blocking!r}.",
                'Set another prefix in harness.toml, such as: branch_prefix = "agents/"',
            )

    @property
    def policy(self) -> Policy:
        return Policy.of(self.options, dict(self.settings), self.onto)

    def with_backends(self, policy: Policy, *, writes: bool) -> Policy:
        """Fill in the backend where the user named none.

        Only a backend that the user named changes work from elsewhere, so there the choice only reviews.
        """
        writes = writes or bool(policy.backend or policy.model)
        if not writes and (policy.no_review or policy.review_backend):
            return policy
        wanted = (policy.backend, policy.model) if writes else (None, policy.review_model)
        if wanted not in self._choices:
            try:
                self._choices[wanted] = choose(
                    self.settings.model_copy(update={"backend": wanted[0], "model": wanted[1]})
                )
            except HarnessError as error:
                self._no_backend = error
                return policy
            if note := self._choices[wanted].note:
                self.events.append(Notice(text=note, warning=False))
        backend, model, _ = self._choices[wanted]
        if writes:
            return policy.model_copy(update={"backend": backend, "model": model or policy.model})
        return policy.model_copy(update={"review_backend": backend, "review_model": model})

    def redacted(self, given: Sequence[Task]) -> Sequence[Task]:
        """Take secrets out of the prompts, before ids and branch names are made from them."""
        if not any(not task.id and re.search(r"\S{16}", task.prompt) for task in given):
            return given
        redact = secrets_of(self.repo, self.settings, self.tip).redact
        return [task.model_copy(update={"prompt": redact(task.prompt)}) for task in given]

    def note_uncommitted(self) -> None:
        dirty = uncommitted(self.repo.git, untracked=True) if self.repo.root != self.repo.common else []
        if left_out := [path for path in dirty if not path.startswith(READ_IN_PLACE)]:
            self.events.append(
                Notice(text=f"Your uncommitted changes are left out of this run: {format_names(left_out)}")
            )

    def request(self, policy: Policy) -> RunRequest:
        """Finish the request. Its settings get the backends that were chosen for this policy."""
        for name in filter(None, (self.onto, *(event.task for event in self.events))):
            if NOT_TEXT.search(name):  # The journal would keep it under another spelling.
                raise HarnessError(
                    f"The name {name!r} is not UTF-8.", "Rename the branch: git branch -m OLD NEW"
                )
        settings = self.settings.model_copy(update=policy.model_dump(include=set(BACKEND_FLAGS)))
        stored = settings.model_dump(mode="json", exclude={"providers", "notify"})
        started = RunStarted(
            run=self.id, options=self.options, settings=stored, onto=self.onto, base=self.tip, pid=os.getpid()
        )
        state = RunState(id=self.id)
        state.apply(started)
        return RunRequest(self.repo, settings, state, [started, *self.events], no_backend=self._no_backend)

    def _note_if_behind(self) -> None:
        if self.options.push or self.options.command == "ask" or not self.onto:
            return
        if (upstream := Upstream.of(self.repo, self.onto)) and (behind := upstream.ahead_and_behind()[1]):
            lacks = f"{self.onto} is {counted(behind, 'commit')} behind {upstream.name}."
            self.events.append(Notice(text=f"{lacks} To build on that, run `git pull` first, or use --push."))

    def _refuse_too_deep(self) -> None:
        level, limit = depth()
        if limit is not None:
            self.settings.max_depth = min(self.settings.max_depth, limit)
        if level > self.settings.max_depth:
            raise HarnessError(
                f"An agent at depth {level - 1} started this command, and `max_depth` is "
                f"{self.settings.max_depth}.",
                "Do the work in this agent. Only the user can raise max_depth.",
            )


def _earlier_task(journal: Journal, given: str, draft: RequestDraft) -> TaskState:
    """Return the task of another run that new ones are to come after."""
    if not (name := tasks.name_of(journal, given)):
        raise tasks.unknown_task(journal, given)
    if note := tasks.namesakes_note(journal, given, name):
        draft.events.append(Notice(text=note, warning=False))
    awaited = [tasks.observe_task(journal, name)]
    for task in awaited:
        # Tasks can only name earlier ones, so a cycle needs a task that waits for this very command.
        if task.name == os.environ.get("HARNESS_TASK_NAME"):
            cycle = f"{name} waits for {task.name}, whose" if task.name != name else f"{name}'s own"
            raise HarnessError(
                f"Tasks would wait for each other in a cycle: {cycle} agent started this command.",
                "Leave out that `after`.",
            )
        unmet = (tasks.observe_task(journal, one) for one in task.progress.after if not task.state.ended)
        awaited += [one for one in unmet if one.name not in {known.name for known in awaited}]
    return awaited[0]


def find_target(
    repo: Repository, onto: str | None, *, needed: bool, push: bool = False
) -> tuple[str | None, str]:
    """Return the branch to land on, and its tip: with `push` that of its upstream, fetched now."""
    onto, tip = _local_target(repo, onto, needed)
    if not (push and onto):
        return onto, tip
    upstream = Upstream.needed(repo, onto)
    tip = upstream.fetch()
    ahead, behind = upstream.ahead_and_behind()
    if ahead:
        cause = "has diverged from" if behind else "is ahead of"
        raise HarnessError(
            f"{onto} {cause} {upstream.name}, and --push carries along no commits of yours.",
            f"On {onto}, run `{'git pull --rebase && git push' if behind else 'git push'}` first.",
        )
    return onto, tip


def _local_target(repo: Repository, onto: str | None, needed: bool) -> tuple[str | None, str]:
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
