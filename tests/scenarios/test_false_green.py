"""Nothing leads a check or a writer to files other than its own, and a pass counts only where it was made."""

import os
import subprocess
import sys

import pytest

from tests.support.faults import states
from tests.support.pools import script
from tests.support.processes import bwrap, sandboxed  # noqa: F401

BREAK = "echo 'exit 1' >> bin/selftest"
SANDBOXES = ["off", pytest.param("required", marks=pytest.mark.real)]


@pytest.fixture
def selftest(project):
    """A tracked program that passes."""
    script(project.path / "bin/selftest", ":")
    project.commit({"bin/selftest": "#!/bin/sh\n", ".gitignore": "/local\n"})
    return project.path / "bin/selftest"


@pytest.fixture(params=SANDBOXES)
def sandbox(request):
    if request.param != "off":
        request.getfixturevalue("sandboxed")
    return request.param


def outcomes(project, crew, check, writer=BREAK, **settings):
    """How a task ends that breaks the selftest, and one that does not."""
    crew.hire({"bad": writer}, checks=[check], max_rework=0, **settings)
    return states(project.json("run", "--plan", crew.plan("bad", "good"), "--no-review", status=1))


RIGHT = {"bad": "failed", "good": "merged"}


@pytest.mark.parametrize("way", ["plain", "through a link", "linked program", "another worktree"])
@pytest.mark.slow
def test_a_program_on_path_is_the_worktrees_and_not_the_checkouts(
    project, crew, selftest, tmp_path, monkeypatch, way
):
    folder = tmp_path / "programs"
    if way == "plain":
        folder = selftest.parent
    elif way == "through a link":
        folder.symlink_to(selftest.parent)
    elif way == "linked program":
        folder.mkdir()
        (folder / "selftest").symlink_to(selftest)
    else:
        project.git("worktree", "add", "-q", "--detach", tmp_path / "my other")
        folder = tmp_path / "my other/bin"
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    assert outcomes(project, crew, "selftest") == RIGHT


@pytest.mark.parametrize(
    ("value", "check"),
    [
        ("{root}", '"$WHERE/bin/selftest"'),
        ("--quiet -I{root}/bin/selftest", '"${WHERE#*-I}"'),
        ("file://{root}/bin/selftest", '"${WHERE#file://}"'),
    ],
)
def test_a_path_into_the_checkout_is_turned_in_any_variable(
    project, crew, selftest, monkeypatch, value, check
):
    monkeypatch.setenv("WHERE", value.format(root=project.path))
    assert outcomes(project, crew, check) == RIGHT


def test_env_is_turned_only_where_the_worktree_has_the_path(project, crew, selftest):
    project.write({"local/data": "big"})
    env = {"TOOL": str(selftest), "DATA": str(project.path / "local/data")}
    assert outcomes(project, crew, 'cat "$DATA" && "$TOOL"', env=env) == RIGHT


def test_a_link_that_setup_makes_into_the_checkout_is_turned(project, crew, selftest):
    setup = f"mkdir local && ln -s {selftest.parent} local/bin"
    assert outcomes(project, crew, "local/bin/selftest", setup=[setup]) == RIGHT


def test_what_only_looks_like_the_checkout_is_left_alone(project, crew, monkeypatch):
    values = {"BESIDE": f"{project.path}-data/x", "URL": f"https://example.com{project.path}/x"}
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    crew.hire(checks=[f'test "${name}" = {value}' for name, value in values.items()])
    project.harness("run", "x")


def test_a_repository_of_dotfiles_keeps_its_home_and_programs(project, crew, monkeypatch):
    script(project.path / "local/tool", ":")
    monkeypatch.setenv("HOME", str(project.path))
    monkeypatch.setenv("PATH", str(project.path / "local"), prepend=os.pathsep)
    crew.hire(checks=['tool && test "$HOME/local/tool" = "$(command -v tool)"'])
    project.harness("run", "x")


def test_a_writer_gets_its_own_files_and_no_agent_is_the_branchs(project, crew, selftest, monkeypatch):
    script(project.path / "bin/agent", f"exec sh {crew.folder}/agent.sh")
    project.commit({"bin/agent": project.read("bin/agent")})
    monkeypatch.setenv("PATH", str(selftest.parent), prepend=os.pathsep)
    monkeypatch.setenv("CODEX_HOME", str(project.path / "local"))
    crew.hire(
        f'test "$(command -v selftest)" = "$PWD/bin/selftest"; test "$CODEX_HOME" = {project.path}/local\n'
        """echo 'touch "$0.ran"; exit 1' > bin/agent; echo "$HARNESS_ATTEMPT" > x""",
        f'test "$(command -v selftest)" = {selftest}; if grep -q 1 x; then reject no; else approve; fi',
        backends={"mine": {"command": ["agent"]}},
        backend="mine",
        review_backend="scripted",
    )
    assert states(project.json("run", "x")) == {"x": "merged"}


