"""Reading a repository for its first harness.toml."""

from functools import partial
from pathlib import Path

from harness.core.errors import HarnessError
from harness.core.patterns import matches
from harness.detect.draft import Draft, indentation, often_changed, shared_rules
from harness.detect.fallback import is_ignored
from harness.detect.folder import Folder
from harness.detect.gates import find_gates
from harness.repo.repository import Repository
from harness.repo.trees import tracked
from harness.settings.reader import FILE

HISTORY = 1000
INSTALLED = ("node_modules/", "site-packages/", ".venv/", "venv/", "target/")
"""Other people's code, which a project without a .gitignore has lying about."""


def draft_settings(repo: Repository) -> Draft:
    """Draft a harness.toml from the checkout's files and history."""
    if repo.root == repo.common:
        raise HarnessError(
            "This repository has no checkout here.", "Run `harness init` in one of its worktrees."
        )

    head = repo.resolve("HEAD")
    others = [f"--exclude={pattern}" for pattern in INSTALLED]
    listed = repo.git.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard", *others)
    files = frozenset(path for path in listed if path.isprintable() and "node_modules/" not in path)
    committed = frozenset(tracked(repo.git, head) if head else ())
    root = Folder(repo.root, files, committed, partial(is_ignored, repo))
    found = find_gates(root)
    rules = shared_rules(files, found.toolchains)
    commits = _commits(repo, head) if head else []
    changed = {path for commit in commits for path in commit} & files
    return Draft(
        found,
        rules,
        often_changed(commits, {path for path in changed if not matches(rules, path)}),
        len(commits),
        indentation(root),
    )


def save_draft(repo: Repository, draft: Draft) -> Path:
    """Write the draft as harness.toml, never over a file or through a symlink."""
    path = repo.root / FILE
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(draft.text())
    except FileExistsError:
        raise HarnessError(
            f"{path} exists already, and is left as it is.",
            "Copy what you like from the text above, or move the file away and run `harness init` again.",
        ) from None
    except OSError as error:
        raise HarnessError(
            f"{path} cannot be written: {error.strerror}.", "Fix that, and try again."
        ) from None
    return path


def _commits(repo: Repository, head: str) -> list[list[str]]:
    """List the files of each recent commit. No path starts with a slash, so that marks a commit's start."""
    options = ("-z", f"-{HISTORY}", "--no-merges", "--no-renames", "--name-only", "--format=tformat:/")
    commits: list[list[str]] = []
    for field in repo.git.fields("log", *options, head, "--"):
        if field == "/":
            commits.append([])
        else:
            commits[-1].append(field.removeprefix("\n"))
    return commits
