from pathlib import Path

import pytest

from harness import HarnessError
from harness.journal.task_state import TaskState
from harness.parent.aggregator import Rules, decide

NO_BAD = "test ! -e bad.txt"
FUNCTION = "def f(a):\n    return a\n"


def branches(project, *names):
    return [name for name in names if project.branch(name, {f"{name}.txt": name})]


def merge(crew, *names, **options):
    return crew.merge(*names, no_review=True, **options)


def counting(crew, check="true"):
    """A check, and a function that tells how often it has run."""
    crew.hire()
    (log := crew.folder / "checks").touch()
    return f"echo >> '{log}'; {check}", lambda: len(log.read_text())


@pytest.mark.parametrize(
    ("strategy", "subjects"),
    [("merge", ["Merge x: First"]), ("squash", ["First"]), ("rebase", ["Second", "First"])],
)
def test_each_strategy_lands_the_same_tree_and_leaves_the_branch(project, crew, strategy, subjects):
    project.git("switch", "-qc", "x")
    project.commit({"one": "1"}, "First")
    tip = project.commit({"two": "2"}, "Second")
    project.git("switch", "-q", "main")
    moved = project.commit({"a.txt": "moved\n"})
    assert merge(crew, "x", strategy=strategy).states == {"x": "merged"}
    assert project.git("log", "--first-parent", "--format=%s", f"{moved}..").split("\n") == subjects
    assert project.git("diff", "--name-only", moved).split() == ["one", "two"]
    landed = project.head
    assert merge(crew, "x", strategy=strategy).states == {"x": "merged"}
    assert (project.head, project.git("rev-parse", "x")) == (landed, tip)


def test_a_squashed_stack_lands_each_change_once(project, crew):
    crew.hire({"x": "echo x > a.txt", "y": "echo y >> a.txt"})
    crew.run("x", {"id": "y", "after": "x"}, no_merge=True)
    assert crew.merge(strategy="squash").states == {"x": "merged", "y": "merged"}
    assert project.git("log", "--format=%s").split("\n") == ["Do y", "Do x", "Start"]
    assert project.read("a.txt") == "x\ny\n"


def test_a_batch_is_checked_once_and_lands_in_the_order_given(project, crew):
    check, runs = counting(crew)
    assert set(merge(crew, *branches(project, "z", "x", "y"), check=check).states.values()) == {"merged"}
    assert runs() == 1
    assert [
        line.split()[1]
        for line in project.git("log", "--merges", "--first-parent", "--format=%s").split("\n")
    ] == ["y:", "x:", "z:"]


def test_only_the_culprit_of_a_batch_stays_out(project, crew):
    tasks = merge(crew, *branches(project, "p", "bad", "q", "r"), check=NO_BAD)
    assert tasks.states == {"p": "merged", "bad": "failed", "q": "merged", "r": "merged"}
    assert "alone" not in tasks["bad"].reason and not tasks["bad"].checks[-1].passed


@pytest.mark.slow
def test_many_culprits_are_found_with_about_two_runs_for_each_branch(project, crew):
    check, runs = counting(crew, "! ls bad*")
    names = branches(project, *(f"{kind}{number}" for number in range(10) for kind in ("good", "bad")))
    tasks = merge(crew, *names, check=check, jobs=4)
    assert tasks.states == {name: "failed" if "bad" in name else "merged" for name in names}
    assert not any("alone" in tasks[name].reason for name in names[1::2])
    assert runs() <= 42  # Two failures are repeated alone, in case the checks clash.


@pytest.mark.slow
def test_a_branch_that_needs_an_earlier_one_lands_among_many_culprits(project, crew):
    names = branches(project, "p", "bad1", "bad2", "api", "client", "bad3", "q")
    check = "! ls bad* && { test -e api.txt || test ! -e client.txt; }"
    tasks = merge(crew, *names, check=check, jobs=4)
    assert tasks.states == {name: "failed" if "bad" in name else "merged" for name in names}


