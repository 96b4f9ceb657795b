"""Which tests scripts/test runs, and what it says about the rest, on a small suite."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SUITE = """
import pytest

@pytest.mark.parametrize("case", range(3))
def test_quick(case): pass

@pytest.mark.slow
@pytest.mark.parametrize("case", range(2))
def test_slow(case): pass

@pytest.mark.slow
@pytest.mark.real
def test_real(): pytest.skip("bwrap is not installed")
"""


def output(folder, *args):
    (folder / "pytest.ini").write_text("[pytest]\nmarkers =\n  slow\n  real\n")
    (folder / "test_small.py").write_text(SUITE)
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "xdist", "-p", "tests.support.selection", "-m", "quick"]
    done = subprocess.run([*command, *args], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("args", [["."], ["-n", "2"]])
def test_the_last_line_says_what_was_left_out_and_how_to_run_it(tmp_path, args):
    *_, summary, last = output(tmp_path, *args)
    assert "3 passed" in summary
    assert last == 'Tests left out: 2 slow, 1 needing other programs. To run every test: scripts/test -m ""'


@pytest.mark.parametrize("args", [["test_small.py"], ["-m", ""]])
def test_naming_a_file_or_no_marker_runs_every_test(tmp_path, args):
    assert "5 passed, 1 skipped" in output(tmp_path, *args)[-1]
