"""How a merged tree becomes commits on the target: a merge commit, one commit, or the branch's own."""

from dataclasses import replace
from typing import NamedTuple

from harness.core.landing import QueueEntry
from harness.core.tasks import Task
from harness.repo.commit_message import CommitMessage
from harness.repo.history import as_reviewed
from harness.repo.repository import Repository
from harness.repo.trees import merge_commits


class _Commit(NamedTuple):
    id: str
    parents: str
    name: str
    email: str
    date: str
    message: str

    @property
    def author(self) -> dict[str, str]:
        return {"GIT_AUTHOR_NAME": self.name, "GIT_AUTHOR_EMAIL": self.email, "GIT_AUTHOR_DATE": self.date}


def message_from_prompt(task: Task) -> CommitMessage:
    """Make a message for work whose writer gave none."""
    prompt = task.prompt.strip()
    if prompt.partition("\n")[0].rstrip(". ") == task.title:
        prompt = prompt.partition("\n")[2]
    return CommitMessage.parse(f"{task.title}\n\n{prompt}")


def commit_onto(repo: Repository, entry: QueueEntry, tip: str, tree: str) -> str:
    """Return a descendant of `tip` that has exactly this tree, made as the entry's strategy says."""
    task, work = entry.task, entry.commit
    strategy = "rebase" if entry.pinned and entry.strategy == "merge" else entry.strategy
    if strategy != "squash":
        work = as_reviewed(repo, task.id, entry.base, work)
    if strategy == "merge":
        subject = CommitMessage.parse(entry.message).subject or task.title
        message = CommitMessage(f"Merge {task.id}: {subject}")
        return repo.commit(tree, [tip, work], message.for_task(task.id, entry.run))
    if tree == repo.tree(tip):
        return tip
    commits = _commits(repo, f"{entry.base}..{work}")
    if strategy == "rebase" and (replayed := _replay(repo, commits, tip, tree)):
        return replayed
    message = _squashed(commits, entry.message)
    return repo.commit(tree, [tip], message.for_task(task.id, entry.run), commits[0].author)


def people_in(repo: Repository, *revisions: str) -> list[str]:
    """Return the sign-offs and co-authors of the commits that `git log` lists for these revisions."""
    return [
        one for commit in _commits(repo, *revisions) for one in CommitMessage.parse(commit.message).people
    ]


def _commits(repo: Repository, *revisions: str) -> list[_Commit]:
    form = "--format=%H%x00%P%x00%an%x00%ae%x00%aI%x00%B"
    fields = repo.git.fields("log", "-z", "--reverse", "--encoding=UTF-8", form, *revisions, "--")
    return [_Commit(*fields[start : start + 6]) for start in range(0, len(fields), 6)]


def _squashed(commits: list[_Commit], whole: str) -> CommitMessage:
    """Make one message for these commits: `whole` if there is one, else theirs in a row.

    It has their trailers, and each further author as a co-author.
    """
    written = [commit for commit in commits if len(commit.parents.split()) < 2] or commits
    messages = [CommitMessage.parse(commit.message) for commit in written]
    if whole:
        message = CommitMessage.parse(whole)
    else:
        texts = [messages[0].body, *(str(replace(one, trailers=())) for one in messages[1:])]
        message = replace(messages[0], body="\n\n".join(filter(None, texts)))
    others = (commit for commit in written if commit.email.lower() != commits[0].email.lower())
    trailers = [trailer for one in messages for trailer in one.trailers]
    if any(trailer.startswith("Change-Id:") for trailer in message.trailers):  # Gerrit takes only one.
        trailers = [trailer for trailer in trailers if not trailer.startswith("Change-Id:")]
    return message.with_trailers(
        [*trailers, *(f"Co-authored-by: {one.name} <{one.email}>" for one in others)]
    )


def _replay(repo: Repository, commits: list[_Commit], tip: str, tree: str) -> str | None:
    """Apply the commits one by one. None where that cannot be done, so that they must land as one."""
    for commit in commits:
        parent = commit.parents
        if len(parent.split()) != 1:
            return None
        if commit is commits[-1]:
            unchanged = parent == tip and repo.tree(commit.id) == tree
            return commit.id if unchanged else repo.commit(tree, [tip], commit.message, commit.author)
        if parent == tip:
            tip = commit.id
        elif (merged := merge_commits(repo, tip, commit.id, parent)).conflicts:
            return None
        else:
            tip = repo.commit(merged.tree, [tip], commit.message, commit.author)
    return None