@pytest.mark.slow
def test_a_branch_that_combines_only_with_a_culprit_is_not_blamed_for_a_check(project, crew):
    project.commit({"list": "a\nb\nc\nd\ne\n"})
    project.branch("p", {"list": "a\nb\nP\nd\ne\n"})
    project.branch("bad", {"list": "a\nb\nc\nd\ne\n# more\n", "bad.txt": ""})
    project.git("switch", "-q", "bad")
    project.git("merge", "-q", "--no-edit", "p")
    project.commit({"list": "a\nb\nc\nd\ne\n"})
    project.git("switch", "-q", "main")
    project.branch("q", {"list": "a\nb\nQ\nd\ne\n"})
    tasks = merge(crew, "p", "bad", "q", check=NO_BAD)
    assert tasks.states == {"p": "merged", "bad": "failed", "q": "conflict"}


@pytest.mark.slow
def test_a_branch_that_passes_alone_is_told_which_it_clashes_with(project, crew):
    tasks = merge(crew, *branches(project, "p", "q", "r", "s"), check="! test -e q.txt -a -e s.txt")
    assert tasks["s"].state == "failed" and "together with 'q'" in tasks["s"].reason


@pytest.mark.slow
def test_a_clash_that_may_need_several_branches_is_not_put_on_one(project, crew):
    check = "! test -e p.txt -a -e q.txt -a -e s.txt"
    tasks = merge(crew, *branches(project, "p", "q", "s"), check=check)
    assert "together with 'q' and what landed before it" in tasks["s"].reason


@pytest.mark.slow
def test_a_branch_on_one_that_was_resolved_and_squashed_brings_only_its_own_change(project, crew):
    crew.hire("echo both > a.txt")
    project.branch("lower", {"a.txt": "lower\n", "draft": "1"})
    project.git("switch", "-qc", "upper", "lower")
    project.git("rm", "-q", "draft")
    project.commit({"upper": "1"})
    project.git("switch", "-q", "main")
    project.commit({"a.txt": "main\n"})
    assert merge(crew, "lower", strategy="squash").states == {"lower": "merged"}
    landed = project.head
    assert merge(crew, "upper", strategy="squash").states == {"upper": "merged"}
    assert project.git("diff", "--name-status", "--no-renames", landed).split() == [
        "D",
        "draft",
        "A",
        "upper",
    ]


def test_a_writer_can_pick_a_side_of_a_binary_conflict_with_git(project, crew):
    crew.hire("git status -s | grep '^UU logo'; git checkout --ours logo")
    project.commit({"logo": "\0base"})
    project.branch("x", {"logo": "\0branch"})
    project.commit({"logo": "\0main"})
    assert crew.merge("x").states == {"x": "merged"}
    assert (project.path / "logo").read_text() == "\0branch"


def test_a_later_task_cannot_break_the_check_of_one_that_has_landed(crew):
    crew.hire({"y": "await landed; touch y.txt"}, max_rework=0)
    tasks = crew.run(
        {"id": "x", "checks": "test ! -e y.txt"}, "y", on_event=crew.on("WorktreeClosed", "x", "landed")
    )
    assert tasks.states == {"x": "merged", "y": "failed"} and "together with 'x'" in tasks["y"].reason


@pytest.mark.slow
def test_a_red_target_blames_nobody_and_takes_its_fix(project, crew):
    project.commit({"bad.txt": ""})
    task = merge(crew, *branches(project, "p"), check=NO_BAD)["p"]
    assert task.state == "failed" and "main is already failing" in task.reason
    assert "main is already failing" in project.harness("status").stdout
    project.commit({"later.txt": ""})
    assert "has moved since" in project.harness("status").stdout
    project.branch("fix", {"bad.txt": None})
    assert merge(crew, "p", "fix", check=NO_BAD).states == {"p": "merged", "fix": "merged"}


@pytest.mark.slow
def test_a_pass_is_remembered_and_a_failure_is_not(project, crew):
    check, runs = counting(crew, NO_BAD)
    crew.hire(checks=[check])
    assert crew.run("x")["x"].checks[0].remembered and runs() == 1
    for expected in (3, 5):
        assert merge(crew, *(branches(project, "bad") if expected == 3 else ["bad"])).states == {
            "bad": "failed"
        }
        assert runs() == expected


