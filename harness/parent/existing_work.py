"""The request of a `review` or a `merge`: existing work, its target and its policy. Nothing is changed."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from harness.core.errors import HarnessError
from harness.core.events import Event, Notice, Source, TaskAdded, TaskEnded, UserMessage
from harness.core.policy import Call, Policy
from harness.core.tasks import State, Task, prompt_for_unexplained
from harness.core.wording import format_names
from harness.journal.landings import History, landing_history
from harness.journal.store import Journal
from harness.journal.task_state import TaskState, review_name
from harness.landing import gate
from harness.landing.landed import Work, holds_whole
from harness.landing.own_change import Base, Branch, base_of, dropped_by_rewrite
from harness.parent.branches import RefResolver, ResolvedRef
from harness.parent.request import OpenProject, RunRequest, SettingFlags, find_target, new_request
from harness.parent.review_bases import compare
from harness.parent.selection import select
from harness.parent.worktree_source import HoldsPrivateFile, left_by_branches
from harness.repo.diffs import messages
from harness.repo.fast_forward import checkout_of
from harness.repo.repository import Repository
from harness.repo.traces import ByHand, done_by_hand
from harness.repo.trees import changes, preload_changes


def for_branches(
    project: OpenProject,
    call: Call,
    flags: SettingFlags,
    names: Sequence[str],
    message: str | None = None,
    *,
    writes: bool = False,
) -> RunRequest:
    """Make the request of a `review`, whose policy's `onto` is any ref, or of a `merge`.

    With a message, or with `writes`, the work gets a writer.
    """
    repo, journal = project.repo, project.journal
    policy, onto = call.policy, call.policy.onto
    left_out: list[str] = []
    seen = journal.latest()
    if policy.only_reviews:
        resolver = RefResolver(repo, journal, uncommitted=True)
        comparison = compare(resolver, onto, names)
        refs, tip, trusted, onto = comparison.refs, comparison.tip, comparison.settings_from, None
        for ref in refs:
            if isinstance(ref.problem, HoldsPrivateFile):
                raise ref.problem
    else:
        resolver = RefResolver(repo, journal, exclude=onto or repo.current_branch())
        selection = select(resolver, names)
        refs, left_out = selection.refs, list(selection.left_out.values())
        onto = onto or _base_of_pull_requests(refs) or _other_target(repo, refs)
        onto, tip = find_target(repo, onto, needed=True, push=policy.delivery.push)
        _refuse_running(refs)
        for ref in refs:
            gate.require_whole_source(
                ref.problem, of_person=bool(ref.reading), for_writer=message is not None
            )
        works = {ref.branch: (ref.commit, ref.edits) for ref in refs if ref.branch and not ref.own}
        gate.require_whole_source(left_by_branches(repo, works, tip), of_person=True, for_writer=False)
        repo, trusted = _judging_checkout(repo, onto, refs), tip
    _refuse_for_pull_requests(policy, refs)
    repo = repo.judging(trusted, [ref.commit for ref in refs])
    request = new_request(repo, call, _with_shared_checks(policy, flags, refs), onto, tip)
    request.events += [Notice(text=note, warning=False) for note in resolver.notes]
    request.events += [Notice(text=note) for note in left_out]
    _adopt(request, resolver, refs, writes=writes or message is not None)
    added = [event for event in request.events if isinstance(event, TaskAdded)]
    if policy.only_reviews:
        for source in filter(None, (event.source for event in added)):
            source.compared_with = comparison.branch
    if message is not None:
        message_events = [*_undelivered_failure(refs[-1], added[-1]), UserMessage(text=message)]
        request.events += [event.of(added[-1].task_name or "") for event in message_events]
    request.journal_seen = seen
    return request.finish(added[0].policy if added else request.state.policy)


def _undelivered_failure(ref: ResolvedRef, added: TaskAdded) -> list[Event]:
    """Return this commit's last failure, so that the writer gets it together with the message."""
    task, source = ref.task, added.source
    if not (task and source and source.commit == task.change.commit and not source.edited):
        return []
    failure = task.attempts.current.failure
    return [failure.model_copy(update={"run": added.run, "time": added.time})] if failure else []


