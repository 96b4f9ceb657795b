from concurrent.futures import ThreadPoolExecutor

from filelock import FileLock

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
