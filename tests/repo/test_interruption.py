import os

import pytest

from harness.repo.fast_forward import roll_back, write_ahead
from harness.repo.repository import Repository

LONG = "line\n" * 2000


class Crash(BaseException):
    pass


@pytest.fixture
def cut_off(project):
    """Git has written the files and the index of a move that changes every kind of path, and died."""
    old = project.commit({"file": "f\n", "folder/in": "i\n", "gone": "g\n", "long": "short\n"})
    project.git("rm", "-qr", "file", "folder", "gone")
    os.symlink("a.txt", project.path / "link")
    project.git("add", "link")
    new = project.commit(
        {"file/in": "i\n", "folder": "f\n", "a.txt": "a\nmore\n", "long": LONG, "d/new": "n\n"}
    )
    project.git("reset", "-q", "--hard", old)
    repo = Repository.find(project.path)
    repo.state.mkdir()
    with pytest.raises(Crash), write_ahead(repo, project.path, "refs/heads/main", old, new):
        project.git("read-tree", "-m", "-u", old, new)
        raise Crash
    return repo


def test_every_kind_of_change_is_taken_back_even_when_gc_took_the_commit(project, cut_off):
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    roll_back(cut_off)
    assert project.git("status", "--porcelain") == "" and not (project.path / "d").exists()


def test_a_file_that_was_cut_off_is_taken_back(project, cut_off):
    project.git("reset", "-q")
    project.write({"long": LONG[:4096], "a.txt": None})
    roll_back(cut_off)
    assert project.git("status", "--porcelain") == ""


def test_what_the_user_wrote_or_staged_since_stays(project, cut_off):
    mine = {"long": LONG[:4095], "folder": "mine\n", "file/mine": "mine\n", "d/new": "mine\n"}
    project.write(mine)
    project.git("add", "d/new")
    roll_back(cut_off)
    assert {name: project.read(name) for name in mine} == mine and project.git("show", ":d/new") == "mine"
    assert (project.read("a.txt"), project.read("gone")) == ("a\n", "g\n")


def test_a_lock_from_before_the_move_is_not_removed(project, cut_off):
    (lock := project.path / ".git/HEAD.lock").touch()
    os.utime(lock, (0, 0))
    roll_back(cut_off)
    assert lock.exists()


def test_what_the_user_deleted_since_stays_deleted(project, cut_off):
    project.write({"a.txt": None})
    roll_back(cut_off)
    assert project.git("status", "--porcelain") == "D a.txt"