def adopt_again(
    repo: Repository, journal: Journal, task: TaskState, policy: Policy, message: str | None
) -> list[Event]:
    """Return the events that make a task's own run adopt its current work again."""
    resolver = RefResolver(repo, journal, exclude=policy.onto)
    ref = resolver.of_task(task)
    gate.require_whole_source(ref.problem, of_person=True, for_writer=message is not None)
    onto, tip = find_target(repo, policy.onto, needed=True, push=policy.delivery.push)
    base = _base_of(resolver, landing_history(journal, onto), done_by_hand(repo, onto), tip, ref, [])
    source, _ = _source(policy, resolver, ref, base, writes=message is not None)
    source.stacks_on = task.change.stacks_on
    added = TaskAdded(
        run=task.progress.run, spec=task.spec, policy=policy, source=source, after=task.progress.after
    )
    message_events = [UserMessage(run=task.progress.run, text=message)] if message else []
    return [event.of(task.name) for event in (added, *message_events)]


def _refuse_running(refs: list[ResolvedRef]) -> None:
    for ref in refs:
        if ref.task and not ref.task.state.ended and not ref.task.policy.only_reviews:
            raise HarnessError(
                f"Task {ref.id!r} is still running, in run {ref.task.progress.run}.",
                f"Wait, or run: harness stop {ref.task.name}",
            )


def _refuse_for_pull_requests(policy: Policy, refs: list[ResolvedRef]) -> None:
    for ref in refs:
        if policy.review.post and (ref.own or not ref.pull):
            raise HarnessError(
                f"{ref.branch or ref.id} is not a pull request, so --post has nowhere to put its review.",
                "Name one, such as: harness review pr:12 --post",
            )
        if policy.proposes and ref.pull and not ref.own:
            raise HarnessError(f"{ref.id} is a pull request already.", "Leave out --pr.")


def _base_of_pull_requests(refs: list[ResolvedRef]) -> str | None:
    """Return the branch that the pull requests among these are to go into."""
    bases = {ref.pull.base for ref in refs if ref.pull}
    if len(bases) > 1:
        raise HarnessError(
            f"These pull requests go into different branches: {format_names(bases)}.",
            "Merge them one at a time, or name the target with --onto.",
        )
    return next(iter(bases), None)


def _other_target(repo: Repository, refs: list[ResolvedRef]) -> str | None:
    """Return where a `merge` lands when the current branch is itself among what it merges."""
    current = repo.current_branch()
    if not (current and (ref := next((one for one in refs if one.branch == current), None))):
        return None
    branches, mains = repo.branches(), repo.main_branches()
    if ref.own and ref.own.policy.onto in branches:
        return ref.own.policy.onto
    if current in mains and ref.edits:
        raise HarnessError(
            f"This is the checkout of {current}, so its files cannot be merged into it.",
            "Commit them with git, or name another branch with --onto.",
        )
    return None if current in mains else next((name for name in mains if name in branches), None)


def _judging_checkout(repo: Repository, onto: str | None, refs: list[ResolvedRef]) -> Repository:
    """Return the checkout whose settings count: the target's, when this one has none or is being merged."""
    folder = checkout_of(repo, onto) if onto else None
    if folder is None or folder == repo.root or not (folder / "harness.toml").exists():
        return repo
    merged = any(ref.branch and ref.branch == repo.current_branch() for ref in refs)
    return Repository.find(folder) if merged or not (repo.root / "harness.toml").exists() else repo


def _policy_of(ref: ResolvedRef, call: Policy) -> Policy:
    """Return the call's policy, with the options of the task's own run wherever the call has none."""
    policy = ref.task.own_policy.overridden_by(call) if ref.task and ref.as_task else call
    return policy if ref.selected == "named" else policy.model_copy(update={"persistent": False})


def _carried_checks(policy: Policy, call: Policy) -> list[str] | None:
    return policy.checks if "checks" in policy.explicit - call.explicit else None


