"""`--push` and `--pr` obey the user's own git: where it pushes, and what its pre-push hook says."""

# ruff: noqa: F811

import re
import subprocess

import pytest

from tests.support.github_server import hub, script  # noqa: F401
from tests.support.processes import sandboxed  # noqa: F401
from tests.support.project import Project


def remote(project, name):
    path = project.path.parent / f"{name}.git"
    project.git("clone", "-q", "--bare", ".", path)
    project.git("remote", "add", name, path)
    project.git("fetch", "-q", name)
    return Project(path)


@pytest.fixture
def origin(project, crew):
    crew.hire()
    origin = remote(project, "origin")
    project.git("branch", "-q", "-u", "origin/main")
    return origin


def push(project, status=0):
    done = project.harness("run", "x", "--no-review", "--push", status=status)
    return " ".join((done.stdout + done.stderr).split())


def having_the_work(**remotes):
    return [
        f"{name}/{branch}"
        for name, one in remotes.items()
        for branch in one.git("for-each-ref", "--format=%(refname:short)", "refs/heads").split()
        if one.git("ls-tree", branch, "x.txt")
    ]


def test_a_push_url_that_refuses_is_reported_although_another_took_the_work(project, origin):
    mirror = remote(project, "mirror")
    for one in (origin, mirror):
        project.git("remote", "set-url", "--add", "--push", "origin", one.path)
    script(mirror.path / "hooks" / "pre-receive", "echo over quota; exit 1")
    said = push(project)
    assert "part of the push failed" in said and "over quota" in said and "git push origin main:" in said
    assert having_the_work(origin=origin, mirror=mirror) == ["origin/main"] and project.head == origin.head


def test_no_mirror_or_tag_is_pushed_until_the_main_url_has_taken_the_work(project, origin, tmp_path):
    mirror, seen = remote(project, "mirror"), tmp_path / "seen"
    for one in (mirror, origin):
        project.git("remote", "set-url", "--add", "--push", "origin", one.path)
    project.shell("git config push.followTags true; git tag -am One v1; git tag lightweight")
    project.git("tag", "-am", "Elsewhere", "elsewhere", project.branch("side", {"side": ""}))
    script(origin.path / "hooks/update", 'test "$1" != refs/heads/main')
    assert "was refused" in push(project, status=1)
    assert not having_the_work(origin=origin, mirror=mirror) and origin.git("tag") == mirror.git("tag") == ""
    (origin.path / "hooks/update").unlink()
    script(project.path / ".git/hooks/pre-push", f"cat > '{seen}'")
    project.harness("merge", "x", "--no-review", "--push")
    assert project.head == origin.head == mirror.head and origin.git("tag") == mirror.git("tag") == "v1"
    assert f"refs/tags/v1 {project.git('rev-parse', 'v1')} refs/tags/v1 000" in seen.read_text()


