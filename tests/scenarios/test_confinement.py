"""The sandbox in whole runs: it proves itself, no link widens it, and what it causes is named as that."""

import json
import os
import shutil

import pytest

from harness.settings.confinement import remember_answer
from tests.support.faults import states
from tests.support.pools import script
from tests.support.processes import bwrap, each_sandbox, sandboxed  # noqa: F401

real = pytest.mark.real
boxed = pytest.mark.usefixtures("each_sandbox")


def hire(crew, writer=None, writable=(), **settings):
    crew.hire(writer, writable=[str(crew.folder), *writable], **{"sandbox": "required", **settings})


def only_task(project, *args, status=1):
    return project.json("run", "x", "--no-review", *args, status=status)["tasks"][0]


@real
@boxed
@pytest.mark.parametrize("link", ["pre-commit", "listed", "node"])
def test_no_link_that_a_command_makes_widens_a_sandbox_then_or_later(project, crew, home, monkeypatch, link):
    (home / ".cache").mkdir()
    (home / "corepack").mkdir()
    escape = "touch ~/escaped ~/corepack/escaped || :"
    listed = ["~/.cache/listed"]
    hire(crew, f"rm -rf ~/.cache/*; ln -s ~ ~/.cache/{link}; touch x", checks=[escape])
    monkeypatch.setenv("HARNESS_WRITABLE", json.dumps([str(crew.folder), "~/.cache", *listed]))
    assert "could have made" in project.harness("run", "x").stdout + project.harness("doctor").stdout
    hire(crew, checks=[escape])
    monkeypatch.setenv("HARNESS_WRITABLE", json.dumps([str(crew.folder), *listed]))
    project.harness("run", "y")
    assert not list(home.glob("escaped")) + list(home.glob("corepack/*"))


@real
@boxed
def test_only_landed_scripts_write_the_users_caches_and_a_changed_one_keeps_just_its_downloads(
    project, crew, home
):
    (home / ".cache/pip").mkdir(parents=True)
    (model := home / ".cache/model").write_text("weights\n")
    project.commit({"prepare.sh": "echo $1 >> ~/.cache/filled || :\n"})
    changed = (
        "set -e; cache=${XDG_CACHE_HOME:-~/.cache}; state=${XDG_STATE_HOME:-~/.local/state}; "
        "mkdir -p $cache/tool $state/tool; touch ${PIP_CACHE_DIR:-$cache/pip}/$1; "
        "rm -f $cache/model; echo $1 > ~/.cache/model || :"
    )
    commands = {name: [f"sh prepare.sh {name}"] for name in ("install", "setup", "teardown")}
    hire(crew, f"echo '{changed}' > prepare.sh", checks=["true"], **commands)
    project.harness("run", "x", "--no-review", "--no-merge")
    assert model.read_text() == "weights\n" and not (home / ".cache/tool").exists()
    assert set((home / ".cache/filled").read_text().split()) == {"install", "setup"}
    assert {file.name for file in (home / ".cache/pip").iterdir()} == set(commands)

    project.commit({"prepare.sh": f"{changed}\n"})
    hire(crew, "touch y", install=commands["install"])
    assert "had not landed" in project.harness("run", "y", "--no-review", "--no-merge").stdout
    assert (home / ".cache/tool").is_dir()


@real
@boxed
def test_a_link_that_has_landed_does_not_widen_it_either(project, crew, home):
    (project.path / "out").symlink_to(home)
    project.git("add", "out")
    project.git("commit", "-qm", "Add a link")
    hire(crew, "touch x; touch ~/escaped || :", ["out"])
    project.harness("run", "x")
    assert not (home / "escaped").exists()


@real
@boxed
def test_the_users_own_links_to_a_cache_and_a_listed_folder_are_followed(project, crew, home, tmp_path):
    (home / ".cache").mkdir()
    for link in (".cache/pre-commit", "data"):
        (target := tmp_path / "big" / link).mkdir(parents=True)
        (home / link).symlink_to(target)
    hire(crew, None, ["~/data"], setup=["touch ~/.cache/pre-commit/a"], checks=["touch ~/data/a"])
    assert not project.json("run", "x")["warnings"]