def _with_shared_checks(call: Policy, flags: SettingFlags, refs: list[ResolvedRef]) -> SettingFlags:
    """Add an earlier `--check` to the flags only if all of the work had it, since it replaces `checks`."""
    first, *others = (_carried_checks(_policy_of(ref, call), call) for ref in refs)
    return {"checks": first, **flags} if first is not None and all(one == first for one in others) else flags


def _adopt(request: RunRequest, resolver: RefResolver, refs: list[ResolvedRef], *, writes: bool) -> None:
    """Add the events by which the run adopts this work. Work that has no task yet gets one."""
    run, call, merging = request.state, request.state.policy, request.state.call.takes_over
    history = landing_history(resolver.journal, run.onto or resolver.target)
    names = {ref.key: ref.task.shown_name if ref.task else f"{run.id}/{ref.id}" for ref in refs}
    by_hand = done_by_hand(resolver.repo, run.onto or resolver.target)
    landed_commits = {past.part.commit for past in history}

    def find_base(index: int) -> Base:
        ahead = refs[:index] if call.delivery.strategy != "merge" else []
        tip = run.base if merging else refs[index].base_tip or run.base
        return _base_of(resolver, history, by_hand, tip, refs[index], ahead)

    with ThreadPoolExecutor(4) as threads:
        bases = list(threads.map(find_base, range(len(refs))))
        pairs = [(base.commit, ref.commit) for base, ref in zip(bases, refs, strict=True)]
        preload_changes(resolver.repo.git, pairs)
        sources = list(threads.map(partial(_source, call, resolver, writes=writes), refs, bases))
    for ref, base, (source, prompt) in zip(refs, bases, sources, strict=True):
        name, was_merged = names[ref.key], ref.task and ref.task.state == State.MERGED
        if base.left_out:
            cause = f"{ref.id} builds on work that has landed and was undone, up to {base.commit[:8]}."
            request.events.append(Notice(text=f"{cause} Only its own change counts."))
        if merging and ref.branch and not (ref.own or base.lost or ref.edits or writes):
            dropped = dropped_by_rewrite(
                resolver.repo, history, run.base, Branch(ref.id, ref.commit), base.commit, by_hand
            )
            if dropped and ref.selected == "glob":
                text = f"{ref.id} is left out: it was rewritten after it landed. Name it to see what to do."
                request.events.append(Notice(text=text))
                continue
            gate.require_nothing_dropped(ref.branch, run.onto or "", dropped)
        unasked = ref.selected == "glob" and not ref.own
        if merging and base.lost and (was_merged or unasked or not ref.task) and not source.edited:
            lacks = f"{ref.id} has landed before, but {run.onto} no longer has all of its change."
            outcome = (
                "It is left out: name it to land it again." if ref.selected == "glob" else "It lands again."
            )
            request.events.append(Notice(text=f"{lacks} {outcome}"))
            if ref.selected == "glob":
                continue
        policy = request.with_backends(_policy_of(ref, call), writes=writes)
        spec = ref.own.spec if ref.own else Task(id=ref.id, prompt=prompt or prompt_for_unexplained(ref.id))
        if ref.own and prompt:
            spec = spec.model_copy(update={"prompt": prompt})
        # A task that was dropped or reverted counts only where this call names it too.
        earlier = [*ref.own.builds_on, ref.own.origin.follows] if ref.own else []
        named = [one for one in earlier if one in names]
        below = [base.on, *(task.name for task in resolver.below(ref)), *named] if merging else []
        keys = [key for key in dict.fromkeys(below) if key]
        # It waits only for what this run has too. What was left out keeps it from landing.
        source.stacks_on = [names.get(key, key) for key in keys]
        after = [names[key] for key in keys if key in names]
        further = _carried_checks(policy, call) or []
        checks = list(dict.fromkeys([*spec.checks, *further])) if merging else []
        spec = spec.model_copy(
            update={
                "prompt": policy.review.intent or ref.intent or spec.prompt,
                "checks": checks,
            }
        )
        decisions = ref.task.origin.decisions if ref.task else []
        added = TaskAdded(
            run=run.id, spec=spec, policy=policy, source=source, after=after, decisions=decisions
        )
        if policy.only_reviews:
            added.subject, name = name, review_name(run.id, name)
        request.events.append(added.of(name))
        had_changes = (
            (ref.own.change.files or ref.own.delivery.landings)
            if ref.own
            else base.pinned or ref.commit in landed_commits
        )
        if merging and base.commit == ref.commit and had_changes and not (source.edited or writes):
            request.events.append(TaskEnded(state=State.MERGED).of(name))


