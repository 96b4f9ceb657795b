"""What went wrong, in two voices: a line for the report, and the evidence for the writer."""

from collections.abc import Iterable

from harness.core.errors import HookRejected
from harness.core.events import AttemptFailed
from harness.core.landing import CheckFailed, Conflict
from harness.core.results import CheckResult, Review
from harness.core.tasks import State
from harness.core.wording import format_names
from harness.journal.task_state import TaskState
from harness.roles.sections import finding_text

LONG_OUTPUT = 8_000
"""Characters of a failed check's output above which the tester reads it in the writer's place."""
TAIL = 2_000

NO_CHANGE = (
    "You finished, but your worktree has no changes. Make the change in the files. If there really is "
    "nothing to change, or you cannot do it, say why."
)
NEW_MESSAGE = (
    "Finish with a `commit_message` that the hook accepts. Without one, the first line of your summary will "
    "be the commit's subject."
)
HOW_TO_REPLY = (
    "\nEach blocker and major finding binds you: mend it, or show why it is mistaken. A minor one is up to "
    "you. Answer each by its number in your result's `replies`. The reviewer gets those, and its repros are "
    "run again."
)
GAVE_WAY = "You and an older task each waited for a locked path that the other held, so you gave way. "


def evidence(failure: AttemptFailed, diagnosis: str | None) -> str:
    """Return what the writer is told of a failure. A long output is cut, and comes with its diagnosis."""
    parts = [failure.evidence]
    if check := failure.check:
        output = check.output
        if len(output) > LONG_OUTPUT:
            parts.append(f"The tester's diagnosis:\n{diagnosis[:LONG_OUTPUT]}" if diagnosis else "")
            output = f"[only the end of a long output]\n{output[-(TAIL if diagnosis else LONG_OUTPUT) :]}"
        parts.append(f"$ {check.command}\n{output}")
    return "\n\n".join(filter(None, parts))


def messages(task: TaskState) -> str:
    """Return the user's messages, after whatever the writer has not yet heard."""
    if task.attempts.current.failure:
        unheard = evidence(task.attempts.current.failure, task.attempts.current.diagnosis)
    else:  # A `review` may have judged it since its last attempt.
        latest = {
            review.reviewer: review
            for review in task.verdicts.reviews
            if review.commit == task.attempts.current.commit
        }
        unheard = objections(list(latest.values()))
    return "\n\n".join(filter(None, [unheard, *map(told, task.inbox.messages)]))


def told(text: str) -> str:
    return f"A message from the user: {text}"


def failed(check: CheckResult) -> str:
    return f"`{check.command}` {'timed out' if check.exit_code is None else 'failed'}"


def check_failed(check: CheckResult) -> AttemptFailed:
    return AttemptFailed(
        state=State.FAILED,
        reason=f"the check {failed(check)}",
        evidence="A check failed on your change, in a fresh checkout of it. Ignored files are not there.",
        check=check,
    )


def objections(reviews: list[Review]) -> str:
    """Tell the writer the findings of the reviews that did not approve, and which of them bind it."""
    lines, refusals = [], [review for review in reviews if not review.approved]
    for review in refusals:
        lines.append(f"{review.reviewer} asks for changes. {review.summary}".strip())
        lines += map(finding_text, review.findings)
    if any(finding.number for review in refusals for finding in review.findings):
        lines.append(HOW_TO_REPLY)
    return "\n".join(lines)


def changes_requested(reviews: list[Review]) -> AttemptFailed:
    names = format_names(review.reviewer for review in reviews if not review.approved)
    return AttemptFailed(
        state=State.REJECTED, reason=f"changes are requested by {names}", evidence=objections(reviews)
    )


def hook_refused(error: HookRejected) -> AttemptFailed:
    advice = f"\n\n{NEW_MESSAGE}" if error.about_message else ""
    return AttemptFailed(
        state=State.FAILED,
        reason=error.message[-TAIL:],
        evidence=error.message + advice,
        message_refused=error.about_message,
    )


def out_of_scope(paths: list[str], writes: list[str]) -> AttemptFailed:
    return AttemptFailed(
        state=State.FAILED,
        reason=f"it changed {format_names(paths)}, outside its `writes`",
        evidence=f"You changed files outside your scope ({', '.join(writes)}). Put them back as they were, "
        "or delete them if they are new:\n" + "\n".join(paths[:200]),
    )


def secret_held(places: str) -> AttemptFailed:
    return AttemptFailed(
        state=State.FAILED,
        reason=f"it would commit a secret: {places}. Take it out, or add the file to .gitignore",
        evidence=f"Your change is refused, because it has a secret: {places}. Delete any copy or backup of a "
        "file with secrets. In code, read the value from the environment, and in an example use a "
        "placeholder. If it is in the message of a commit of yours, amend that commit.",
    )


def markers_left(paths: list[str]) -> AttemptFailed:
    return AttemptFailed(
        state=State.CONFLICT,
        reason=f"there are conflict markers in {format_names(paths)}",
        evidence=f"There are conflict markers in {format_names(paths)}. Resolve each, and remove its "
        "markers.",
    )


def local_links(paths: list[str]) -> AttemptFailed:
    return AttemptFailed(
        state=State.FAILED,
        reason=f"the link {format_names(paths)} leads to a worktree or the checkout, which no other clone "
        "has",
        evidence=f"The link {format_names(paths)} leads out of the repository's files, into a folder that "
        "only this machine has. Commit the file itself, or a relative link to a file that is committed.",
    )


