import subprocess
import sys

import pytest

DIE = """
import harness, os, sys

def die(event):
    if event.kind == sys.argv[1] and getattr(event, "tree", True):
        os._exit(9)

harness.merge(["p", "q"], no_review=True, on_event=die)
"""


@pytest.mark.parametrize("after", ["Conflicted", "BaseChanged", "WorktreeUpdated"])
@pytest.mark.slow
def test_a_crash_while_a_conflict_is_put_into_a_worktree_loses_neither_side(project, crew, after):
    for name in "pq":
        project.branch(name, {"a.txt": f"{name}\n", f"{name}.txt": ""})
    crew.hire("grep -q '^<<<<<<<' a.txt; echo p and q > a.txt")
    assert subprocess.run([sys.executable, "-c", DIE, after], cwd=project.path).returncode == 9
    project.harness("resume")
    assert (
        project.read("a.txt") == "p and q\n" and project.git("ls-files", "p.txt", "q.txt") == "p.txt\nq.txt"
    )