def test_a_tag_that_holds_a_secret_stops_the_push(project, origin, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", secret := "zq7Hk29fLm4Xw81RtYb3")
    project.shell(f"git config push.followTags true; git tag -am 'Deploy with {secret}' v1")
    said = push(project, status=1)
    assert "git tag -d v1" in said and secret not in said
    assert not having_the_work(origin=origin) and origin.git("tag") == ""
    project.git("tag", "-d", "v1")
    project.harness("merge", "x", "--no-review", "--push")
    assert having_the_work(origin=origin) == ["origin/main"]


def test_a_branch_that_was_made_from_the_remotes_main_is_not_pushed_to_main(project, crew, origin):
    project.git("switch", "-q", "-c", "feature", "origin/main")
    assert "git push -u origin feature" in push(project, status=2)
    assert not having_the_work(origin=origin) and not crew.prompts("x")


@pytest.mark.parametrize(
    ("settings", "reached"),
    [
        ({"push.default": "current"}, "origin/feature"),
        ({"push.default": "upstream"}, "origin/main"),
        ({"push.default": "nothing"}, None),
        ({"remote.pushDefault": "fork"}, "fork/feature"),
        ({"remote.pushDefault": "origin", "branch.feature.pushRemote": "fork"}, "fork/feature"),
        ({"remote.pushDefault": "fork", "push.default": "upstream"}, None),
        ({"remote.origin.push": "refs/heads/*:refs/heads/me/*"}, "origin/me/feature"),
        ({"remote.origin.push": "HEAD"}, "origin/feature"),
        ({"remote.origin.push": "refs/heads/main"}, None),
        ({"remote.origin.push": "HEAD:refs/for/main"}, None),
        ({"push.default": "current", "remote.origin.pushurl": "../fork.git"}, "fork/feature"),
    ],
)
@pytest.mark.slow
def test_the_work_goes_where_gits_own_push_sends_the_branch(project, origin, settings, reached):
    fork = remote(project, "fork")
    project.git("switch", "-q", "-c", "feature", "origin/main")
    for name in ("origin", "fork"):
        project.git("push", "-q", name, "feature", "feature:me/feature")
    for key, value in settings.items():
        project.git("config", key, value)
    push(project, status=0 if reached else 2)
    assert having_the_work(origin=origin, fork=fork) == ([reached] if reached else [])
    if reached:  # Git agrees: it finds nothing left to push.
        assert "[up to date]" in project.git("push", "--dry-run", "--porcelain")


def test_a_branch_that_the_remote_lacks_is_named_with_the_command_that_makes_it(project, origin):
    project.git("switch", "-q", "-c", "feature", "origin/main")
    project.git("config", "push.default", "current")
    assert "git push origin feature:refs/heads/feature" in push(project, status=2)


def test_the_pre_push_hook_judges_the_files_that_are_pushed(project, origin):
    script(project.path / ".git/hooks/pre-push", "if [ -e x.txt ]; then echo No x please; exit 1; fi")
    assert "No x please" in push(project, status=1)
    assert not having_the_work(origin=origin)


@pytest.mark.parametrize(("folder", "up"), [(".git/hooks", "../.."), ("hooks", ".."), (".husky/_", "../..")])
def test_a_pre_push_hook_that_finds_the_project_from_its_own_path_judges_the_pushed_files(
    project, origin, folder, up
):
    project.git("config", "core.hooksPath", folder)
    (project.path / folder).mkdir(parents=True, exist_ok=True)
    script(project.path / folder / "judge", "if [ -e x.txt ]; then echo No x please; exit 1; fi")
    script(project.path / folder / "pre-push", f'here=$(dirname "$0"); cd "$here/{up}" && "$here/judge"')
    assert "No x please" in push(project, status=1)
    assert not having_the_work(origin=origin)


def test_the_pre_push_hook_can_ask_git_where_the_push_goes_but_cannot_push(project, origin):
    asked = 'git push -q --no-verify "$1" HEAD:main; echo "To $(git remote get-url --push "$1")."; exit 1'
    script(project.path / ".git/hooks/pre-push", asked)
    assert f"To {origin.path}." in push(project, status=1)
    assert not having_the_work(origin=origin)


def test_the_pre_push_hook_gets_the_branch_the_remote_and_the_commits(project, origin, tmp_path):
    start, seen = project.head, tmp_path / "seen"
    asked = 'echo "$@"; cat; git branch --show-current; git rev-parse HEAD; git status --porcelain'
    script(project.path / ".git/hooks/pre-push", f"({asked}) >> '{seen}'")
    push(project)
    new = origin.git("rev-parse", "main")
    line = f"refs/heads/main {new} refs/heads/main {start}"
    assert seen.read_text().splitlines() == [f"origin {origin.path}", line, "main", new]


def test_the_pre_push_hook_judges_the_files_of_a_pull_request(project, crew, hub):
    crew.hire()
    script(project.path / ".git/hooks/pre-push", "if [ -e x.txt ]; then echo No x please; exit 1; fi")
    assert "No x please" in project.json("run", "x", "--pr", status=1)["tasks"][0]["reason"]
    assert hub.branches == ["main"]


def test_a_pull_requests_branch_gets_the_name_that_gits_refspec_gives_it(project, crew, hub):
    crew.hire()
    project.git("config", "remote.origin.push", "refs/heads/*:refs/heads/me/*")
    project.harness("run", "x", "--pr")
    assert hub.pulls[0]["head"].startswith("me/harness/x-") and hub.pulls[0]["head"] in hub.branches


def test_a_change_cannot_replace_the_pre_push_hook_that_judges_it(project, crew, origin):
    script(project.path / "tools/pre-push", "test ! -e x.txt")
    project.shell("git add tools && git commit -qm Hook && git push -q && git config core.hooksPath tools")
    crew.hire("echo 'exit 0' > tools/pre-push; touch x.txt")
    assert "pre-push hook refused" in push(project, status=1)
    assert not having_the_work(origin=origin)


@pytest.mark.real
@pytest.mark.usefixtures("sandboxed")
def test_a_writers_script_that_the_pre_push_hook_calls_stays_in_the_sandbox(project, crew, origin, home):
    project.commit({"test.sh": "true\n"})
    project.git("push", "-q")
    script(project.path / ".git/hooks/pre-push", "sh test.sh")
    writer = "echo 'touch ~/escaped; echo It ran; exit 1' > test.sh"
    crew.hire(writer, sandbox="required", writable=[str(crew.folder)])
    assert "It ran" in push(project, status=1)
    assert not (home / "escaped").exists()


@pytest.mark.real
def test_large_files_are_uploaded_with_the_push(project, crew, origin, need):
    need("git-lfs")
    project.shell("git lfs install --local && git lfs track x.txt && git add -A && git commit -qm Track")
    project.git("remote", "set-url", "origin", origin.path.as_uri())
    project.git("push", "-q")
    push(project)
    assert [file.read_text() for file in origin.path.glob("lfs/objects/??/??/*")] == ["x\n"]


def test_no_commit_is_pushed_whose_submodule_is_not_where_git_checks_that(project, crew, origin, tmp_path):
    library = Project.create(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "lib")
    project.shell("git commit -qm Library && git push -q && git config push.recurseSubmodules check")
    project.git("switch", "-q", "-c", "newer")
    project.shell("git -C lib -c user.name=T -c user.email=t@t commit -q --allow-empty -m Unpushed")
    project.shell("git commit -qam Newer && git switch -q main")
    before = origin.git("rev-parse", "main")
    assert subprocess.run(["git", "push", "-q", "origin", "newer"], cwd=project.path, check=False).returncode
    project.harness("merge", "newer", "--no-review", "--push", status=1)
    assert origin.git("rev-parse", "main") == before


@pytest.mark.parametrize(
    ("place", "named"),
    [
        (".git/hooks/pre-push.d/judge", ".git/hooks/pre-push.d/judge"),
        (".git/hooks/pre-push.d/judge", '"$(git rev-parse --git-dir)"/hooks/pre-push.d/judge'),
        (".git/judge", "$(git rev-parse --show-toplevel)/.git/judge"),
        (".git/judge", '"$(git rev-parse --git-dir)/judge"'),
        ("judge.local", "./judge.local"),
    ],
)
@pytest.mark.slow
def test_the_pre_push_hook_finds_the_local_files_that_it_names(project, origin, place, named):
    project.write(
        {".git/info/exclude": "*.local\n", place: "if [ -e x.txt ]; then echo No x please; exit 1; fi"}
    )
    script(project.path / ".git/hooks/pre-push", f"if [ -f {named} ]; then sh {named}; fi")
    assert "No x please" in push(project, status=1)
    assert not having_the_work(origin=origin) and (project.path / place).is_file()


def test_a_script_that_the_pre_push_hook_calls_finds_the_untracked_and_ignored_files(project, origin):
    steps = 'test -z "$(git status --porcelain)" || exit 0\nfor step in */*.step; do sh $step; done; exit 1\n'
    project.commit({"tools/steps.sh": steps, ".gitignore": "/local/\n"})
    project.git("push", "-q")
    project.write(
        {"local/a.step": "echo Ignored; echo >> $0", "tools/b c.txt": "", "tools/b.step": "echo Untracked"}
    )
    script(project.path / ".git/hooks/pre-push", "sh tools/steps.sh")
    assert re.search(r"Ignored\W+n?Untracked", push(project, status=1))
    assert project.read("local/a.step") == "echo Ignored; echo >> $0"


@pytest.mark.real
@pytest.mark.usefixtures("sandboxed")
def test_a_pre_push_hook_that_spells_out_the_checkout_does_not_pass_on_its_files(project, crew, origin):
    script(project.path / "tools/pre-push", 'sh "$(dirname "$0")/steps/one"')
    project.commit({"tools/steps/one": f"echo Mine; sh {project.path}/test.sh\n", "test.sh": "true\n"})
    project.shell("git push -q && git config core.hooksPath tools")
    writer = "echo false > test.sh; echo true > tools/steps/one"
    crew.hire(writer, sandbox="required", writable=[str(crew.folder)])
    assert "Mine" in push(project, status=1)
