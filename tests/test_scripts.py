"""scripts/test, in a copy whose Python is a stand-in that writes down its calls and installs nothing."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

STAND_IN = """#!/bin/sh
printf '%s|' "$@" >> "$CALLS"; echo >> "$CALLS"
case $2 in
    venv) rm -rf "$4"; mkdir -p "$4/bin"; cp "$0" "$4/bin/python";;
    pip) exit "${PIP_STATUS:-0}";;
esac
"""


@pytest.fixture
def clone(tmp_path):
    clone = tmp_path / "my clone"
    (clone / "scripts").mkdir(parents=True)
    for name in ("test", "venv.sh"):
        shutil.copy(Path(__file__).parents[1] / "scripts" / name, clone / "scripts")
    (clone / "pyproject.toml").write_text("one")
    (clone / "python").write_text(STAND_IN)
    (clone / "python").chmod(0o755)
    return clone


def run(clone, *args, status=0, **variables):
    calls = clone / "calls"
    calls.write_text("")
    env = os.environ | {"PYTHON": str(clone / "python"), "CALLS": str(calls), "TEST_EXTRAS": ""} | variables
    done = subprocess.run([clone / "scripts/test", *args], cwd="/", env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return calls.read_text() + done.stderr


def test_it_installs_once_and_again_when_what_it_needs_has_changed(clone):
    assert "pip could not install" in run(clone, status=2, PIP_STATUS="1")
    assert "|.[test,mcp]|" in run(clone)
    assert run(clone, "-m", "") == "-m|pytest|-p|tests.support.selection|-n|auto|-m|quick|-m||\n"
    (clone / "pyproject.toml").write_text("two")
    assert "|pip|" in run(clone)
    assert "|.[test,mcp,lint,cluster]|" in run(clone, TEST_EXTRAS="lint, cluster")


def test_a_missing_python_is_named(clone, tmp_path):
    for program in ("git", "dirname", "tr", "xargs", "echo", "cksum"):
        (tmp_path / program).symlink_to(shutil.which(program))
    assert "Python 3.11 or newer was not found" in run(clone, status=2, PATH=str(tmp_path), PYTHON="")
