"""The `commit` step: reading what the writer left, and committing it if it may go on."""

from harness.core.errors import HookRejected
from harness.core.events import AttemptFailed, Committed, Notice, StepStarted
from harness.core.patterns import matches
from harness.core.results import Review
from harness.core.threads import in_thread
from harness.core.wording import format_names
from harness.journal.task_state import TaskState
from harness.journal.verdicts import HOOK, Verdict, record_verdict, standing_refusals, verdicts_on
from harness.landing import gate, refusals
from harness.landing.candidates import stale_keys
from harness.landing.landed import Work, was_landed_by_hand
from harness.landing.moves import Submission
from harness.landing.regeneration import RegenerationFailed, regenerated
from harness.landing.strategies import message_from_prompt, people_in
from harness.locks.leases import lease_keys
from harness.merging.resolution import dropped_elsewhere, markers_kept, one_sided, with_update
from harness.parent import feedback
from harness.parent.context import Run
from harness.parent.task_worktree import TaskWorktree
from harness.process.redaction import known
from harness.repo.commit_message import CommitMessage
from harness.repo.history import PUBLISHED, first_attempt, next_parents
from harness.repo.repository import Repository
from harness.repo.trees import changes, merge_commits
from harness.reviewing.citations import missing_artifacts
from harness.worktrees import guards
from harness.worktrees.ignored import hidden_source, save_hidden
from harness.worktrees.setup_files import without_includes
from harness.worktrees.worktree import Worktree


class _RefusedByHook(Exception):
    def __init__(self, verdict: Review, about_message: bool) -> None:
        self.verdict, self.about_message = verdict, about_message


async def commit(run: Run, task: TaskState, task_worktree: TaskWorktree) -> AttemptFailed | None:
    """Commit the writer's files, even if it gave up, so that its branch has them."""
    worktree = await task_worktree.open()
    head, tree = await worktree.head(), await worktree.snapshot()
    moved = head not in (task.change.base, task.change.commit)
    # While an update's merge is in progress, HEAD lacks the base although the files have it.
    astray = moved and task.change.base not in worktree.files.git_dir.merging()
    base = await in_thread(_base, run, task, head) if astray else task.change.base
    if (placed := task.checkout.placed_base) and placed != base:
        base = await in_thread(_base_with_update, run.repo, base, placed, worktree)
    if placed == base:
        tree = await _finish_update(run, task, worktree, base, tree)
    if task.change.commit and base == task.change.base:
        base = await in_thread(_base_after_hand_landing, run, task, tree)
    if moved or (task.attempts.current.edited and not task.person.reading):
        earlier_commit = task.change.commit if moved else task.change.external_commit
        includes = worktree.config.includes
        tree = await in_thread(without_includes, run.repo, includes, [base, earlier_commit or base], tree)
    if failure := await _ignored_source(run, worktree, base, tree):
        return failure
    if failure := await in_thread(_unfit, run, task, base, tree):
        return failure
    if not _gave_up(task) and not await _take_leases(run, task, task_worktree, base, tree):
        return None
    try:
        if task.checkout.regenerate:
            tree = await regenerated(run.repo, run.settings, run.pool, tree, base, task.checkout.regenerate)
            await worktree.restore(tree)
        made, message = await _commit(run, task, worktree, base, tree)
    except _RefusedByHook as error:
        failure = feedback.refused(refusals.refused_by(task, [error.verdict]))
        return failure.model_copy(update={"message_refused": error.about_message})
    except RegenerationFailed as error:
        return feedback.not_regenerated(error.message)
    files = list(await in_thread(changes, run.repo.git, base, made))
    _note_missing_artifacts(run, task, worktree, files)
    _lift_hook_refusal(run, made)
    if made != head and (earlier := verdicts_on(run.recorder.journal, head)):
        for review in await in_thread(gate.refusals_after_update, run.repo, earlier, head, base, made):
            record_verdict(run.recorder.journal, Verdict(review=review, base=base))
    work = Submission.of_commit(run.recorder.journal, task.name, base, made, run.reviewers(task))
    refusal = await in_thread(gate.ask_before_review, run.repo, work)
    # The files were searched above. A writer's own commits have messages too, which it can still change.
    if moved and not (refusal or task.attempts.current.edited):
        refusal = await in_thread(gate.known_secret, run.repo, base, made, committed=False, tip=run.tip)
    failure = feedback.refused(refusal) if refusal else None
    by_writer = moved or bool(task.attempts.commit_message)
    run.record(
        task,
        Committed(commit=made, base=base, files=files, by_writer=by_writer, message=message, failure=failure),
    )
    return None


