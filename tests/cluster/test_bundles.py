import random

import pytest

from harness.cluster import clone
from harness.cluster.clone import bundle, unbundle
from harness.core.errors import HarnessError
from harness.repo.repository import Repository
from tests.support.project import Project


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def cloned(project):
    repo = Repository.find(project.path)
    there = clone.open_clone(clone.describe(repo, project.head))
    unbundle(there.git, bundle(repo.git, project.head, []))
    return repo, there


@pytest.mark.parametrize("size", [100_000, 2_000_000])
def test_a_bundle_has_the_size_of_the_change_and_not_of_the_repository(project, size):
    before = project.commit({"big": noise(size)})
    repo, there = cloned(project)
    after = project.commit({"big": noise(size) + b"more", "a.txt": "new\n"})
    unbundle(there.git, data := bundle(repo.git, after, [before]))
    assert len(data) < 2000
    assert there.git.run("show", f"{after}:big").stdout == noise(size) + b"more"


def test_git_itself_reads_a_bundle(project, tmp_path):
    (file := tmp_path / "bundle").write_bytes(bundle(Repository.find(project.path).git, project.head, []))
    assert project.head in project.git("bundle", "verify", file)


def test_nothing_is_sent_of_a_commit_that_a_known_one_contains(project):
    old, new = project.head, project.commit({"a.txt": "new\n"})
    assert bundle(Repository.find(project.path).git, old, [new]) == b""


def test_a_known_commit_that_the_sender_lacks_is_passed_over(project):
    assert bundle(Repository.find(project.path).git, project.head, ["1" * 40])


def test_sending_leaves_no_ref_behind(project):
    refs = project.git("for-each-ref")
    _, there = cloned(project)
    assert (project.git("for-each-ref"), there.refs()) == (refs, {})


def test_a_clone_keeps_what_it_was_told_to_remember(project):
    repo, there = cloned(project)
    clone.remember(there, project.head)
    there.git("gc", "-q", "--prune=now")
    assert clone.known(clone.open_clone(clone.describe(repo, project.head))) == [project.head]


def test_a_shallow_repository_gives_a_sound_clone(project, tmp_path):
    project.commit({"a.txt": "new\n"})
    project.git("clone", "-q", "--depth=1", project.path.as_uri(), tmp_path / "shallow")
    _, there = cloned(Project(tmp_path / "shallow"))
    assert there.git("rev-list", project.head) == project.head


def test_a_sha256_repository_gives_a_sound_clone(tmp_path):
    project = Project.create(tmp_path / "wide", "--object-format=sha256")
    assert cloned(project)[1].git("show", f"{project.head}:a.txt") == "a"


def test_a_repository_that_needs_a_filter_is_refused(project):
    project.git("config", "filter.vault.clean", "cat")
    cloned(project)
    project.commit({".gitattributes": "*.key filter=vault\n"})
    with pytest.raises(HarnessError, match="'vault' filter"):
        cloned(project)