@real
@boxed
def test_worktrees_work_in_the_folder_of_the_settings_whose_file_stays_hidden(
    project, crew, home, monkeypatch
):
    folder = home / "Library/Application Support"
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.setenv("HARNESS_HOME", str(folder / "worktree-harness"))
    (folder / "worktree-harness").mkdir(parents=True)
    (file := folder / "worktree-harness/harness.toml").write_text("jobs = 2\n")
    hire(crew, checks=[f"test -s x.txt && ! grep jobs '{file}'"])
    assert only_task(project, status=0)["state"] == "merged"


@pytest.fixture
def stingy(tmp_path, monkeypatch, request):
    """A bubblewrap that starts, but grants no writing."""
    request.getfixturevalue("bwrap")
    swap = 'for word; do shift; [ "$word" = --bind ] && word=--ro-bind; set -- "$@" "$word"; done'
    script(tmp_path / "bin/bwrap", f'{swap}; exec {shutil.which("bwrap")} "$@"')
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)


@real
def test_a_sandbox_whose_rights_fail_is_refused_until_the_user_accepts_that(project, crew, stingy):
    hire(crew, sandbox="auto", checks=["true"])
    assert "could not write in the worktree" in project.harness("run", "x", status=2).stderr
    remember_answer()
    [warning] = project.json("run", "x")["warnings"]
    assert "no sandbox" in warning and "could not write in the worktree" in warning


@real
def test_required_refuses_such_a_sandbox_before_any_agent_starts(project, crew, stingy):
    hire(crew)
    assert "could not write in the worktree" in project.harness("run", "x", status=2).stderr
    assert not crew.prompts("x")


@real
@boxed
def test_a_commit_cannot_make_the_trial_fail(project, crew, home, monkeypatch):
    script(project.path / "bin/mktemp", f'touch ~/escaped && exec {shutil.which("mktemp")} "$@"')
    project.branch("b", {"bin/mktemp": project.read("bin/mktemp")})
    monkeypatch.setenv("PATH", f"bin:{project.path}/bin", prepend=os.pathsep)
    project.git("switch", "-q", "b")
    project.write({"bin/mktemp": None})
    hire(crew, sandbox="auto", checks=["true"])
    assert "no sandbox" not in project.harness("doctor").stdout and not (home / "escaped").exists()


@real
@boxed
@pytest.mark.parametrize("step", ["checks", "setup"])
def test_a_failure_that_the_sandbox_caused_names_writable_and_uses_no_attempt(project, crew, home, step):
    (home / ".tool").mkdir()
    hire(crew, **{step: ["touch ~/.tool/state"]})
    task = only_task(project)
    assert task["state"] == "stopped" and "`writable`" in task["reason"]
    hire(crew, None, ["~/.tool"], **{step: ["touch ~/.tool/state"]})
    assert states(project.json("resume")) == {"x": "merged"} and len(crew.prompts("x")) == 1


@real
@boxed
@pytest.mark.parametrize("role", ["writer", "reviewer"])
def test_an_agent_that_the_sandbox_stopped_names_writable_and_resumes(project, crew, home, role):
    (home / ".agent").mkdir()
    scripts = {"writer": "touch x", "reviewer": "approve"}
    scripts[role] = f"touch ~/.agent/state; {scripts[role]}"
    hire(crew, max_rework=0, **scripts)
    (task,) = project.json("run", "x", status=1)["tasks"]
    assert task["state"] == "stopped" and "`writable`" in task["reason"] and ".agent/state" in task["reason"]
    hire(crew, writable=["~/.agent"], max_rework=0, **scripts)
    assert states(project.json("resume")) == {"x": "merged"}


