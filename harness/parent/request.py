"""Building a `RunRequest` from a call: reading settings and validating input. Nothing is changed here."""

import os
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, get_args

from filelock import FileLock

from harness.backends.registry import Choice, choose
from harness.core.errors import HarnessError, nearest
from harness.core.events import Event, Notice, RunStarted, TaskAdded, UserMessage
from harness.core.policy import BACKEND_FLAGS, Call, Flags, Policy, call_for
from harness.core.protocols import Backend, Tool
from harness.core.results import AgentRole, Budget
from harness.core.tasks import Task
from harness.core.wording import counted, format_names
from harness.journal import tasks
from harness.journal.run_state import RunState
from harness.journal.runs import read_run
from harness.journal.store import Journal
from harness.journal.task_state import TaskState
from harness.landing import gate
from harness.process.redaction import REFERENCE
from harness.repo import objects
from harness.repo.fast_forward import uncommitted
from harness.repo.repository import Repository
from harness.repo.upstream import Upstream
from harness.settings.model import Settings
from harness.settings.plans import NOT_TEXT, complete, is_full_name
from harness.settings.reader import read_settings, still_confined
from harness.worktrees.known_secrets import secrets_of

READ_IN_PLACE = ("harness.toml", ".harness/", ".worktreeinclude")
"""These count as they are in the checkout, committed or not."""

SettingFlags = Mapping[str, object]
"""The settings that a call gives itself."""


class OpenProject(Protocol):
    """What a request is read from. `api.project.Project` is one."""

    repo: Repository

    @property
    def journal(self) -> Journal: ...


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
    may_wait_long: bool = False
    """It runs on a terminal or in the background, so `max_wait` has its long default."""
    _choices: dict[tuple[str | None, str | None], Choice] = field(default_factory=dict)

    @property
    def resumed(self) -> bool:
        return not self.events

    def with_backends(self, policy: Policy, *, writes: bool) -> Policy:
        """Fill in the backend where the user named none.

        Only a backend that the user named changes an external branch, so there the choice only reviews.
        """
        writer, review = policy.writer, policy.review
        writes = writes or bool(writer.backend or writer.model)
        if not writes and (review.backend or not review.required):
            return policy
        wanted = (writer.backend, writer.model) if writes else (None, review.model)
        if wanted not in self._choices:
            try:
                self._choices[wanted] = choose(
                    self.settings.model_copy(update={"backend": wanted[0], "model": wanted[1]})
                )
            except HarnessError as error:
                self.no_backend = error
                return policy
            if note := self._choices[wanted].note:
                self.events.append(Notice(text=note, warning=False))
        backend, model, _ = self._choices[wanted]
        if writes:
            return policy.with_options(backend=backend, model=model or writer.model)
        return policy.with_options(review_backend=backend, review_model=model)

    def finish(self, policy: Policy) -> "RunRequest":
        """Put the run's first event before the others. The run gets the backends chosen for this policy."""
        state = self.state
        for name in filter(None, (state.onto, *(event.task for event in self.events))):
            if NOT_TEXT.search(name):  # The journal would keep it under another spelling.
                raise HarnessError(
                    f"The name {name!r} is not UTF-8.", "Rename the branch: git branch -m OLD NEW"
                )
        backends = {name: policy.option(name) for name in BACKEND_FLAGS}
        self.settings = self.settings.model_copy(update=backends)
        started = RunStarted(
            run=state.id,
            call=state.call.model_copy(update={"policy": state.policy.with_options(**backends)}),
            settings=self.settings.model_dump(mode="json", exclude={"providers", "notify"}),
            onto=state.onto,
            base=state.base,
            pid=os.getpid(),
        )
        state.apply(started)
        self.events.insert(0, started)
        return self