def unlisted_submodules(paths: list[str]) -> AttemptFailed:
    return AttemptFailed(
        state=State.FAILED,
        reason=f"it commits {format_names(paths)} as a nested repository, whose files no clone would get",
        evidence=f"{format_names(paths)} is committed as a nested git repository that .gitmodules does not "
        "list, so none of its files would land. Run `git rm --cached` on it, and delete the `.git` inside "
        "it.",
    )


def dependency_folders(folders: list[str]) -> AttemptFailed:
    return AttemptFailed(
        state=State.FAILED,
        reason=f"it adds {format_names(folders)}, which looks like dependencies or build output",
        evidence=f"Your change adds the folder {format_names(folders)}, which looks like dependencies or "
        "build output. Add it to .gitignore, and if you have staged it, run `git rm -r --cached` on it. If "
        "the task needs it committed, leave it as it is and finish.",
        free=True,
    )


def ignored_source(paths: list[str], saved: str) -> AttemptFailed:
    return AttemptFailed(
        state=State.FAILED,
        reason=f"git ignores its new file {format_names(paths)}, so only part of the change would land. "
        f"All of it is saved in {saved}",
        evidence=f"Git ignores {format_names(paths, 50)}, so that would be left out of your change. If the "
        "change needs it, move it, add an exception to .gitignore, or run `git add -f` on it. If it is "
        "scratch or build output, delete it.",
        ignored=paths,
    )


def one_side_taken(paths: list[str]) -> AttemptFailed:
    return AttemptFailed(
        state=State.CONFLICT,
        reason=f"the resolution of {format_names(paths)} is one side's version, which needs a reviewer's "
        "approval",
        evidence=f"In {format_names(paths)} you kept one side and dropped the other. Keep what both sides "
        "meant.",
    )


def conflicts(paths: list[str], intent: str, hunks: str) -> str:
    """Tell a writer of a conflict. An agent that continues its conversation is sent no more than this."""
    parts = [f"Your change conflicts with what has landed meanwhile, in: {format_names(paths)}."]
    if intent:
        parts.append(f"That was for:\n{intent}")
    parts.append(
        "Between the conflict markers, the first part has landed, the middle part is the common base, and "
        "the last part is yours. Keep what both sides meant, remove the markers and change nothing else. A "
        "file without markers was deleted, renamed or replaced by one side. Your earlier summary, risks and "
        "commit message stand."
    )
    return "\n\n".join(filter(None, [*parts, hunks]))


def clashed(conflict: Conflict, onto: str, update: str) -> AttemptFailed:
    paths, objection = conflict.paths, conflict.objection
    refusal = f"An automatic merge was refused. {objection}" if objection else ""
    return AttemptFailed(
        state=State.CONFLICT,
        reason=f"it conflicts with {onto} in {format_names(paths)}. {refusal}".strip().rstrip("."),
        evidence="\n\n".join(filter(None, [update, refusal])),
        conflict=True,
    )


def set_aside(keys: Iterable[str], diff: str) -> str:
    text = (
        f"The locked path {format_names(keys)} has changed since you started. Your worktree is now up to "
        "date and you hold the lease. Look at what is there now, and make your change there on top of it."
    )
    earlier = f" Your earlier changes to it were set aside:\n\n{diff[:LONG_OUTPUT]}"
    return text + earlier if diff else text


def stale(keys: set[str], update: str, redo: str = "") -> AttemptFailed:
    """Word a stale change to a locked path. Without a writer, `redo` shows a person what was set aside."""
    reason = f"its change to the locked path {format_names(keys)} was made from a stale version"
    if redo:
        reason += f".\nIt is taken out in the kept worktree, so make it again there. See it with: {redo}"
    return AttemptFailed(state=State.CONFLICT, reason=reason, evidence=update, free=True)


def broke(outcome: CheckFailed, partner: str | None, update: str) -> AttemptFailed:
    """Word a check that failed in the queue, with the `partner` that it clashes with, if it passes alone."""
    if partner:
        reason = f"it passes alone, but together with {partner} the check {failed(outcome.check)}"
    else:
        reason = f"the check {failed(outcome.check)} on the merged tree"
    if outcome.finer:
        reason += f", after a finer merge of {format_names(outcome.finer)}"
    return AttemptFailed(
        state=State.CONFLICT if outcome.finer else State.FAILED,
        reason=reason,
        evidence=f"Your change could not land: {reason}. {update}",
        check=outcome.check,
        conflict=bool(partner or outcome.finer),
    )


def not_regenerated(message: str) -> AttemptFailed:
    return AttemptFailed(
        state=State.CONFLICT, reason=message, evidence=f"A generated file could not be made anew. {message}"
    )


def red_already(onto: str, check: CheckResult) -> AttemptFailed:
    return AttemptFailed(
        state=State.FAILED,
        reason=f"{onto} is already red: the check {failed(check)} there too. Merge a fix for that first",
        evidence="A check failed on your change, and it fails without your change too.",
        check=check,
    )


def red_no_more(check: CheckResult, update: str) -> AttemptFailed:
    reason = f"the check {failed(check)} on the commit that it started from, which has been mended since"
    evidence = (
        f"Your change was not at fault: {reason}. {update} If your work needs nothing more, just finish."
    )
    return AttemptFailed(state=State.FAILED, reason=reason, evidence=evidence, free=True)
