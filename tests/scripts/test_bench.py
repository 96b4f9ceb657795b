import subprocess
import sys

import pytest

from scripts.benchmarks import lab
from scripts.benchmarks.__main__ import BENCHMARKS, main
from scripts.benchmarks.simulation import Simulation
from scripts.benchmarks.table import Figure, Row
from tests.support.forking import forked

TWINS = {"writers-64", "queue"}  # They run the code of writers-16 and queue-bad.
UNFORKED = {"startup", "writers-16"}  # Between them they start the installed command and the probe.


@pytest.fixture
def forks(monkeypatch):
    """Call it to have the commands of a benchmark forked. No figure is judged here."""
    execute = lab.execute

    def fork(command, cwd, env):
        process = None
        if command[0] == lab.HARNESS:
            process = forked([*map(str, command[1:])], cwd, env)
        elif [*command[:2]] == [sys.executable, "-P"] and command[2] != "-c":
            process = forked([*map(str, command[3:])], cwd, env, script=command[2])
        if not process:
            return execute(command, cwd, env)
        output = process.communicate()
        return subprocess.CompletedProcess(command, process.returncode, *output)

    return lambda: monkeypatch.setattr(lab, "execute", fork)


@pytest.mark.parametrize("name", [name for name in BENCHMARKS if name not in TWINS])
@pytest.mark.slow
def test_each_benchmark_does_its_work_at_a_small_size(name, capsys, forks):
    if name not in UNFORKED:
        forks()
    status = main([name, "--small"])
    out, err = capsys.readouterr()
    assert status == 0, err
    absent = "No sandbox" in out or (name == "landlock" and sys.platform != "linux")
    assert "not judged" in out or name == "git" or absent


@pytest.mark.slow
def test_the_replay_of_honest_commits_counts_those_that_fail_their_old_tests(project, capsys):
    project.commit({"tests/a.sh": "grep -q a a.txt\n"})
    project.commit({"a.txt": "x\n", "tests/a.sh": "grep -q x a.txt\n"})
    project.commit({"b.txt": "x\n"})
    project.commit({"a.txt": "broken\n"})
    assert main(["honest", str(project.path), "--last", "3", "--check", "sh tests/a.sh"]) == 0
    assert "1 of 2 commits that pass get a finding" in capsys.readouterr().out
    chosen = ["--last", "1", "--touching", "tests", "--check", "sh tests/a.sh"]
    assert main(["honest", str(project.path), *chosen]) == 0
    assert "1 of 1 commits that pass get a finding" in capsys.readouterr().out


def test_the_simulated_queue_keeps_up_with_100_writers_of_whose_changes_5_percent_are_bad():
    simulation = Simulation(100, 0.05, write_seconds=600, check_seconds=600, check_jobs=100)
    simulation.run(until=50 * 3600)
    assert simulation.landed >= 50 * 110


def test_work_that_did_not_happen_fails_and_gives_no_figure(monkeypatch, capsys, forks):
    forks()
    monkeypatch.setattr("scripts.benchmarks.lab.AGENT", "exit 0\n")
    assert main(["scale", "--small"]) == 1
    out, err = capsys.readouterr()
    assert "did not land" in err and "instant" not in out


@pytest.mark.parametrize(("seconds", "result"), [(5, "| met |"), (5.01, "| **missed** |")])
def test_a_ratio_over_its_target_is_missed(seconds, result):
    row = Row("work", Figure(seconds, "s"), "baseline", Figure(4, "s"), 1.25)
    assert row.markdown(judged=True).endswith(result)


@pytest.mark.slow
def test_the_benchmark_of_an_application_tells_a_caught_break_from_one_that_lands(project, capsys):
    test = "grep -q a a.txt && grep -q {} new.txt\n".format
    project.commit({"Makefile": "test:\n\tsh tests/a.sh\n", "tests/a.sh": test("a"), "new.txt": "a\n"})
    project.commit({"new.txt": "b\n", "tests/a.sh": test("'[bc]'")})  # The old test fails on this.
    project.commit({"new.txt": "c\n"})
    project.git("commit", "--allow-empty", "-m", "Change nothing")
    before = project.git("for-each-ref"), project.git("worktree", "list")
    breaks = ["--break", "echo x > a.txt", "--break", "echo x > b.txt"]
    assert main(["applications", str(project.path), "--only", "changes", *breaks]) == 1
    assert capsys.readouterr().out.splitlines() == [
        "two upstream commits: both landed",
        "the break `echo x > a.txt`: caught by `make test`",
        "the break `echo x > b.txt`: FAILED, it landed",
    ]
    assert (project.git("for-each-ref"), project.git("worktree", "list")) == before