def new_request(repo: Repository, call: Call, flags: SettingFlags, onto: str | None, tip: str) -> RunRequest:
    """Begin the request of a new run, with its settings. The caller adds its tasks, and calls `finish`."""
    notices: list[Event] = []

    def warn(text: str) -> None:
        notices.append(Notice(text=text))

    policy, settings = call.policy, read_settings(repo.inputs, flags, warn)
    if "checks" not in settings.model_fields_set and (policy.prepares_landing or "exec" in policy.explicit):
        from harness.detect.fallback import with_drafted_checks

        settings = with_drafted_checks(repo, tip, settings, warn)
    _limit_depth(settings)
    if onto and not (policy.delivery.push or policy.only_answers):
        _warn_if_behind(repo, onto, warn)
    if not (call.adopts or policy.only_answers):
        _refuse_blocked_prefix(repo, settings.branch_prefix)
    call = call.model_copy(update={"policy": policy.with_settings(dict(settings)).with_options(onto=onto)})
    state = RunState(id=secrets.token_hex(3), call=call, onto=onto, base=tip)
    return RunRequest(repo, settings, state, notices)


def for_tasks(
    project: OpenProject, call: Call, flags: SettingFlags, given: Sequence[Task], start: Path
) -> RunRequest:
    """Make the request of a `run` or an `ask` that was started in the folder `start`."""
    repo, journal, asked = project.repo, project.journal, call.policy
    if bool(given) == bool(call.goal):
        problem = "Give tasks or a goal, not both." if given else "There is nothing to do."
        example = '"a task" "another", or --plan FILE, or --goal TEXT'
        if asked.only_answers:
            example = '"a question"'
        raise HarnessError(problem, f"For example: harness {asked.command} {example}")
    onto, tip = find_target(repo, asked.onto, needed=not asked.only_answers, push=asked.delivery.push)
    request = new_request(repo, call, flags, onto, tip)
    call = request.state.call
    call.folder = _tracked_folder(repo, tip, start)
    specs = complete(_redacted(request, given)) if given else []
    call.after = [_earlier_task(journal, name, request).shown_name for name in call.after]
    for name in {name for spec in specs for name in spec.after if is_full_name(name)}:
        if _earlier_task(journal, name, request).shown_name != name:
            raise HarnessError(f"`after` has {name!r}, which is not a RUN/ID.", "See them with: harness list")
    policy = call.policy
    if call.tries and not (policy.writer.backend or policy.writer.model):  # The first also plans and reviews.
        policy = policy.with_options(**_tried(call.tries[0]))
    call.policy = request.with_backends(policy, writes=not (specs and all(spec.backend for spec in specs)))
    request.events += new_tasks(request.state.id, specs, call)
    _note_uncommitted(request)
    return request.finish(call.policy)


def _tracked_folder(repo: Repository, commit: str, start: Path) -> str:
    """Return the nearest folder at or above `start` that a commit has. The root is empty."""
    start = start.resolve()
    inside = start.relative_to(repo.root) if start.is_relative_to(repo.root) else Path()
    for folder in map(Path.as_posix, [inside, *inside.parents][:-1]):
        if folder.isprintable() and objects.find(repo.git, f"{commit}:{folder}"):
            return folder
    return ""


def new_tasks(run: str, specs: Sequence[Task], call: Call, decisions: Sequence[str] = ()) -> list[TaskAdded]:
    """Return the events that make these tasks in a run, or under `--try` their competing tasks.

    Each also comes after the call's `--after`. `decisions` are the planner's.
    """
    numbers = range(1, len(call.tries) + 1)
    ids = {spec.id: [f"{spec.id}.{number}" for number in numbers] or [spec.id] for spec in specs}

    def full_names(given: list[str]) -> list[str]:
        return [name if is_full_name(name) else f"{run}/{name}" for name in given]

    added = []
    for spec in specs:
        after = [*(one for name in spec.after for one in ids.get(name, [name])), *call.after]
        event = TaskAdded(
            run=run,
            spec=spec.model_copy(update={"after": after}),
            after=full_names(after),
            policy=call.policy,
            decisions=[*decisions],
            folder=call.folder,
        )
        if not call.tries:
            added.append(event.of(f"{run}/{spec.id}"))
        for name, tried in zip(ids[spec.id], call.tries, strict=False):
            fields = {
                "spec": event.spec.model_copy(update={"id": name, "backend": None}),
                "policy": _competing_policy(call.policy, tried),
                "competes_for": spec.id,
                "competitors": full_names(ids[spec.id]),
            }
            added.append(event.model_copy(update=fields).of(f"{run}/{name}"))
    return added


