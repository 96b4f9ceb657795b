import os
import random
from dataclasses import dataclass

import pytest

from harness.cluster import clone
from harness.cluster.clone import bundle, unbundle
from harness.cluster.worktree_sync import WorktreeSync
from harness.repo.repository import Repository
from harness.repo.worktrees import GitDir
from harness.settings.model import Settings
from tests.support.project import Project


@dataclass
class Side(Project):
    replica: WorktreeSync

    def send(self, other):
        other.replica.absorb(update := self.replica.changes())
        return len(update.bundle)


def side(repo, path, commit):
    repo.state.mkdir(exist_ok=True)
    (git_dir := GitDir(repo, path)).add(commit)
    git_dir.git("reset", "-q", "--hard")
    return Side(path, WorktreeSync(git_dir, Settings()))


@pytest.fixture
def here(project, tmp_path):
    return side(Repository.find(project.path), tmp_path / "here", project.head)


@pytest.fixture
def copy(project, here, tmp_path):
    """Makes the replica of `here` in another repository."""

    def make():
        repo, state = Repository.find(project.path), here.replica.start(project.head)
        other = clone.open_clone(clone.describe(repo, project.head))
        unbundle(other.git, bundle(repo.git, state.carrier, []))
        there = side(other, tmp_path / "there", project.head)
        there.replica.become(state)
        return there

    return make


def test_commits_a_merge_in_progress_and_loose_files_all_travel(project, here, copy):
    other = project.branch("other", {"other.txt": "other\n"})
    own = here.commit({"own.txt": "own\n"})
    here.git("merge", "-q", "--no-commit", "other")
    here.write({"a.txt": None, "new/é \n.bin": b"\0\xff"})
    there = copy()
    assert (there.head, there.git("rev-parse", "MERGE_HEAD")) == (own, other)
    assert (there.path / "new/é \n.bin").read_bytes() == b"\0\xff" and not (there.path / "a.txt").exists()
    there.git("commit", "-qam", "Merge")
    there.send(here)
    assert here.git("log", "-1", "--format=%H %P") == f"{there.head} {own} {other}"
    assert here.git("status", "--porcelain") == "" and "merging" not in here.git("status")


def test_modes_symlinks_and_deletions_come_back(here, copy):
    there = copy()
    there.write({"gone": "soon\n"})
    there.send(here)
    there.write({"gone": None})
    (there.path / "a.txt").chmod(0o755)
    (there.path / "link").symlink_to("b.txt")
    there.send(here)
    assert os.access(here.path / "a.txt", os.X_OK) and os.readlink(here.path / "link") == "b.txt"
    assert not (here.path / "gone").exists() and there.replica.changes() is None


def test_a_file_is_sent_once_however_many_saves_follow(here, copy):
    there = copy()
    there.write({"big": random.Random(0).randbytes(100_000)})
    assert there.send(here) > 100_000
    there.write({"a.txt": "new\n"})
    assert there.send(here) < 1000


def test_what_only_the_users_own_settings_ignore_is_ignored_on_a_node_too(project, copy):
    project.write({".git/info/exclude": "*.log\n"})
    (there := copy()).write({"debug.log": "noise"})
    assert there.replica.changes() is None


def test_what_changed_on_both_sides_is_merged(here, copy):
    there = copy()
    landed = here.commit({"a.txt": "landed\n"})
    there.write({"b.txt": "meanwhile\n"})
    here.send(there)
    there.send(here)
    for one in (here, there):
        assert (one.head, one.read("a.txt"), one.read("b.txt")) == (landed, "landed\n", "meanwhile\n")


def test_a_save_does_not_undo_an_update_that_never_arrived(here, copy):
    there = copy()
    landed = here.commit({"a.txt": "landed\n"})
    assert here.replica.changes()
    there.write({"b.txt": "late\n"})
    there.send(here)
    assert (here.head, here.read("a.txt"), here.read("b.txt")) == (landed, "landed\n", "late\n")