def test_a_check_that_passes_on_a_retry_is_flaky_and_blames_nobody(project, crew):
    crew.hire(checks=[f"! mkdir '{crew.folder}/once'"], check_retries=1)
    tasks = merge(crew, *branches(project, "p"))
    assert tasks["p"].state == "merged" and tasks["p"].checks[0].flaky and "flaky" in tasks.report.warnings[0]


def test_a_check_that_fails_once_blames_nobody_and_one_lucky_pass_lands_nothing(project, crew):
    check, runs = counting(crew, f"! mkdir '{crew.folder}/once'")
    done = project.harness("merge", *branches(project, "p", "q", "r", "s"), "--no-review", "--check", check)
    assert project.git("diff", "--name-only", "HEAD~4").split() == ["p.txt", "q.txt", "r.txt", "s.txt"]
    assert "is flaky" in done.stdout + done.stderr
    assert runs() == 8  # The batch three times, p+q+r twice, two shorter prefixes and the target.

    lucky = f"test ! -e bad.txt || {{ ! mkdir '{crew.folder}/first' && mkdir '{crew.folder}/second'; }}"
    tasks = merge(crew, *branches(project, "bad"), check=lucky)
    assert tasks.states == {"bad": "failed"} and "is flaky" in tasks.report.warnings[0]
    assert merge(crew, "bad", check=lucky).states == {"bad": "failed"}


def test_union_keeps_every_line_once(project, crew):
    project.commit({"CHANGELOG.md": "# Changes\n\n- Start\n"})
    crew.hire(
        'signal $HARNESS_TASK; await x; await y; await z; echo "- $HARNESS_TASK" >> CHANGELOG.md',
        shared={"CHANGELOG.md": "union"},
    )
    tasks = crew.run("x", "y", "z")
    assert sorted(project.read("CHANGELOG.md").splitlines()[2:]) == ["- Start", "- x", "- y", "- z"]
    assert [len(task.reviews) for task in tasks.values()] == [1, 1, 1]


def test_a_generated_file_is_made_anew_even_without_a_conflict(project, crew):
    lines = "".join(f"{letter}.txt\n" for letter in "abcdefgh")
    project.commit({"list.lock": lines})
    project.branch("p", {"p.txt": "", "list.lock": f"p.txt\n{lines}"})
    project.branch("q", {"q.txt": "", "list.lock": f"{lines}q.txt\n"})
    crew.hire(shared={"list.lock": {"regenerate": "ls *.txt > list.lock; touch litter"}})
    assert merge(crew, "p", "q")["q"].rung == "rule"
    assert project.read("list.lock").split() == ["a.txt", "b.txt", "p.txt", "q.txt"]
    assert not (project.path / "litter").exists()


def test_markers_that_a_regeneration_leaves_do_not_land(project, crew):
    project.commit({"list.lock": "start\n"})
    for name in "pq":
        project.branch(name, {"list.lock": f"{name}\n"})
    crew.hire(shared={"list.lock": {"regenerate": "printf '<<<<<<< p\\n>>>>>>> q\\n' > list.lock"}})
    assert "left conflict markers in list.lock" in merge(crew, "p", "q")["q"].reason
    assert project.read("list.lock") == "p\n"


def test_two_changes_to_a_lock_file_without_a_rule_are_warned_of(project, crew):
    lines = "".join(f"{number}\n" for number in range(9))
    project.commit({"uv.lock": lines})
    project.branch("p", {"uv.lock": f"key\n{lines}"})
    project.branch("q", {"uv.lock": f"{lines}key\n"})
    crew.hire()
    assert "uv.lock" in merge(crew, "p", "q", check="true").report.warnings[0]


def test_the_repositorys_own_merge_driver_is_used(project, crew):
    project.git("config", "merge.both.driver", "cat %B >> %A")
    project.commit({".gitattributes": "a.txt merge=both\n"})
    for name in "pq":
        project.branch(name, {"a.txt": f"{name}\n"})
    assert merge(crew, "p", "q")["q"].state == "merged" and project.read("a.txt") == "p\nq\n"