def _competing_policy(policy: Policy, tried: str) -> Policy:
    """Return the policy of one `--try`: its own backend and model, and the reviewer that they all share."""
    own = policy.with_options(
        **_tried(tried),
        review_backend=policy.reviewer_backend,
        review_model=policy.model_for(AgentRole.REVIEWER, policy.reviewer_backend),
    )
    return own.model_copy(update={"explicit": policy.explicit | {"backend", "model"}})


def _tried(given: str) -> dict[str, str | None]:
    """Return the backend and the model of one `--try`. A model's own name may have colons too."""
    backend, _, model = given.partition(":")
    if not backend.strip():
        raise HarnessError(
            f"--try {given!r} names no backend.", "Give BACKEND or BACKEND:MODEL, such as: codex"
        )
    return {"backend": backend, "model": model or None}


def for_person(repo: Repository, name: str, onto: str | None = None) -> RunRequest:
    """Make the request of an `open`: one task, with no agent."""
    onto, tip = find_target(repo, onto, needed=False)
    if not onto:
        raise HarnessError("HEAD is detached, so there is no branch to land on.", "Switch to a branch first.")
    request = new_request(repo, call_for("open", Flags()), {}, onto, tip)
    call = request.state.call
    call.policy = call.policy.with_options(backend=None)
    request.events += new_tasks(request.state.id, complete([Task(id=name, prompt=name)]), call)
    _note_uncommitted(request)
    return request.finish(call.policy)


def for_follow_up(repo: Repository, landed: TaskState, message: str) -> RunRequest:
    """Make the request of a new task that goes on from a landed one, as that one's own run asked."""
    policy = landed.own_policy.overridden_by(landed.policy_for_message("run")).with_options(intent=None)
    onto, tip = find_target(repo, policy.onto, needed=True, push=policy.delivery.push)
    if onto and _is_yet_to_be_pulled(repo, landed, onto, tip):
        raise HarnessError(
            f"{landed.name} was merged on GitHub, and your {onto} does not have it yet. "
            "A follow-up would start without its code.",
            f"Run `git pull` on {onto}, then send the message again.",
        )
    request = new_request(repo, Call(policy=policy, folder=landed.origin.folder), policy.as_flags, onto, tip)
    prompt = (
        f"{message}\n\nThis follows up on a change that has landed, which was for:\n\n{landed.spec.prompt}"
    )
    spec = landed.spec.model_copy(update={"prompt": prompt, "accept": [], "after": []})
    run, call = request.state.id, request.state.call
    call.policy = request.with_backends(call.policy, writes=not spec.backend)
    (added,) = new_tasks(run, [spec], call, landed.origin.decisions)
    request.events += [
        added.model_copy(update={"follows": landed.name}),
        UserMessage(text=message).of(f"{run}/{spec.id}"),
    ]
    _note_uncommitted(request)
    return request.finish(call.policy)


def _is_yet_to_be_pulled(repo: Repository, task: TaskState, onto: str, tip: str) -> bool:
    """Return whether the target lacks a task's merged pull request, and a pull would bring commits."""
    if not task.delivery.pull_request or task.delivery.landed:
        return False
    from harness.landing.landed import Work, holds
    from harness.pull_requests.push import Remote

    if holds(repo, tip, Work.of(task)):
        return False
    theirs = Remote.of(repo, onto).tip(onto)
    return theirs is not None and not repo.contains(tip, theirs)