async def _commit(run: Run, task: TaskState, worktree: Worktree, base: str, tree: str) -> tuple[str, str]:
    """Commit the files. Return the commit, and the whole change's message if the hooks have seen one."""
    repo = run.repo
    heads = await worktree.call(worktree.files.parents)
    parents = await in_thread(_parents, run, task, heads, base, tree)
    squashed_trailers = (
        await in_thread(people_in, repo, *heads, "--not", *parents) if parents != heads else []
    )
    own = (
        CommitMessage.parse(task.attempts.commit_message)
        if task.attempts.commit_message
        else message_from_prompt(task.spec)
    )
    mark = task.origin.item.mark if task.origin.item and task.origin.item.file else None
    message = own.with_trailers(squashed_trailers).for_item(mark).for_task(task.id, run.state.id)
    hooked_tree, hooked_message = await _run_hooks(run, worktree, tree, message, parents)
    made = await worktree.call(worktree.files.commit, hooked_tree, parents, hooked_message)
    if made != parents[0]:
        return made, hooked_message.rstrip() + "\n"
    if not task.attempts.reworded:
        return made, ""
    # The writer has committed all by itself. A squash and a pull request's title still use its message.
    return made, (await _run_hooks(run, worktree, tree, message, [base]))[1]


async def _run_hooks(
    run: Run, worktree: Worktree, tree: str, message: str, parents: list[str]
) -> tuple[str, str]:
    """Run the commit hooks. Their refusal is recorded and raised, unless a person has approved that work."""
    try:
        return await worktree.run_hooks(tree, message, parents)
    except HookRejected as error:
        head, left = await worktree.head(), await worktree.snapshot()  # A formatter may have changed it.
        judged = head if left == await in_thread(run.repo.tree, head) else left
        if gate.approved_by_person(verdicts_on(run.recorder.journal, judged)):
            return tree, message
        verdict = feedback.hook_verdict(error, judged)
        record_verdict(run.recorder.journal, Verdict(review=verdict))
        raise _RefusedByHook(verdict, error.about_message) from error


def _lift_hook_refusal(run: Run, commit: str) -> None:
    """Record that the hooks have now accepted a commit, if they refused it before."""
    journal = run.recorder.journal
    if any(review.reviewer == HOOK for review in standing_refusals(verdicts_on(journal, commit))):
        accepted = Review(status="ok", verdict="approve", reviewer=HOOK, commit=commit)
        record_verdict(journal, Verdict(review=accepted))


def _gave_up(task: TaskState) -> bool:
    return task.attempts.current.result is not None and task.attempts.current.result.status != "ok"


def _base(run: Run, task: TaskState, head: str) -> str:
    """Return the base of a task's change after its writer has merged, rebased or reset the branch."""
    shared = run.repo.merge_base(head, run.tip())
    # The last attempt's history may have commits of the target whose change was undone, or left behind.
    had = shared and task.change.commit and run.repo.contains(task.change.commit, shared)
    if had and task.change.pinned:
        return task.change.base
    newer = shared and not had and run.repo.contains(shared, task.change.base)
    behind = not run.repo.contains(head, task.change.commit or task.change.base) and not run.repo.contains(
        head, task.change.base
    )
    return shared if shared and (newer or behind) else task.change.base


def _base_after_hand_landing(run: Run, task: TaskState, tree: str) -> str:
    """Return the last attempt if a person has landed it, or else the task's base.

    Measured from the old base, the files would not show what they take back of that attempt.
    """
    last = task.change.commit
    if not last or task.policy.proposes or tree == run.repo.tree(last):
        return task.change.base
    return last if was_landed_by_hand(run.repo, run.tip(), Work.of(task), task.id) else task.change.base


def _base_with_update(repo: Repository, base: str, placed: str, worktree: Worktree) -> str:
    """Return the base of files into which an earlier command merged `placed`, and left that unfinished."""
    has_it = any(repo.contains(head, placed) for head in worktree.files.parents())
    return placed if has_it and not repo.contains(base, placed) else base


async def _finish_update(run: Run, task: TaskState, worktree: Worktree, base: str, tree: str) -> str:
    """Put an update back into the files if its merge was called off, as `git merge --abort` or `reset` does.

    Committed on the new base without it, they would take back all that has landed meanwhile.
    """
    last, updated, met = task.change.commit, task.checkout.placed_tree, task.resolution.conflict
    if not (last and updated):
        return tree
    heads = await worktree.call(worktree.files.parents)
    if base in heads or await in_thread(lambda: any(run.repo.contains(head, base) for head in heads)):
        return tree
    in_conflict = met.paths if met and met.marked == updated else []
    whole = await in_thread(with_update, run.repo, last, updated, tree, in_conflict)
    await worktree.merge_in(base, whole)
    return whole


async def _ignored_source(run: Run, worktree: Worktree, base: str, tree: str) -> AttemptFailed | None:
    """Save the new source files that git ignores, and return why the rest must not go on without them."""
    hidden = await worktree.call(hidden_source, worktree.files, base, tree)
    if not (hidden := [path for path in hidden if not matches(run.settings.keep, path)]):
        return None
    return feedback.ignored_source(hidden, await worktree.call(save_hidden, worktree.files, tree, hidden))


