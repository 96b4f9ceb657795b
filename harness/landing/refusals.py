"""The words of the gate's refusals: the cause, what to type, and what the task's writer is told."""

import shlex
from collections.abc import Mapping, Sequence

from harness.core.comments import Comment
from harness.core.errors import HarnessError
from harness.core.evidence import Evidence
from harness.core.landing import Refusal
from harness.core.results import CheckResult, Review
from harness.core.tasks import State
from harness.core.wording import format_names
from harness.journal.task_state import TaskState
from harness.journal.verdicts import HOOK, RefusedCommit
from harness.landing.landed import Unmet
from harness.repo.leaks import Leak
from harness.repo.repository import Repository
from harness.repo.upstream import Upstream
from harness.roles.sections import finding_text, objections

HOOK_OUTPUT = 2_000
"""Characters of a hook's output in a task's reason."""


def _merge(repo: Repository, task: TaskState, first: Sequence[str] = ()) -> str:
    program, verb, *rest = task.merge_command(repo.current_branch())
    return shlex.join([program, verb, *first, *rest])


def _approve(task: TaskState) -> str:
    return f"harness approve {shlex.quote(task.typed_name)}"


def not_asked_for(repo: Repository, task: TaskState, branch: str) -> Refusal:
    return Refusal(
        question="asked",
        reason=f"no command has asked to land this version of it on {branch}",
        next_step=f"To land it, run: {_merge(repo, task)}",
        state=State.READY,
    )


def unconfirmed(task: TaskState) -> Refusal:
    return Refusal(
        question="asked",
        reason="it waits for your approval",
        next_step=_approve(task),
        state=State.READY,
        waits_for_approval=True,
    )


def competitor_landed(repo: Repository, task: TaskState, winner: TaskState) -> Refusal:
    verb = "drop" if winner.delivery.pull_request else "undo"
    return Refusal(
        question="asked",
        reason=f"it competes with {winner.id!r}, which was taken instead",
        next_step=f"To have this one, run: harness {verb} {shlex.quote(winner.name)} && {_merge(repo, task)}",
        state=State.READY,
    )


def ahead_of_upstream(upstream: Upstream, *, diverged: bool) -> HarnessError:
    cause = "has diverged from" if diverged else "is ahead of"
    return HarnessError(
        f"{upstream.branch} {cause} {upstream.name}, and --push does not push your own commits.",
        f"On {upstream.branch}, run `{'git pull --rebase && git push' if diverged else 'git push'}` first.",
    )


def would_publish(remote: str, onto: str, commits: list[str], theirs: str) -> HarnessError:
    return HarnessError(
        f"A pull request would publish your unpushed commits on {onto}: {format_names(commits)}.",
        f"Push them, to any branch: {shlex.join(['git', 'push', remote, onto])}\n"
        f"Or set them aside, on {onto}, and start new work: git branch unpushed && "
        f"git reset --keep {theirs[:12]}",
    )


def brings_declined_work(repo: Repository, task: TaskState, declined: Mapping[str, str]) -> Refusal:
    others = [name for name in declined.values() if name != task.name]
    return Refusal(
        question="asked",
        reason=f"it has the work of {format_names(declined)}, which was closed without a merge",
        next_step=f"To propose that work again, run: {_merge(repo, task, others)}",
        state=State.STOPPED,
    )


def _places(comments: Sequence[Comment]) -> str:
    return format_names(one.place or f"finding {one.number}" for one in comments)


def holds_commented_work(task: TaskState, other: TaskState, comments: Sequence[Comment]) -> Refusal:
    return Refusal(
        question="refused",
        reason=f"it has the change of {other.name}, without a fix for your comment on {_places(comments)}",
        next_step=f"Fix that in it too, or finish {other.name} first. "
        f"To land it as it is, first run: {_approve(task)}",
        state=State.REJECTED,
    )


def comments_ignored(task: TaskState, comments: Sequence[Comment]) -> Refusal:
    return Refusal(
        question="refused",
        reason=f"your comment on {_places(comments)} was neither fixed nor answered",
        next_step=f'Tell its writer more with `harness send {shlex.quote(task.typed_name)} "..."`, '
        f"or accept it as it is: {_approve(task)}",
        state=State.REJECTED,
        for_writer="The code that these comments from the user point at is unchanged, blank lines and "
        "trailing spaces aside, and you have not answered them. "
        "Fix each, or answer it by its number in your result's `replies`.\n"
        + "\n".join(map(finding_text, comments)),
    )