@pytest.fixture
def parameters(project):
    project.commit({"f.py": FUNCTION})
    for name in "pq":
        project.branch(name, {"f.py": FUNCTION.replace("(a)", f"(a, {name}=1)")})


@pytest.fixture
def functions(project):
    project.commit({"f.py": FUNCTION})
    for name in "pq":
        project.branch(name, {"f.py": f"{FUNCTION}def {name}(): ...\n"})


@pytest.mark.slow
def test_a_certain_merge_needs_a_check_or_a_reviewer(project, crew, functions):
    crew.hire(checks=[])
    assert merge(crew, "p", "q")["q"].state == "conflict"
    assert merge(crew, "q", check="true")["q"].rung == "finer"
    assert project.read("f.py").endswith("def p(): ...\ndef q(): ...\n")


@pytest.mark.parametrize(("verdict", "state"), [("approve", "merged"), ("reject no", "conflict")])
def test_a_finer_merge_is_reviewed_with_both_sides(project, crew, parameters, verdict, state):
    reviewer = f'if grep -q "met in a conflict" "$PROMPT"; then {verdict}; else approve; fi'
    crew.hire(reviewer=reviewer, backend=None, review_backend="scripted")
    assert crew.merge("p", "q").states == {"p": "merged", "q": state}
    seen = crew.prompts("q", "reviewer")[1]
    assert all(f"\ndef f({names}):" in seen for names in ("a, p=1", "a, q=1", "a, p=1, q=1"))


def test_a_refused_merge_is_no_verdict_on_the_task_if_its_run_ends_just_then(crew, parameters):
    crew.hire(reviewer='if grep -q "met in a conflict" "$PROMPT"; then reject no; else approve; fi')
    events = []
    crew.merge("p", "q", on_event=events.append)
    own = [event for event in events if event.task == "q"]
    refusal = next(event for event in own if event.kind == "Reviewed" and event.merge)
    task = TaskState(own[0])
    for event in own[1 : own.index(refusal) + 1]:
        task.apply(event)
    assert not refusal.reviews[0].approved and decide(task, Rules(max_rework=1)) == "land"


@pytest.fixture
def rivals(project):
    return [project.branch(name, {"a.txt": f"{name}\n"}) for name in "pq"]


@pytest.mark.slow
def test_a_conflict_is_left_in_a_worktree_for_a_person(project, crew, rivals):
    task = merge(crew, "p", "q")["q"]
    file = Path(task.worktree) / "a.txt"
    assert task.state == "conflict" and "<<<<<<<" in file.read_text() and project.read("a.txt") == "p\n"
    file.write_text("p and q\n")
    project.git("-C", task.worktree, "commit", "-qam", "Resolve")
    assert merge(crew, task.branch).states == {"q": "merged"}
    assert project.read("a.txt") == "p and q\n" and project.git("rev-parse", "q") == rivals[1]
    assert not file.exists()


def test_a_named_backend_resolves_a_conflict_on_a_copy(project, crew, rivals):
    crew.hire("echo p and q > a.txt")
    assert crew.merge("p", "q").states == {"p": "merged", "q": "merged"}
    assert project.read("a.txt") == "p and q\n" and project.git("rev-parse", "q") == rivals[1]
    assert "q" in project.git("branch", "--merged").split()


def test_a_branch_that_was_resolved_and_squashed_later_brings_only_its_new_commits(project, crew):
    project.branch("q", {"a.txt": "q\n", "draft.txt": "draft\n"})
    project.commit({"a.txt": "p\n"})
    crew.hire("echo p and q > a.txt", strategy="squash")
    assert crew.merge("q").states == {"q": "merged"}
    project.shell("git switch -q q && git mv draft.txt final.txt && git commit -qm Rename && git switch -q -")
    assert crew.merge("q").states == {"q": "merged"} and len(crew.prompts("q")) == 1
    assert project.read("a.txt") == "p and q\n" and project.git("ls-files", "draft.txt", "f*") == "final.txt"


