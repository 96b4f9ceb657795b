"""The gate's second question: is it whole?"""

from tests.support.outcomes import attempt, files
from tests.support.project import Project


def test_a_change_does_not_land_without_its_edit_inside_a_submodule(project, crew, tmp_path):
    library = Project.create(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "library")
    head = project.commit({"b.txt": "uses the library\n"})
    crew.hire("echo helper >> library/a.txt; echo 'call helper' > caller.txt", max_rework=0)
    ran = attempt(project, "run", "t", "--json")
    assert (project.head, ran.status) == (head, 1)
    assert "library" in ran.report["tasks"][0]["reason"]
    attempt(project, "merge", "t")
    assert project.head == head


def test_a_task_is_blocked_while_what_it_comes_after_is_only_on_another_branch(project, crew):
    crew.hire()
    project.git("branch", "dev")
    project.harness("run", "first", "--onto", "dev")
    ran = attempt(project, "run", "second", "--after", "first", "--json")
    assert files(project) == {"a.txt", "b.txt"}
    assert (ran.status, ran.states["second"]) == (1, "blocked")
    assert not crew.prompts("second")


def test_a_writer_gets_the_new_version_of_the_task_that_it_comes_after(project, crew):
    crew.hire(
        {
            "lower": "if [ -e lower.txt ]; then echo new; else echo old; fi > next; mv next lower.txt",
            "upper": 'cat lower.txt >> "$CREW/seen"; echo more >> upper.txt',
        }
    )
    project.harness("run", "--plan", crew.plan("lower", {"id": "upper", "after": "lower"}), "--no-merge")
    project.harness("send", "lower", "Change it")
    project.harness("send", "upper", "Follow it")
    seen = (crew.folder / "seen").read_text().split()
    assert (seen[0], seen[-1]) == ("old", "new")


def test_a_task_that_fails_only_with_landed_work_is_fixed_in_a_worktree_that_has_that_work(project, crew):
    # Each user must name a library that is there, and once the new library is there it must be that one.
    check = "[ ! -e user.txt ] || { [ -e $(cat user.txt) ] && { [ ! -e new.txt ] || grep new user.txt; }; }"
    crew.hire(
        {"user": "if [ -e user.txt ]; then echo new.txt > user.txt; else echo a.txt > user.txt; fi"},
        checks=[check],
        max_rework=0,
    )
    project.harness("run", "--plan", crew.plan("new", "user"), "--no-merge")
    project.harness("merge", "new")
    project.harness("merge", "user", status=1)
    sent = attempt(project, "send", "user", "fix it", "--json")
    assert sent.status == 0, sent.report["tasks"][0]["reason"]
    attempt(project, "merge", "user")
    assert project.git("show", "main:user.txt") == "new.txt"


def test_a_commit_that_only_a_worktrees_submodule_has_goes_back_to_the_writer(project, crew, tmp_path):
    library = Project.create(tmp_path / "library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "library")
    project.commit({"b.txt": "uses the library\n"})
    pinned = project.git("rev-parse", "main:library")
    first = "echo more >> library/a.txt; git -C library -c user.name=T -c user.email=t@t commit -qam More"
    later = f"git -C library checkout -q {pinned}; mkdir library/__pycache__; touch library/__pycache__/a.pyc"
    crew.hire(f'echo t > t.txt; if [ "$HARNESS_ATTEMPT" = 1 ]; then {first}; else {later}; fi')
    project.harness("run", "t")
    assert "inside a submodule" in crew.prompts("t")[-1]
    assert project.git("rev-parse", "main:library") == pinned and "t.txt" in files(project)
