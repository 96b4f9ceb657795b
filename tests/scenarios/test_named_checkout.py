"""A check tests the change, even where its command or its Python names the user's checkout."""

import subprocess
import sys

import pytest


def only_the_good_one_lands(project, crew):
    report = project.json("run", "--plan", crew.plan("bad", "good"), "--no-review", status=1)
    return {task["id"]: task["state"] for task in report["tasks"]} == {"bad": "failed", "good": "merged"}


@pytest.mark.parametrize("check", ["cd {} && sh selftest", "sh '{}/selftest'", 'sh "{}/selftest"'])
def test_a_check_that_spells_out_the_checkout_tests_the_change(project, crew, tmp_path, monkeypatch, check):
    monkeypatch.setenv("HARNESS_HOME", str(tmp_path / "with a space"))
    project.commit({"selftest": ":\n"})
    crew.hire({"bad": "echo 'exit 1' >> selftest"}, checks=[check.format(project.path)], max_rework=0)
    assert only_the_good_one_lands(project, crew)


@pytest.mark.parametrize("module", ["helper.py", "helper/__init__.py"])
def test_a_module_that_the_writer_deleted_is_not_found_in_the_checkout(project, crew, tmp_path, module):
    project.commit({f"src/{module}": "", "src/colorsys.py": "", "src/app.py": "import helper, colorsys\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "app.pth").write_text(str(project.path / "src"))
    writers = {"bad": f"rm src/{module}", "good": "rm src/colorsys.py"}  # Python has a colorsys of its own.
    crew.hire(writers, checks=[f"{tmp_path}/venv/bin/python -B -c 'import app'"], max_rework=0)
    assert only_the_good_one_lands(project, crew)
