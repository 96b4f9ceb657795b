import os
import sys

from harness.process.children import execute
from harness.process.environment import child_environment


async def test_pwd_names_the_worktree_for_a_program_without_a_shell(process_spec, monkeypatch):
    monkeypatch.setenv("PWD", "/the/users/checkout")
    done = await execute(
        [sys.executable, "-ISc", "import os; print(os.environ['PWD'])"], process_spec, timeout=60
    )
    assert done.output == f"{process_spec.path}\n"


def test_a_child_of_a_git_hook_does_not_inherit_its_repository(plain, monkeypatch):
    monkeypatch.setenv("GIT_DIR", "/elsewhere")
    assert "GIT_DIR" not in child_environment(plain)


def test_the_users_virtualenv_is_not_handed_on(plain, monkeypatch, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "venv")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", str(tmp_path / "venv"))
    monkeypatch.setenv("PATH", f"{tmp_path}/venv/bin/:/usr/bin:{tmp_path}/link/bin")
    variables = child_environment(plain)
    assert variables["PATH"] == "/usr/bin"
    assert not {"VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"} & variables.keys()


async def test_an_agent_that_is_installed_in_that_virtualenv_still_starts(plain, monkeypatch, tmp_path):
    agent = tmp_path / "venv/bin/my-agent"
    agent.parent.mkdir(parents=True)
    agent.write_text("#!/bin/sh\necho $PATH")
    agent.chmod(0o755)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    monkeypatch.setenv("PATH", f"{agent.parent}:{os.defpath}")
    assert (await execute(["my-agent"], plain, timeout=60)).output == f"{os.defpath}\n"


def test_only_an_agent_gets_keys_under_any_name(plain, monkeypatch):
    keys = {"OPENAI_API_KEY": "sk-dummy-one", "MY_KEY": "two", "A_COPY": "sk-dummy-one"}
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    plain.secrets = ["MY_KEY"]
    assert not keys.keys() & child_environment(plain).keys()
    assert keys.items() <= child_environment(plain, keys=True).items()


def test_what_the_settings_give_wins(plain, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy-one")
    plain.env = {"OPENAI_API_KEY": "for-the-tests"}
    assert child_environment(plain)["OPENAI_API_KEY"] == "for-the-tests"
