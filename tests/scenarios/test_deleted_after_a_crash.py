"""Recovery from a cut-off landing leaves the user's own deletion alone."""

import signal

from tests.support.faults import with_git


def test_a_file_that_the_user_deleted_after_the_crash_does_not_come_back(project, crew):
    crew.hire("echo more >> a.txt")
    dies = with_git(crew, "merge", 'for new; do :; done; git read-tree -m -u HEAD "$new"; kill -9 $PPID')
    project.harness("run", "x", env=dies, status=-signal.SIGKILL)
    project.write({"a.txt": None})
    assert "a.txt" in project.harness("resume", status=1).stdout
    assert project.git("status", "--porcelain") == "D a.txt"