@pytest.mark.parametrize("name", ["CARGO_TARGET_DIR", "MIX_BUILD_PATH", "MY_OUT_DIR"])
def test_a_build_folder_is_shared_with_nobody_and_never_committed(
    project, crew, selftest, tmp_path, monkeypatch, sandbox, name
):
    script(tmp_path / "built/selftest", ":")
    monkeypatch.setenv(name, str(tmp_path / "built"))
    build = f'mkdir -p "${name}" && cp -n bin/selftest "${name}"; "${name}/selftest"'
    writer = {"bad": f"{build}; {BREAK}", "good": f"git clean -qfdx; {build}; touch good"}
    crew.hire(writer, checks=[build], max_rework=0, sandbox=sandbox, writable=[str(crew.folder)])
    assert states(project.json("run", "--plan", crew.plan("bad", "good"), "--no-review", status=1)) == RIGHT
    assert project.git("diff", "--name-only", "HEAD^") == "good"


def test_turborepo_gets_a_cache_in_the_worktree_unless_the_project_names_one(project, crew):
    project.commit({"turbo.json": "{}"})
    check = 'if [ -e named ]; then [ -z "$TURBO_CACHE_DIR" ]; else [ "$TURBO_CACHE_DIR" = .turbo/cache ]; fi'
    named = """echo '{"cacheDir": "cache"}' > turbo.json; touch named"""
    crew.hire({"plain": "touch plain", "named": named}, checks=[check], max_rework=0)
    report = project.json("run", "--plan", crew.plan("plain", "named"), "--no-review")
    assert states(report) == {"plain": "merged", "named": "merged"}


@pytest.mark.parametrize("folder", ["CARGO_HOME", "checkout"])
def test_a_build_folder_from_cargos_settings_is_not_shared_either(project, crew, home, folder):
    settings = '[build]\ntarget-dir = "/shared/target"\n'
    if folder == "checkout":
        project.commit({".cargo/config.toml": settings})
    else:
        (home / ".cargo").mkdir()
        (home / ".cargo/config.toml").write_text(settings)
    crew.hire(checks=['case "$CARGO_BUILD_TARGET_DIR" in "$PWD"/*) ;; *) false ;; esac'])
    project.harness("run", "x")


def test_a_pass_on_one_base_does_not_count_on_another(project, crew):
    project.branch("b", {"forbidden": ""})
    project.git("switch", "-q", "b")
    project.commit({"harmless": ""})
    project.git("switch", "-q", "main")
    check = '! git diff --name-only "$HARNESS_BASE" | grep forbidden'
    crew.hire(checks=[check])
    project.harness("review", "b", "--base", "b~1", "--check", check)
    assert states(project.json("merge", "b", status=1)) == {"b": "failed"}


@pytest.mark.parametrize("changed", ["setup", "env", "included file", "named variable", "nothing"])
@pytest.mark.slow
def test_a_pass_counts_only_under_what_the_check_could_see(project, crew, monkeypatch, changed):
    project.commit({".gitignore": "local\n", ".worktreeinclude": "local\n"})
    project.write({"local": "1"})
    project.branch("b", {"new": ""})
    check = crew.shell('echo "$STRICT" >> "$CREW/runs"')
    crew.hire(checks=[check])
    project.harness("review", "b", "--check", check)
    further = {"setup": {"setup": ["true"]}, "env": {"env": {"MODE": "strict"}}}
    crew.hire(checks=[check], **further.get(changed, {}))
    if changed == "included file":
        project.write({"local": "22"})
    if changed == "named variable":
        monkeypatch.setenv("STRICT", "1")
    project.harness("merge", "b")
    assert (crew.folder / "runs").read_text().count("\n") == (1 if changed == "nothing" else 2)


def test_a_relative_entry_of_path_serves_the_writer_and_not_the_reviewer(
    project, crew, selftest, monkeypatch
):
    monkeypatch.setenv("PATH", "bin", prepend=os.pathsep)
    crew.hire("selftest; touch x", "command -v selftest || approve", checks=["selftest"])
    assert states(project.json("run", "x")) == {"x": "merged"}


@pytest.mark.real
@pytest.mark.usefixtures("bwrap")
def test_the_checkout_is_known_under_another_spelling(project, crew, selftest, tmp_path):
    (twin := tmp_path / "twin").mkdir()
    crew.hire(BREAK, checks=['"$TOOL"'], max_rework=0)
    mounted = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--bind",
        project.path,
        twin,
        "--setenv",
        "TOOL",
        twin / "bin/selftest",
    ]
    done = subprocess.run(
        [*mounted, sys.executable, "-Pm", "harness", "run", "x"],
        cwd=project.path,
        capture_output=True,
        text=True,
    )
    assert "failed" in done.stdout and project.read("bin/selftest") == "#!/bin/sh\n"
