"""A pool on a test's project, and the worktrees' files as an agent meets them."""

from contextlib import asynccontextmanager

from harness.repo.repository import Repository
from harness.settings.model import Settings
from harness.worktrees.pool import Pool
from tests.support.project import Project


@asynccontextmanager
async def pool_for(project, warnings=None, **settings):
    """One command's pool. What it tells the user is appended to `warnings`."""
    notify = ([] if warnings is None else warnings).append
    pool = Pool(Repository.find(project.path), Settings(**{"sandbox": "off", **settings}), "run-1", notify)
    try:
        yield pool
    finally:
        await pool.aclose()


def inside(worktree):
    return Project(worktree.path)


async def commit(worktree, files, message="Work"):
    """Write files and have the harness commit them."""
    inside(worktree).write(files)
    return await worktree.commit(await worktree.snapshot(), message)


def files_of(project, tree):
    return project.git("-c", "core.quotePath=false", "ls-tree", "-r", "--name-only", tree).split("\n")


def saved_refs(project):
    return project.git("for-each-ref", "--format=%(refname)", "refs/harness/saved").split()


def listed(project):
    """How many worktrees git shows."""
    return len(project.git("worktree", "list").split("\n"))


def script(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"#!/bin/sh\n{text}\n")
    file.chmod(0o755)
    return file
