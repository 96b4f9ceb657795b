import pytest

from tests.support.crew import until


@pytest.fixture
def holder(project):
    """Holds a.txt until its stdin is closed."""
    process = project.start("lock", "a.txt", "--", "sh", "-c", "touch held; cat", stdin=-1)
    until((project.path / "held").exists)
    yield process
    process.communicate()


def test_lock_exits_with_the_commands_status_and_leaves_its_options_alone(project):
    assert (
        project.harness("lock", "a.txt", "--", "sh", "-c", "echo $0; exit 7", "--help", status=7).stdout
        == "--help\n"
    )


def test_a_dead_holder_frees_the_lock_for_one_waiter_at_a_time(project, holder):
    project.write({"count": "0"})
    add = "mkdir inside && n=$(cat count) && sleep 0.02 && echo $((n + 1)) > count && rmdir inside"
    waiters = [project.start("lock", "a.txt", "--", "sh", "-c", add) for _ in range(8)]
    holder.kill()
    assert [(waiter.communicate(), waiter.returncode) for waiter in waiters] == [(("", ""), 0)] * 8
    assert project.read("count") == "8\n"


def test_a_path_is_one_lock_in_every_worktree_and_the_wait_can_time_out(project, holder, tmp_path):
    project.git("worktree", "add", "-q", "--detach", other := tmp_path / "other")
    done = project.harness("lock", "a.txt", "--timeout", "0.1", "--", "touch", "ran", status=1, cwd=other)
    assert "still locked" in done.stderr and not (other / "ran").exists()
    project.harness("lock", "b.txt", "--timeout", "0", "--", "true", cwd=other)


@pytest.mark.parametrize(
    ("args", "message"), [(["a.txt", "true"], "then `--`"), (["a.txt", "--", "no-such"], "cannot be run")]
)
def test_a_wrong_call_exits_2(project, args, message):
    assert message in project.harness("lock", *args, status=2).stderr