def markers_left(paths: list[str]) -> Refusal:
    return Refusal(
        question="whole",
        reason=f"there are conflict markers in {format_names(paths)}",
        next_step="Resolve each, and merge again.",
        state=State.CONFLICT,
        for_writer=f"There are conflict markers in {format_names(paths)}. Resolve each, and remove its "
        "markers.",
    )


def left_in_submodules(repo: Repository, task: TaskState, paths: list[str]) -> Refusal:
    names = format_names(paths)
    return Refusal(
        question="whole",
        reason=f"its change to {names} is inside a submodule, and would not land with the rest",
        next_step=f"In {task.checkout.worktree}, push that from the submodule or revert it. "
        f"Then run: {_merge(repo, task)}",
        for_writer=f"You changed {names} inside a submodule. That is another repository, so it cannot land "
        "with your change. Put the submodule back as it was, and do the task without changing it. If that "
        "is not possible, finish as blocked and say what the submodule needs.",
    )


def builds_on_unlanded(repo: Repository, task: TaskState, below: Sequence[Unmet]) -> Refusal:
    run = task.name.partition("/")[0]
    names = format_names(other.name.removeprefix(f"{run}/") for other in below)
    if all(other.outdated for other in below):
        return Refusal(
            question="whole",
            reason=f"it builds on another version of {names} than has landed",
            next_step=f'To bring it up to date, run: harness send {shlex.quote(task.typed_name)} "..."',
            state=State.READY,
        )
    return Refusal(
        question="whole",
        reason=f"it builds on {names}, which has not landed",
        next_step=f"To land them together, run: {_merge(repo, task, [other.name for other in below])}",
        state=State.READY,
    )


def builds_on_replaced_attempt(repo: Repository, task: TaskState, base: str) -> Refusal:
    return Refusal(
        question="whole",
        reason="it builds on an attempt that was replaced since, and that must not be pushed",
        next_step=f"In its worktree, run `git rebase --onto NEW {base[:12]}`, where NEW is what replaced "
        f"it. Then run: {_merge(repo, task)}",
        state=State.STOPPED,
    )


_IF_NO_SECRET = "If it is no secret, commit that value to the target branch yourself, and try again."


def secret_held(leaks: Sequence[Leak], *, committed: bool) -> Refusal:
    places = format_names({f"{leak.place} holds {leak.origin}" for leak in leaks})
    if not committed:
        return Refusal(
            question="refused",
            reason=f"it would commit a secret: {places}",
            next_step=f"Take it out, or add the file to .gitignore.\n{_IF_NO_SECRET}",
            for_writer=f"Your change is refused, because it has a secret: {places}. Delete any copy or "
            "backup of a file with secrets. In code, read the value from the environment, and in an example "
            "use a placeholder. If it is in the message of a commit of yours, amend that commit.",
        )
    return Refusal(
        question="refused",
        reason=f"it would commit a secret: {places}, from commit {leaks[0].commit[:12]} on",
        next_step="Take it out of each commit that has it, with `git commit --amend` or `git rebase -i`, and "
        "merge again. If only an earlier commit has it, you can instead land it, without a pull request, "
        f"with: --strategy squash\n{_IF_NO_SECRET}",
    )


def _overrulable(task: TaskState, reason: str, for_writer: str, state: State = State.FAILED) -> Refusal:
    next_step = f"To land it as it is, first run: {_approve(task)}"
    return Refusal(question="refused", reason=reason, next_step=next_step, state=state, for_writer=for_writer)


def refused_by(task: TaskState, reviews: list[Review]) -> Refusal:
    """Describe the recorded refusals of commit hooks and reviewers."""
    if hook := next((review for review in reviews if review.reviewer == HOOK), None):
        for_writer = "\n\n".join(filter(None, [hook.summary, hook.next_action]))
        return _overrulable(task, hook.summary[-HOOK_OUTPUT:], for_writer)
    reason = f"changes are requested by {format_names(review.reviewer for review in reviews)}"
    serious = [one for review in reviews for one in review.findings if one.severity != "minor"]
    if serious and all(one.old_tests for one in serious):
        reason = "the old tests fail on it, and no reviewer has accepted that"
    return _overrulable(task, reason, objections(reviews), State.REJECTED)