def _base_of(
    resolver: RefResolver,
    history: History,
    by_hand: ByHand,
    tip: str,
    ref: ResolvedRef,
    ahead: list[ResolvedRef],
) -> Base:
    if ref.edits and ref.merging:  # Its files have the other parents' changes too.
        ref = replace(ref, commit=resolver.with_files(ref.commit, ref.edits, ref.merging))
    started_at = ref.own.change.base if ref.own else None
    branch = Branch(ref.id, ref.commit, started_at, bool(ref.edits), {one.commit: one.key for one in ahead})
    return base_of(resolver.repo, history, tip, branch, by_hand)


def _has_landed(resolver: RefResolver, ref: ResolvedRef, base: Base) -> bool:
    """Return whether work to review is a task's own change, with nothing of it left to land."""
    repo, task = resolver.repo, ref.task
    if not task or task.policy.only_reviews or ref.commit != task.change.commit:
        return False
    if base.commit == ref.commit:
        return True
    if task.state != State.MERGED:
        return False
    branches = repo.branches()
    if resolver.target != task.policy.onto and resolver.target in branches:
        return False  # It can still land on that one.
    tip = branches.get(task.policy.onto or "")
    return task.policy.proposes or bool(tip and holds_whole(repo, tip, Work.of(task)))


def _source(
    policy: Policy, resolver: RefResolver, ref: ResolvedRef, base: Base, *, writes: bool
) -> tuple[Source, str]:
    """Return the work as the run adopts it, and what its commit messages say that it is for."""
    repo, task, own, commit = resolver.repo, ref.task, ref.own, ref.commit
    landed = policy.only_reviews and _has_landed(resolver, ref, base)
    if (
        task
        and commit == task.change.commit == base.commit
        and not ref.edits
        and (landed or not policy.only_reviews)
    ):
        if not writes:
            base = Base(task.change.base)  # It has landed, and what it landed can still be read.
        elif (
            task.change.files
        ):  # A writer's work is measured against what has landed, even if it amends that.
            base = Base(commit, pinned=True)
    elif ref.edits and policy.dry_run:
        commit = resolver.with_files(commit, ref.edits, ref.merging)
    elif own and ref.edits and not ref.reading and commit in (own.change.commit, own.change.base):
        # The files may hold an update that no commit has yet.
        base = Base(own.change.base, own.change.pinned)
    source = Source(
        commit=commit,
        base=base.commit,
        files=list(changes(repo.git, base.commit, commit)),
        branch=ref.branch,
        selected=ref.selected,
        run=task.progress.run if task and ref.as_task and not task.policy.only_reviews else None,
        by_writer=bool(own and (own.change.by_writer or ref.commit != own.change.commit)),
        pinned=base.pinned,
        risks=own.risks if own else [],
        sides=own.sides if own else None,
        edited=bool(ref.edits) and not policy.dry_run,
        reading=ref.reading,
        with_copy=ref.with_copy,
        landed=landed,
    )
    if source.edited and ref.reading and ref.edits:
        source.files_of = resolver.with_files(commit, ref.edits, ref.merging)
    # A person's task has only a name, until they have made a commit of their own.
    unexplained = not own or (own.origin.policy.writer.kind == "person" and commit != own.change.commit)
    return source, "\n\n".join(messages(repo.git, base.commit, commit) if unexplained else [])
