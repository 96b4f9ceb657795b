import sys

import pytest

from scripts.benchmarks.__main__ import BENCHMARKS, main
from scripts.benchmarks.simulation import Simulation
from scripts.benchmarks.table import Figure, Row

TWINS = {"writers-64", "queue"}  # They run the code of writers-16 and queue-bad.


@pytest.mark.parametrize("name", [name for name in BENCHMARKS if name not in TWINS])
@pytest.mark.slow
def test_each_benchmark_does_its_work_at_a_small_size(name, capsys):
    status = main([name, "--small"])
    out, err = capsys.readouterr()
    assert status == 0, err
    absent = "No sandbox" in out or (name == "landlock" and sys.platform != "linux")
    assert "not judged" in out or name == "git" or absent


def test_the_simulated_queue_keeps_up_with_100_writers_of_whose_changes_5_percent_are_bad():
    simulation = Simulation(100, 0.05, write_seconds=600, check_seconds=600, check_jobs=100)
    simulation.run(until=50 * 3600)
    assert simulation.landed >= 50 * 110


def test_work_that_did_not_happen_fails_and_gives_no_figure(monkeypatch, capsys):
    monkeypatch.setattr("scripts.benchmarks.lab.AGENT", "exit 0\n")
    assert main(["scale", "--small"]) == 1
    out, err = capsys.readouterr()
    assert "did not land" in err and "instant" not in out


@pytest.mark.parametrize(("seconds", "result"), [(5, "| met |"), (5.01, "| **missed** |")])
def test_a_ratio_over_its_target_is_missed(seconds, result):
    row = Row("work", Figure(seconds, "s"), "baseline", Figure(4, "s"), 1.25)
    assert row.markdown(judged=True).endswith(result)