def holds_refused_work(
    repo: Repository, task: TaskState, refused: RefusedCommit, paths: list[str]
) -> Refusal:
    if refused.by_reviewer:
        words = [word for word in task.merge_command(repo.current_branch()) if word != "--no-review"]
        return Refusal(
            question="refused",
            reason=f"it has {format_names(paths)} unchanged from commit {refused.commit[:12]}, where changes "
            f"are requested by {refused.judge}",
            next_step=f"To ask that reviewer again, run: {shlex.join([*words, '--reviewer', refused.judge])}",
            state=State.REJECTED,
        )
    source = f"task {refused.task_name}" if refused.task_name else f"commit {refused.commit[:12]}"
    why = refused.reason.removeprefix("refused: ")[-HOOK_OUTPUT:]
    reason = f"it has {format_names(paths)} unchanged from {source}, which was refused: {why}"
    return _overrulable(task, reason, f"Your change is refused, because {reason}")


def out_of_scope(task: TaskState, paths: list[str]) -> Refusal:
    return _overrulable(
        task,
        f"it changed {format_names(paths)}, outside its `writes`",
        f"You changed files outside your scope ({', '.join(task.spec.writes)}). Put them back as they were, "
        "or delete them if they are new:\n" + "\n".join(paths[:200]),
    )


def local_symlinks(task: TaskState, paths: list[str]) -> Refusal:
    return _overrulable(
        task,
        f"the symlink {format_names(paths)} points into a worktree or the checkout, which no other clone has",
        f"The symlink {format_names(paths)} leads out of the repository's files, into a folder that only "
        "this machine has. Commit the file itself, or a relative symlink to a file that is committed.",
    )


def unlisted_submodules(task: TaskState, paths: list[str]) -> Refusal:
    return _overrulable(
        task,
        f"it commits {format_names(paths)} as a nested repository, whose files no clone would get",
        f"{format_names(paths)} is committed as a nested git repository that .gitmodules does not list, so "
        "none of its files would land. Run `git rm --cached` on it, and delete the `.git` inside it.",
    )


def one_side_taken(task: TaskState, paths: list[str]) -> Refusal:
    return _overrulable(
        task,
        f"the resolution of {format_names(paths)} is one side's version or neither's, in whole or in part, "
        "which needs a reviewer's approval",
        f"In {format_names(paths)} you dropped what a side changed. Keep what both sides meant.",
        State.CONFLICT,
    )


def unseen(repo: Repository, task: TaskState, what: str) -> Refusal:
    return Refusal(
        question="seen",
        reason=f"no reviewer has approved {what}",
        next_step=f"To have it reviewed and landed, run: {_merge(repo, task)}",
    )


def old_tests_fail(task: TaskState, evidence: Evidence) -> Refusal:
    paths = format_names(evidence.weakened_by_others or evidence.tests_changed or evidence.tests_added, 3)
    whose = "other changes'" if evidence.weakened_by_others else "its"
    return Refusal(
        question="seen",
        reason=f"the old tests fail: `{evidence.old_tests.command}` needs {whose} edits to {paths}",
        next_step=f"See why with: harness show {shlex.quote(task.typed_name)}\n"
        f"If that is intended, run: {_approve(task)}",
        state=State.REJECTED,
    )


def old_tests_not_tried(repo: Repository, task: TaskState) -> Refusal:
    return Refusal(
        question="seen",
        reason="the old tests have not been tried on it",
        next_step=f"To try them and land it, run: {_merge(repo, task)}",
        state=State.READY,
    )


def _failed(failure: CheckResult | None) -> str:
    return f"the {failure.noun} `{failure.command}` fails" if failure else "the checks have not run"


def not_passed(failure: CheckResult | None) -> Refusal:
    return Refusal(question="passed", reason=_failed(failure), next_step="Fix that, and merge again.")


def undo_fails(branch: str, failure: CheckResult | None, command: str) -> Refusal:
    return Refusal(
        question="passed",
        reason=f"{_failed(failure)} on what {branch} would be left with",
        next_step=f"To undo it anyway, run: {command} --force",
    )