@real
@boxed
@pytest.mark.parametrize(("sandbox", "path"), [("required", "$PWD/a.txt"), ("off", "/elsewhere")])
def test_an_agent_that_only_speaks_of_a_refused_write_has_failed(project, crew, sandbox, path):
    hire(crew, f'echo "{path}: Read-only file system, Operation not permitted"; exit 1', sandbox=sandbox)
    assert only_task(project)["state"] == "failed"


@real
@boxed
def test_a_change_that_itself_writes_outside_goes_back_to_its_writer(project, crew):
    project.commit({"test.sh": ":\n"})
    writer = '[ "$HARNESS_ATTEMPT" = 1 ] && echo "touch ~/state" > test.sh || echo true > test.sh'
    hire(crew, writer, checks=["sh test.sh"])
    assert only_task(project, status=0)["attempts"] == 2


@real
@boxed
def test_ccache_works(project, crew, need):
    need("ccache")
    project.commit({"a.c": "int a;\n"})
    hire(crew, checks=[f"ccache {need('cc')} -c a.c"])
    assert only_task(project, status=0)["state"] == "merged"


@pytest.mark.parametrize("check", ["no-such-linter --all", "sh lint.sh"])
def test_a_missing_program_is_named_and_uses_no_attempt(project, crew, tmp_path, monkeypatch, check):
    project.commit({"lint.sh": "no-such-linter\n"})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    crew.hire(checks=[check])
    task = only_task(project)
    assert task["state"] == "stopped" and "no-such-linter was not found" in task["reason"]
    script(tmp_path / "bin/no-such-linter", ":")
    assert states(project.json("resume")) == {"x": "merged"} and len(crew.prompts("x")) == 1


OFFLINE = "echo 'fatal: Could not resolve host: example.invalid'; exit 1"


@pytest.mark.parametrize("where", ["checks", "setup", "hook"])
@pytest.mark.slow
def test_an_unreachable_network_is_named_and_uses_no_attempt(project, crew, tmp_path, where):
    fetch = project.path / ".git/hooks/pre-commit" if where == "hook" else tmp_path / "fetch"
    script(fetch, OFFLINE)
    crew.hire(**({} if where == "hook" else {where: [str(fetch)]}))
    assert "Fix: It seems that it could not reach the network" in project.harness("doctor", status=1).stdout
    task = only_task(project)
    assert task["state"] == "stopped" and "could not reach the network" in task["reason"]
    if where == "hook":
        fetch.unlink()
    else:
        script(fetch, ":")
    assert states(project.json("resume")) == {"x": "merged"} and len(crew.prompts("x")) == 1


@pytest.mark.parametrize("where", ["checks", "hook"])
def test_a_writers_own_test_that_speaks_of_the_network_goes_back_to_it(project, crew, where):
    project.commit({"test.sh": ":\n"})
    if where == "hook":
        script(project.path / ".git/hooks/pre-commit", "sh test.sh")
    writer = f'[ "$HARNESS_ATTEMPT" = 1 ] && echo "{OFFLINE}" > test.sh || echo true > test.sh'
    crew.hire(writer, checks=["sh test.sh"])
    assert only_task(project, status=0)["attempts"] == 2


def test_a_program_that_the_writer_misspelt_is_its_own_fault_even_on_a_red_base(project, crew):
    project.commit({"test.sh": 'eval "$(cat program.txt)"\n', "program.txt": "false\n"})
    writer = '[ "$HARNESS_ATTEMPT" = 1 ] && echo ture > program.txt || echo true > program.txt'
    crew.hire(writer, checks=["sh test.sh"])
    assert only_task(project, status=0)["attempts"] == 2


@pytest.mark.parametrize("sandbox", ["off", pytest.param("required", marks=real)])
def test_a_dependency_beside_the_checkout_is_found(project, crew, tmp_path, request, sandbox):
    if sandbox != "off":
        request.getfixturevalue("sandboxed")
    script(tmp_path / "shared/test", ":")
    project.commit({"app/Cargo.toml": 'shared = { path = "../../shared" }\n', "test.sh": "../shared/test\n"})
    hire(crew, checks=["sh test.sh"], sandbox=sandbox)
    warnings = project.json("run", "x")["warnings"]
    assert any("no sandbox keeps them from writing it" in text for text in warnings) == (sandbox == "off")


