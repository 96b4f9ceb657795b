"""How a merged tree becomes commits on the target: a merge commit, one commit, or the branch's own."""

from harness.core.tasks import Strategy, Task
from harness.repo.history import CONTROL, as_reviewed
from harness.repo.repository import Repository
from harness.repo.trees import merge_commits

_FIELDS = "%H%x00%P%x00%an%x00%ae%x00%aI%x00%B"


def commit_message(subject: str, task: Task, run: str, *, body: bool = True) -> str:
    """From the task alone. A writer's own words would reach its reviewer this way."""
    prompt = task.prompt.strip()
    text = (
        prompt.removeprefix(task.title).lstrip(".")
        if prompt.partition("\n")[0].rstrip(". ") == task.title
        else prompt
    )
    paragraphs = (subject, text.strip() if body else "", f"Harness-Task: {task.id}\nHarness-Run: {run}")
    return CONTROL.sub("", "\n\n".join(filter(None, paragraphs)))


def commit_onto(
    repo: Repository, strategy: Strategy, task: Task, run: str, *, tip: str, base: str, work: str, tree: str
) -> str:
    """A descendant of `tip` that has exactly this tree."""
    if strategy != "squash":
        work = as_reviewed(repo, task.id, base, work)
    if strategy == "merge":
        return repo.commit(
            tree, [tip, work], commit_message(f"Merge {task.id}: {task.title}", task, run, body=False)
        )
    if tree == repo.tree(tip):
        return tip
    fields = repo.git.fields(
        "log", "-z", "--reverse", "--encoding=UTF-8", f"--format={_FIELDS}", f"{base}..{work}"
    )
    commits = [fields[start : start + 6] for start in range(0, len(fields), 6)]
    if strategy == "rebase" and (replayed := _replay(repo, commits, tip, tree)):
        return replayed
    return repo.commit(tree, [tip], commit_message(task.title, task, run), _author(commits[0]))


def _replay(repo: Repository, commits: list[list[str]], tip: str, tree: str) -> str | None:
    """None where the commits cannot be applied one by one, and so must land as one."""
    for record in commits:
        commit, parent, message = record[0], record[1], record[5]
        if len(parent.split()) != 1:
            return None
        if parent == tip and record is not commits[-1]:
            tip = commit
        elif record is commits[-1]:
            unchanged = parent == tip and repo.tree(commit) == tree
            return commit if unchanged else repo.commit(tree, [tip], message, _author(record))
        elif (merged := merge_commits(repo, tip, commit, parent)).conflicts:
            return None
        else:
            tip = repo.commit(merged.tree, [tip], message, _author(record))
    return None


def _author(record: list[str]) -> dict[str, str]:
    return dict(zip(("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"), record[2:5], strict=True))
