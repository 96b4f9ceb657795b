"""Finding the paths that a file had before it was moved. It blocks."""

import os

from harness.repo import objects
from harness.repo.git import Git

_RENAMES = ("-z", "-r", "-M", "--name-status", "--diff-filter=R")


def paths_of(git: Git, path: str) -> list[str]:
    """Return a file's path from the checkout's root, and then its earlier ones. A staged move counts.

    `git log --follow` would also follow a copy, which is another file.
    """
    if os.path.isabs(path):
        return [path]
    paths, commit = [path], "HEAD"
    if not objects.find(git, f"HEAD:{path}"):
        if not (objects.find(git, "HEAD") and (old := _source(git, path, "diff-index", "--cached", "HEAD"))):
            return paths
        paths.append(old)
    adding = ("--literal-pathspecs", "log", "-1", "--no-follow", "--no-show-signature", "--no-renames")
    while added := git(*adding, "--diff-filter=A", "--format=%H", commit, "--", paths[-1]):
        if not (old := _source(git, paths[-1], "diff-tree", "--no-commit-id", added)):
            break
        paths.append(old)
        commit = f"{added}^"
    return paths


def _source(git: Git, path: str, command: str, *arguments: str) -> str | None:
    """Return the path that a diff moves to this one."""
    fields = git.fields(command, *_RENAMES, *arguments, "--")
    return dict(zip(fields[2::3], fields[1::3], strict=True)).get(path)
