from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock

from harness.core.errors import MachineError
from harness.repo import worktrees
from harness.repo.repository import Repository
from tests.support.crew import until


def test_listing_waits_for_a_worktree_that_is_half_added(project, tmp_path):
    project.git("worktree", "add", "-q", "--detach", tmp_path / "new")
    repo, pointer = Repository.find(project.path), project.path / ".git/worktrees/new/commondir"
    repo.state.mkdir(exist_ok=True)
    with ThreadPoolExecutor(1) as thread, FileLock(repo.state / "worktrees.lock"):
        pointer.write_text("")
        listing = thread.submit(worktrees.list_worktrees, repo)
        until(lambda: listing.done() or worktrees._ADDING.locked())
        pointer.write_text("../..\n")
    assert [one.path.name for one in listing.result()] == [project.path.name, "new"]


def test_a_moved_repository_is_not_taken_for_a_missing_branch(project, tmp_path):
    repo = Repository.find(project.path)
    assert repo.tip("main") == project.head and repo.find_branch("other") is None
    project.path.rename(tmp_path / "moved")
    with pytest.raises(MachineError, match="is gone"):
        repo.tip("main")
