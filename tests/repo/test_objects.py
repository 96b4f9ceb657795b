import os
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import psutil
import pytest

from harness.core.errors import GitError
from harness.repo.objects import MANY_OBJECTS, PIECE, read_each
from harness.repo.orphans import git_is_running
from harness.repo.repository import Repository
from harness.repo.trees import changes, preload_changes, read_file, write_blob
from tests.support.project import Project


def readers(project):
    children = (child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in children if "cat-file" in child.cmdline() and child.cwd() == str(project.path)]


@pytest.mark.parametrize("hash_name", ["sha256", "sha1"])
def test_files_of_any_name_are_read_and_missing_ones_are_not(tmp_path, hash_name):
    project = Project.create(tmp_path / "repo", f"--object-format={hash_name}")
    files = {name: name.encode() for name in ("a b", "line\nbreak", "return\r", "return", "é", "d/x blob 3")}
    commit = project.commit(files | {"empty": b""})
    git = Repository.find(project.path).git
    assert {name: read_file(git, commit, name) for name in files} == files
    assert read_file(git, commit, "empty") == b""
    for missing in ("d", "no such", "x blob 3", "no\nsuch", "nul\0", os.fsdecode(b"\xff")):
        assert read_file(git, commit, missing) is None
    assert read_file(git, commit, "a.txt") == b"a\n"


def test_threads_share_one_reader_and_each_gets_its_own_answer(project):
    files = {f"{number}.txt": b"%d\n" % number * 5000 for number in range(16)}
    commit, git = project.commit(files), Repository.find(project.path).git
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda name: read_file(git, commit, name), [*files] * 5))
    assert found == [*files.values()] * 5 and len(readers(project)) == 2
    assert not git_is_running(project.path)


def test_a_reader_that_was_killed_is_started_again(project):
    git = Repository.find(project.path).git
    for victim in range(2):
        assert read_file(git, project.head, "a.txt") == b"a\n"
        readers(project)[victim].kill()
        assert read_file(git, project.head, "b.txt") == b"b\n"


def test_gc_hides_no_object_and_what_it_took_counts_as_gone(project):
    repo, start = Repository.find(project.path), project.head
    dropped = project.branch("dropped", {"c.txt": "c\n"})
    project.git("gc", "-q")
    assert read_file(repo.git, dropped, "c.txt") == b"c\n" and repo.still_contains(dropped, start)
    project.git("branch", "-qD", "dropped")
    later = project.commit({"d.txt": "d\n"})
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    assert read_file(repo.git, later, "d.txt") == b"d\n"
    assert not repo.still_contains(dropped, dropped)


def test_a_moved_repository_is_an_error_until_it_is_back(project, tmp_path):
    git, commit = Repository.find(project.path).git, project.head
    assert read_file(git, commit, "a.txt") == b"a\n"
    project.path.rename(tmp_path / "moved")
    with pytest.raises(GitError, match="is gone"):
        read_file(git, commit, "a.txt")
    (tmp_path / "moved").rename(project.path)
    assert read_file(git, commit, "a.txt") == b"a\n"


def test_a_replaced_object_is_read_as_it_would_land(project):
    project.git("replace", *project.git("rev-parse", "HEAD:a.txt", "HEAD:b.txt").split())
    assert read_file(Repository.find(project.path).git, project.head, "a.txt") == b"a\n"


@pytest.mark.parametrize("count", [MANY_OBJECTS, 1])
def test_large_objects_come_in_pieces_that_end_with_a_line(project, count):
    git = Repository.find(project.path).git
    contents = [b"a line\n" * (PIECE // 3), b"", b"last line\n" * (PIECE // 3)]
    contents += [b"%d\n" % number for number in range(count)]
    blobs = {write_blob(git, "100644", content).id: content for content in contents}
    found = {blob.id: list(pieces) for blob, pieces in read_each(git, blobs)}
    assert {name: b"".join(pieces) for name, pieces in found.items()} == blobs
    assert all(piece[-1:] in b"\n" and len(piece) <= 2 * PIECE for one in found.values() for piece in one)
    starts = {blob.id: next(pieces) for blob, pieces in read_each(git, blobs)}
    assert starts == {name: pieces[0] for name, pieces in found.items()}


def test_ancestry_is_as_git_tells_it(project):
    repo, chance, commits = Repository.find(project.path), random.Random(3), [project.head]
    for number in range(7):
        parents = chance.sample(commits, min(len(commits), chance.choice((1, 1, 2))))
        commits.append(repo.scratch_commit(repo.tree(commits[0]), parents, str(number)))
    for one, other in product(commits, repeat=2):
        bases = project.git("merge-base", "--all", one, other).split()
        assert repo.merge_base(one, other) in bases and repo.contains(other, one) == (bases == [one])
        for likely in (*bases, chance.choice(commits)):
            assert sorted(repo.merge_bases(one, other, likely)) == sorted(bases)


def test_changes_that_are_read_together_stay_apart(project):
    git, start = Repository.find(project.path).git, project.head
    first = project.commit({"line\nbreak": "x", "a.txt": None})
    project.git("commit", "-q", "--allow-empty", "-m", "Nothing")
    empty, last = project.head, project.commit({"d/:e": "x"})
    pairs = [(start, first), (first, empty), (empty, last)]
    preload_changes(git, pairs)
    assert [list(changes(git, *pair)) for pair in pairs] == [["a.txt", "line\nbreak"], [], ["d/:e"]]


def test_a_branch_is_found_loose_or_packed(project):
    repo = Repository.find(project.path)
    for _ in range(2):
        assert [repo.find_branch(name) for name in ("main", "mai", "main/x")] == [project.head, None, None]
        project.git("pack-refs", "--all")