def for_resume(project: OpenProject, run: str | None) -> RunRequest:
    """Make the request of a run that goes on: with today's accounts, confinement, `notify` and budgets."""
    repo, state = project.repo, read_run(project.journal, run)
    stored = Settings.model_validate(state.settings)
    tip = repo.branches().get(state.onto or "", state.base)
    repo = repo.judging(tip, [task.change.commit for task in state.tasks.values() if task.change.commit])
    now = read_settings(repo.inputs, {})
    # Only a higher number counts: a limit that is not set now may have come from an environment variable or a
    # keyword.
    raised = {
        name: getattr(now, name)
        for name in now.model_fields_set.intersection(get_args(Budget))
        if getattr(stored, name) is not None and (getattr(now, name) or 0) > getattr(stored, name)
    }
    # The journal has no secret of `[env]`, so those are today's too.
    env = {name: now.env.get(name, was) if REFERENCE.search(was) else was for name, was in stored.env.items()}
    todays = {name: getattr(now, name) for name in ("providers", "notify", "fallback", "max_wait")}
    todays["env"] = env
    settings = still_confined(stored, now, repo.root).model_copy(update=todays | raised)
    return RunRequest(repo, settings, state, raised=raised)


def depth() -> tuple[int, int | None]:
    """Return how deeply this process is nested under agents, and the depth limit that it inherits."""
    level, _, limit = os.environ.get("HARNESS_DEPTH", "").partition("/")
    return int(level) if level.isdecimal() else 0, int(limit) if limit.isdecimal() else None


def _limit_depth(settings: Settings) -> None:
    """Lower `max_depth` to that of the agents above this process, and raise if this one is too deep."""
    level, limit = depth()
    if limit is not None:
        settings.max_depth = min(settings.max_depth, limit)
    if level > settings.max_depth:
        raise HarnessError(
            f"An agent at depth {level - 1} started this command, and `max_depth` is {settings.max_depth}.",
            "Do the work in this agent. Only the user can raise max_depth.",
        )


def _warn_if_behind(repo: Repository, onto: str, warn: Callable[[str], None]) -> None:
    if (upstream := Upstream.of(repo, onto)) and (behind := upstream.ahead_and_behind()[1]):
        lacks = f"{onto} is {counted(behind, 'commit')} behind {upstream.name}."
        warn(f"{lacks} To build on that, run `git pull` first, or use --push.")


def _refuse_blocked_prefix(repo: Repository, prefix: str) -> None:
    blocking = prefix.rpartition("/")[0]
    if blocking and repo.resolve(f"refs/heads/{blocking}"):
        raise HarnessError(
            f"Git cannot make branches under {prefix} while there is a branch {blocking!r}.",
            'Set another prefix in harness.toml, such as: branch_prefix = "agents/"',
        )


def _redacted(request: RunRequest, given: Sequence[Task]) -> Sequence[Task]:
    """Take secrets out of the prompts, before ids and branch names are made from them."""
    if not any(not task.id and re.search(r"\S{16}", task.prompt) for task in given):
        return given
    redact = secrets_of(request.repo, request.settings, request.state.base).redact
    return [task.model_copy(update={"prompt": redact(task.prompt)}) for task in given]


def _note_uncommitted(request: RunRequest) -> None:
    repo = request.repo
    dirty = uncommitted(repo.git, untracked=True) if repo.root != repo.common else []
    if left_out := [path for path in dirty if not path.startswith(READ_IN_PLACE)]:
        request.events.append(
            Notice(text=f"Your uncommitted changes are left out of this run: {format_names(left_out)}")
        )


def _earlier_task(journal: Journal, given: str, request: RunRequest) -> TaskState:
    """Return the task of another run that new ones are to come after."""
    if not (name := tasks.name_of(journal, given)):
        raise tasks.unknown_task(journal, given)
    if note := tasks.ambiguous_id_note(journal, given, name):
        request.events.append(Notice(text=note, warning=False))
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
    gate.require_nothing_unpushed(upstream)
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
