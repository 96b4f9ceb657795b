"""How a merged tree becomes commits on the target: a merge commit, one commit, or the branch's own."""

from dataclasses import replace
from typing import NamedTuple

from harness.core.landing import QueueEntry
from harness.core.tasks import Task
from harness.repo.commit_message import CommitMessage
from harness.repo.repository import Repository
from harness.repo.trees import changes, edit_tree, merge_commits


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
    task, work = entry.task, entry.history or entry.commit
    strategy = "rebase" if entry.pinned and entry.strategy == "merge" else entry.strategy
    if strategy == "merge":
        subject = CommitMessage.parse(entry.message).subject or task.title
        message = CommitMessage(f"Merge {task.id}: {subject}")
        return repo.commit(tree, [tip, work], message.for_task(task.id, entry.run))
    if tree == repo.tree(tip):
        return tip
    commits = _commits(repo, f"{entry.base}..{work}")
    if strategy == "rebase" and (replayed := _replay(repo, commits, entry.base, tip, tree)):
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


def _replay(repo: Repository, commits: list[_Commit], base: str, tip: str, tree: str) -> str | None:
    """Apply the commits one by one. None where that cannot be done, so that they must land as one.

    As in git, one whose change the tip has already is left out, and one that was made empty is kept.
    The last may be a merge into `base`: a person's new commits, joined to what has landed of their worktree.
    """
    *earlier, last = commits
    joins = len(last.parents.split()) == 2 and last.parents.split()[0] == base
    if any(len(commit.parents.split()) != 1 for commit in (earlier if joins else commits)):
        return None
    changed_by_others = changes(repo.git, base, tip) if joins else {}
    for commit in earlier:
        if commit.parents == tip:
            tip = commit.id
            continue
        merged = merge_commits(repo, tip, commit.id, commit.parents)
        own = changes(repo.git, commit.parents, commit.id) if joins and merged.conflicts else {}
        # Where they went on with edits that had landed uncommitted, their later version is the right one.
        if any(path not in own or path in changed_by_others for path in merged.conflicts):
            return None
        made = edit_tree(repo.git, merged.tree, {path: own[path].new for path in merged.conflicts})
        if made != repo.tree(tip) or not (joins or _changes_files(repo, commit)):
            tip = repo.commit(made, [tip], commit.message, commit.author)
    if repo.tree(tip) == tree and (joins or _changes_files(repo, last)):
        return tip
    unchanged = last.parents == tip and repo.tree(last.id) == tree
    return last.id if unchanged else repo.commit(tree, [tip], last.message, last.author)


def _changes_files(repo: Repository, commit: _Commit) -> bool:
    return repo.tree(commit.id) != repo.tree(commit.parents)