def test_a_resolution_is_not_used_once_the_other_side_is_undone(project, crew, rivals):
    crew.hire("echo p and q > a.txt")
    assert crew.merge("p", "q").states == {"p": "merged", "q": "merged"}
    project.harness("undo")
    assert crew.merge("q").states == {"q": "merged"} and project.read("a.txt") == "q\n"


def test_a_conflict_that_went_away_is_not_reported_as_resolved(project, crew, rivals):
    task = merge(crew, "p", "q")["q"]
    project.git("reset", "-q", "--hard", "HEAD~")
    task = merge(crew, task.branch)["q"]
    assert task.state == "merged" and task.rung is None and project.read("a.txt") == "q\n"


@pytest.mark.parametrize(
    "resolver", ["true", "echo q > a.txt", "echo p > a.txt", "git commit -qam Done", "rm a.txt"]
)
def test_markers_or_one_sides_version_never_land(project, crew, rivals, resolver):
    crew.hire(resolver, max_rework=1)
    assert merge(crew, "p", "q")["q"].state == "conflict" and project.read("a.txt") == "p\n"


def test_a_reviewer_who_saw_both_sides_can_approve_one(project, crew, rivals):
    crew.hire("echo q > a.txt")
    assert crew.merge("p", "q")["q"].state == "merged" and "+p\n" in crew.prompts("q", "reviewer")[1]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"f.py": b"\0one"}, {"f.py": b"\0two"}),
        ({"f.py": None}, {"f.py": FUNCTION + "x = 1\n"}),
        ({"f.py": None, "g.py": FUNCTION}, {"f.py": None, "h.py": FUNCTION}),
        ({"f.py": FUNCTION.encode() + b"x = '\xf1'\n"}, {"f.py": FUNCTION + "y = 1\n"}),
    ],
    ids=["binary", "deleted", "renamed", "latin-1"],
)
def test_what_is_not_plain_text_on_both_sides_climbs_on_unharmed(project, crew, ours, theirs):
    project.commit({"f.py": FUNCTION})
    first = project.branch("p", ours)
    project.branch("q", theirs)
    assert merge(crew, "p", "q", check="true").states == {"p": "merged", "q": "conflict"}
    assert project.git("diff", first) == ""


def test_a_dry_run_tells_each_rung_and_changes_nothing(project, crew, functions):
    project.branch("r", {"f.py": "other = 1\n"})
    before = project.git("for-each-ref"), project.git("worktree", "list")
    tasks = merge(crew, "p", "q", "r", check="exit 1", dry_run=True)
    assert [(task.state, task.rung) for task in tasks.values()] == [
        ("ready", "git"),
        ("ready", "finer"),
        ("conflict", "writer"),
    ]
    assert tasks["r"].reason == "it conflicts with main, after 'p', 'q', in f.py"
    assert (project.git("for-each-ref"), project.git("worktree", "list")) == before


def test_globs_and_remote_branches_are_found(project, crew):
    branches(project, "codex/x", "codex/y", "other")
    project.git("update-ref", "refs/remotes/origin/far", "other")
    assert list(merge(crew, "codex/*", "origin/far")) == ["codex/x", "codex/y", "origin/far"]
    with pytest.raises(HarnessError, match="codex/x"):
        merge(crew, "codex/z")


def test_a_name_that_is_both_a_branch_and_a_task_is_not_guessed(project, crew):
    crew.hire()
    branch = crew.run(*branches(project, "x"), no_merge=True)["x"].branch
    with pytest.raises(HarnessError, match="both a branch and a task"):
        crew.merge("x")
    assert crew.merge(branch).states == {"x": "merged"}


def test_a_key_that_two_branches_add_far_apart_is_caught_on_the_merged_tree(project, crew):
    lines = "".join(f"{number}\n" for number in range(9))
    project.commit({"uv.lock": lines})
    project.branch("p", {"uv.lock": f"key\n{lines}"})
    project.branch("q", {"uv.lock": f"{lines}key\n"})
    tasks = merge(crew, "p", "q", check='test -z "$(sort uv.lock | uniq -d)"')
    assert tasks.states == {"p": "merged", "q": "failed"} and project.read("uv.lock") == f"key\n{lines}"
    assert any("uv.lock" in warning for warning in tasks.report.warnings)
