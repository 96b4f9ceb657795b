from harness.repo.git import Git
from harness.repo.snapshot import snapshot_tree


def test_a_users_worktree_is_read_without_a_trace(project):
    project.commit({".gitignore": "*.log\n"})
    project.write({"staged.txt": "staged"})
    project.git("add", "staged.txt")
    project.write({"a.txt": "A\n", "b.txt": None, "new.txt": "new", "x.log": ""})
    index = (project.path / ".git/index").read_bytes()
    tree = snapshot_tree(Git(project.path))
    assert (project.path / ".git/index").read_bytes() == index
    project.git("add", "-A")
    assert tree == project.git("write-tree")


def test_an_unfinished_merge_is_read_as_its_files_stand(project):
    other = project.branch("other", {"a.txt": "theirs", "b.txt": "theirs"})
    project.commit({"a.txt": "ours", "b.txt": "ours"})
    Git(project.path).run("merge", other, ok=(1,))
    project.write({"a.txt": "both", "b.txt": None})
    tree = snapshot_tree(Git(project.path))
    assert project.git("ls-tree", "--name-only", tree) == "a.txt"
    assert project.git("show", f"{tree}:a.txt") == "both"