def _unfit(run: Run, task: TaskState, base: str, tree: str) -> AttemptFailed | None:
    """Return why these files may not even be committed, if so."""
    repo, met, earlier = run.repo, task.resolution.conflict, task.change.commit
    refusal = gate.conflict_markers(repo, base, tree) or gate.left_in_submodules(repo, task, base, tree)
    if met and not refusal and not (earlier and repo.contains(earlier, task.change.base)):
        kept = markers_kept(repo, met.marked, tree, met.trees, met.paths)
        refusal = refusals.markers_left(kept) if kept else None
    if not refusal and known().spellings:
        refusal = gate.known_secret(
            repo, base, repo.scratch_commit(tree, [base]), committed=False, tip=run.tip
        )
    if refusal:
        return feedback.refused(refusal)
    # Only a writer that knows the whole task may decide that one side is enough.
    if met and task.attempts.current.rework.short and not _gave_up(task):
        versions = (repo, met.marked, tree, met.trees, met.paths)
        if dropped := [*one_sided(*versions), *dropped_elsewhere(*versions)]:
            return feedback.side_dropped(dropped)
    # Said once, since the task may be to commit such a folder, and before .gitignore comes too late for it.
    if not _gave_up(task) and not task.attempts.redos:
        folders = guards.dependency_folders(repo.git, base, tree)
        if new := [
            name for name in folders if not any(path.startswith(f"{name}/") for path in task.change.files)
        ]:
            return feedback.dependency_folders(new)
    return None


def _parents(run: Run, task: TaskState, heads: list[str], base: str, tree: str) -> list[str]:
    """Return the next commit's parents. Commits that are someone else's or published are never squashed."""
    if heads == [base] and not task.change.commit:
        return heads
    tip = run.tip()
    fixed = [] if _left_behind(run.repo, base, run.repo.merge_base(heads[0], tip), tree) else [tip]
    if task.change.external_commit:
        fixed.append(task.change.external_commit)
    # Work on a base that was replaced would bring that base's history along.
    if (
        (given := task.source)
        and task.change.as_given
        and not given.edited
        and run.repo.contains(base, given.base)
    ):
        fixed.append(given.commit)
    if task.person.reading:
        fixed += [task.person.reading.head, *task.person.reading.merging]
    if task.person.made and task.person.made.landed_as:
        fixed.append(task.person.made.commit)
    if task.delivery.pull_request:
        fixed += PUBLISHED
    reword = task.attempts.reworded and first_attempt(run.repo, task.id, base, heads[0]) == heads[0]
    asked = users_words(task) if task.attempts.current.result else None
    return next_parents(run.repo, heads, tree, base, task.change.commit, fixed, reword=reword, asked=asked)


def users_words(task: TaskState) -> str:
    """Return all that the user has said about a task."""
    return "\n".join([task.spec.prompt, *task.spec.accept, *task.inbox.delivered, *task.inbox.messages])


def _left_behind(repo: Repository, base: str, shared: str | None, tree: str) -> bool:
    """Whether the files lack some of what the commits up to `shared` have changed since the base.

    On top of those commits, the work would take their change back when it lands.
    """
    if not shared or repo.contains(base, shared):
        return False
    merged = merge_commits(repo, tree, shared, base)
    return bool(merged.conflicts) or merged.tree != tree


async def _take_leases(run: Run, task: TaskState, task_worktree: TaskWorktree, base: str, tree: str) -> bool:
    """Take the leases for writes that the harness did not see. Return False if the work must be redone."""
    locked = run.settings.locked
    keys = lease_keys(locked, await in_thread(changes, run.repo.git, base, tree)) if locked else set()
    if not keys or task.competing:
        return True
    if wanted := keys - task_worktree.holder.paths:
        run.record(task, StepStarted(step="waiting", detail=f"for the lease on {format_names(wanted)}"))
    gave_way = await run.leases.take(task_worktree.holder, keys)
    onto = await task_worktree.start_point()
    stale = await in_thread(stale_keys, run.repo, run.settings, base, tree, onto.commit)
    if not (stale or gave_way):
        return True
    update = await task_worktree.merge_base_in(tree, give_up=gave_way)
    news = feedback.GAVE_WAY + update.news if gave_way else update.news
    await task_worktree.record_update(update, feedback.stale(update.stale, news))
    return False


def _note_missing_artifacts(run: Run, task: TaskState, worktree: Worktree, files: list[str]) -> None:
    artifacts = task.attempts.current.result.artifacts if task.attempts.current.result else []
    if missing := missing_artifacts(artifacts, files, worktree.path):
        run.emit(
            Notice(text=f"The writer of {task.id!r} names {format_names(missing)}, which is not in its diff.")
        )
