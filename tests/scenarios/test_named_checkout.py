"""A check tests the change, even where its command or its Python names the user's checkout."""

import shutil
import subprocess
import sys

import pytest

from tests.support.processes import each_sandbox, sandboxed, use_sandbox  # noqa: F401
from tests.support.project import Project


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


@pytest.mark.real
@pytest.mark.skipif(sys.platform != "linux", reason="is about bubblewrap")
@pytest.mark.usefixtures("sandboxed")
def test_a_script_that_spells_out_the_checkout_finds_the_change_and_the_untracked_files(project, crew):
    check = f"cd {project.path}; cat data src/local/data; ! touch new || exit 1"
    check += "; ! grep -r BAD src || exit 1; test ! -e done -o ! -e old"
    project.commit({"check.sh": f"set -e; {check}\n", "src/a": "", "old": "", ".gitignore": "data\n"})
    project.write({"data": "", "src/local/data": ""})
    writers = {"bad": "echo BAD > src/b", "good": "mv old done"}
    crew.hire(writers, checks=["sh check.sh"], max_rework=0, sandbox="required", writable=[str(crew.folder)])
    assert only_the_good_one_lands(project, crew)


@pytest.mark.real
@pytest.mark.usefixtures("each_sandbox")
def test_a_check_does_not_pass_on_the_checkouts_own_build(project, crew, monkeypatch):
    project.commit({"check.sh": f"sh {project.path}/dist/selftest\n", ".gitignore": "dist/\n"})
    project.write({"dist/selftest": ":\n"})
    crew.hire(checks=["sh check.sh"], sandbox="required", writable=[str(crew.folder)])
    done = project.harness("run", "x", "--no-review", status=1)
    assert "built from your checkout" in " ".join((done.stdout + done.stderr).split())
    monkeypatch.setenv("HARNESS_READABLE", f'["{project.path}/dist"]')
    project.harness("merge", "x", "--no-review")


@pytest.mark.real
def test_a_sandbox_that_cannot_mount_hides_the_checkouts_tracked_files(
    project, crew, tmp_path_factory, monkeypatch
):
    use_sandbox("landlock", tmp_path_factory, monkeypatch)
    check = f"cat {project.path}/src/data && sh {project.path}/src/selftest\n"
    project.commit({"check.sh": check, "src/selftest": ":\n", ".gitignore": "data\n"})
    project.write({"src/data": "Untracked data\n"})
    writer, start = "echo 'exit 1' >> src/selftest", project.head
    crew.hire(writer, checks=["sh check.sh"], sandbox="required", writable=[str(crew.folder)])
    done = project.harness("run", "x", "--no-review", status=1)
    said = done.stdout + done.stderr + project.harness("log", "x").stdout
    assert project.head == start and "Untracked data" in said and "Use a relative path" in said


@pytest.mark.real
@pytest.mark.usefixtures("sandboxed")
def test_a_run_in_a_linked_worktree_does_not_pass_on_the_main_checkouts_files(project, crew):
    crew.hire(checks=["sh check.sh"], sandbox="required")
    project.commit({"check.sh": f"sh {project.path}/selftest\n", "selftest": ":\n"})
    project.branch("bad", {"selftest": "exit 1\n"})
    project.git("worktree", "add", "-q", "-b", "side", linked := project.path / "linked")
    shutil.copy(project.path / "harness.toml", linked)
    assert "check.sh" in Project(linked).harness("merge", "bad", "--no-review", status=1).stdout