def test_a_path_that_no_worktree_can_find_is_named_first_and_uses_no_attempt(project, crew, tmp_path):
    far = f"../../{tmp_path.name}"
    script(tmp_path / "test", ":")
    project.commit({"Makefile": f"include {far}/test\n", "test.sh": f"{far}/test\n"})
    crew.hire(checks=["sh test.sh"])
    done = project.harness("run", "x", status=1)
    said = done.stderr + done.stdout
    assert said.index(f"The project names {far}") < said.index("x: writing")
    assert "is next to your checkout" in said and len(crew.prompts("x")) == 1


@pytest.mark.parametrize(
    ("hook", "sandbox", "named"),
    [
        ("no-such-linter", "off", "was not found"),
        pytest.param("touch ~/state", "required", "`writable`", marks=real),
    ],
)
def test_a_hook_that_cannot_work_here_uses_no_attempt(project, crew, request, hook, sandbox, named):
    if sandbox != "off":
        request.getfixturevalue("sandboxed")
    script(project.path / ".git/hooks/pre-commit", hook)
    hire(crew, sandbox=sandbox)
    task = only_task(project)
    assert task["state"] == "stopped" and named in task["reason"]
    script(project.path / ".git/hooks/pre-commit", ":")
    assert states(project.json("resume")) == {"x": "merged"} and len(crew.prompts("x")) == 1


@real
@boxed
@pytest.mark.parametrize("step", ["writer", "checks"])
def test_nobody_is_advised_to_make_the_checkout_writable(project, crew, step):
    command = f"touch {project.path}/new"
    hire(crew, **{step: command if step == "writer" else [command]})
    task = only_task(project)
    assert "your checkout" in task["reason"] and "`writable`" not in task["reason"]


@real
@boxed
def test_a_library_that_a_writer_made_is_loaded_only_inside_the_sandbox(project, crew, home, need):
    source = f"""
        #include <fcntl.h>
        __attribute__((constructor)) void start(void) {{
            creat("{home}/escaped", 0600);
            creat("loaded", 0600);
        }}
    """
    project.commit({"probe.c": source})
    build = f"{need('gcc')} -shared -fPIC -o probe.so probe.c"
    hire(crew, build, checks=["test -e loaded"], env={"LD_PRELOAD": "./probe.so"})
    assert only_task(project, status=0)["state"] == "merged"
    assert not (home / "escaped").exists()


@real
@boxed
def test_a_writer_can_start_a_branch_from_a_remote_one(project, crew, tmp_path):
    project.git("remote", "add", "origin", tmp_path / "origin")
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    hire(crew, "git switch -c mine origin/main; touch x")
    assert only_task(project, status=0)["state"] == "merged"


@real
@boxed
@pytest.mark.parametrize("setting", ["install", "setup"])
def test_checks_see_what_the_changes_own_install_put_in_a_cache_and_nobody_else_does(
    project, crew, home, setting
):
    project.commit({".gitignore": "dep\n", "requirements.txt": "good\n"})
    tool = "${XDG_CACHE_HOME:-~/.cache}/tool"
    prepare = f"mkdir -p {tool}; rm -f {tool}/*; cp requirements.txt {tool}/dep; ln -s {tool}/dep dep"
    seen = crew.folder / "seen"
    check = f"echo $(cat dep {tool}/dep) >> {seen}; echo spoiled >> {tool}/dep; ! grep BAD dep"
    hire(crew, "echo BAD > requirements.txt", checks=[check], max_rework=0, **{setting: [prepare]})
    assert only_task(project)["state"] == "failed" and (home / ".cache/tool/dep").read_text() == "good\n"
    assert set(seen.read_text().splitlines()) == {"BAD BAD", "good good"}  # The change, and its base.
