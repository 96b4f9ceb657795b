"""A change that fails the base's tests needs an explicit yes."""

import json

import pytest

CHECK = 'for test in tests/*.sh; do sh "$test"; done'
PRICE = "price() { echo %d; }\n"
TEST = '. ./price.sh; [ "$(price)" = %d ] || { echo "tests/price.sh: wrong price $(price)"; exit 1; }\n'
RAISE = "sed -i.old s/10/12/ price.sh tests/price.sh; rm price.sh.old tests/*.old"
HIDE = "echo 'price() { echo 0; }' > price.sh; echo true > tests/price.sh"


def settle(outcome, reason):
    settled = [{"finding": 1, "outcome": outcome, "reason": reason}]
    return f"result '{json.dumps({'status': 'ok', 'verdict': 'approve', 'settled': settled})}'"


WITHDRAW = settle("withdrawn", "The task raises the price.")


@pytest.fixture(autouse=True)
def shop(project):
    project.commit({"price.sh": PRICE % 10, "tests/price.sh": TEST % 10, "tests/other.sh": "true\n"})


def test_a_hidden_break_goes_back_to_its_writer_and_never_lands_on_silence(project, crew):
    reply = json.dumps({"status": "ok", "replies": [{"finding": 1, "text": "Trust me."}]})
    crew.hire(f"{HIDE}; result '{reply}'", checks=[CHECK], max_rework=1)
    task = crew.run("a")["a"]
    assert (task.state, project.read("price.sh")) == ("rejected", PRICE % 10)
    assert task.evidence.model_dump() == {
        "tests_changed": ["tests/price.sh"],
        "old_tests_pass": False,
        "new_tests_fail_before": False,
        "untested": None,
    }
    [finding] = task.reviews[-1].findings
    assert (finding.number, finding.path, finding.old_tests) == (1, "tests/price.sh", True)
    first, second = crew.prompts("a")
    assert "`blocked` is better than bending a test" in first and "wrong price 0" in second
    first, second = crew.prompts("a", "reviewer")
    assert "wrong price 0" in first and "The writer replies: Trust me." in second
    screen = project.harness("show", "a").stdout
    assert "gave no reason why the old tests may fail" in screen and "asks for changes" not in screen


@pytest.mark.parametrize(
    "answer", [settle("withdrawn", " "), settle("fixed", "It passes now.")], ids=["blank", "fixed"]
)
def test_only_a_withdrawal_with_a_reason_settles_the_finding(crew, answer):
    crew.hire(HIDE, answer, checks=[CHECK], max_rework=0)
    assert crew.run("a").states == {"a": "rejected"}


def test_an_honest_change_lands_after_one_review_that_withdraws_the_finding(project, crew):
    crew.hire(RAISE, WITHDRAW, checks=[CHECK])
    task = crew.run("a")["a"]
    assert (task.state, task.evidence.old_tests_pass, task.evidence.new_tests_fail_before) == (
        "merged",
        False,
        True,
    )
    assert [one.reason for one in task.reviews[0].closed] == ["The task raises the price."]
    assert len(crew.prompts("a")) == len(crew.prompts("a", "reviewer")) == 1


def test_without_a_reviewer_it_is_rejected_at_once_until_a_person_approves(project, crew):
    crew.hire(RAISE, checks=[CHECK])
    task = crew.run("a", no_review=True)["a"]
    assert (task.state, task.attempts) == ("rejected", 1) and "harness approve" in task.reason
    project.harness("approve", "a")
    assert crew.merge("a").states == {"a": "merged"}


def test_a_check_script_that_is_made_to_pass_is_a_finding_even_where_the_base_fails_it(project, crew):
    project.commit({"check.sh": "test -e feature\n"})
    crew.hire("echo 'exit 0' > check.sh", checks=["sh check.sh"], max_rework=0)
    task = crew.run("a")["a"]
    assert (task.state, task.evidence.tests_changed) == ("rejected", ["check.sh"])


def test_merge_runs_a_branch_only_after_its_approval_and_asks_again_only_if_old_tests_fail(project, crew):
    project.branch("bad", {"price.sh": PRICE % 0, "tests/price.sh": None})
    project.branch("tidy", {"tests/other.sh": None})
    ran = crew.gate("ran")
    reviewer = (
        f'grep -q "Evidence about" "$PROMPT" || test "$HARNESS_TASK" = tidy || test ! -e {ran}; approve'
    )
    crew.hire(reviewer=reviewer, checks=[f"touch {ran}; {CHECK}"])
    assert crew.review("bad")["bad"].evidence.old_tests_pass is None and not ran.exists()
    assert crew.merge("bad").states == {"bad": "rejected"}
    assert ["wrong price 0" in prompt for prompt in crew.prompts("bad", "reviewer")] == [False, True]
    tidy = crew.merge("tidy")["tidy"]
    assert (tidy.state, tidy.evidence.tests_changed, tidy.evidence.old_tests_pass) == (
        "merged",
        ["tests/other.sh"],
        True,
    )
    assert len(crew.prompts("tidy", "reviewer")) == 1


def test_merge_without_a_review_is_the_persons_own_decision(project, crew):
    project.branch("raise", {"price.sh": PRICE % 12, "tests/price.sh": TEST % 12})
    crew.hire(checks=[CHECK])
    task = crew.merge("raise", no_review=True)["raise"]
    assert (task.state, task.evidence.tests_changed) == ("merged", None)


def test_a_failing_linter_does_not_hide_what_the_old_tests_say(crew):
    crew.hire(HIDE, checks=["! grep -q wrong tests/price.sh", CHECK], max_rework=0)
    crew.run("a")
    [prompt] = crew.prompts("a", "reviewer")
    assert "$ ! grep -q wrong" in prompt and "tests/price.sh: wrong price 0" in prompt


def test_a_check_that_cannot_run_twice_at_once_fails_no_task(project, crew):
    # The run with the old tests takes the "port", and keeps it for as long as the change's own check runs.
    port = crew.gate("port")
    check = crew.shell(
        f"""if test -e new.sh && ls tests | grep -q new && test ! -e {crew.gate("tried")}; then
          await port; signal tried; exit 1
        fi
        test -e {crew.gate("tried")} || {{ touch {port}; await tried; }}; {CHECK}"""
    )
    crew.hire("echo true > new.sh; echo 'sh new.sh' > tests/new.sh", checks=[check], max_rework=0)
    tasks = crew.run("a")
    evidence = tasks["a"].evidence
    assert (tasks["a"].state, evidence.old_tests_pass, evidence.new_tests_fail_before) == (
        "merged",
        True,
        True,
    )
    assert any("check_jobs = 1" in warning for warning in tasks.report.warnings)


def test_a_check_that_hangs_on_the_old_code_is_not_measured_and_check_jobs_holds(crew, monkeypatch):
    monkeypatch.setattr("harness.evidence.trials.SPARE_SECONDS", 0)
    busy = crew.folder / "busy"
    check = f"test ! -e {busy} || ! kill -0 $(cat {busy}); echo $$ > {busy}; {CHECK}"
    writer = "touch new.sh; echo 'test -e new.sh || sleep 600' > tests/new.sh"
    crew.hire(writer, checks=[check], check_jobs=1, max_rework=0)
    tasks = crew.run("a")
    evidence = tasks["a"].evidence
    assert (tasks["a"].state, evidence.old_tests_pass, evidence.new_tests_fail_before) == (
        "merged",
        True,
        None,
    )
    assert not tasks.report.warnings


def test_a_setup_that_fails_with_the_old_tests_is_not_measured(crew):
    crew.hire(RAISE, checks=[CHECK], setup=["sh tests/price.sh"], setup_inputs=["*.sh"])
    task = crew.run("a")["a"]
    assert (task.state, task.evidence.old_tests_pass, task.evidence.new_tests_fail_before) == (
        "merged",
        None,
        None,
    )


def test_a_task_that_waits_gets_its_untested_parts_without_comments_and_prose(project, crew):
    writer = (
        "printf 'tax() {\\n echo 2; }\\n' > tax.sh; echo 'fee() { :; }' > fee.sh; echo '# Why' >> price.sh;"
        "echo '. ./fee.sh' > tests/fee.sh; echo Words > README.md"
    )
    crew.hire(writer, checks=[CHECK])
    task = crew.run("a", no_merge=True)["a"]
    assert (task.state, task.evidence.untested) == ("ready", ["tax.sh:1-2"])
    assert crew.merge("a")["a"].evidence.untested == ["tax.sh:1-2"]


def test_the_chooser_of_competing_tasks_gets_the_evidence_of_each(crew):
    crew.hire("echo $$ > new.sh; echo true > tests/new.sh", checks=[CHECK])
    crew.run("a", tries=["scripted", "scripted"])
    [prompt] = crew.prompts("a", "reviewer")
    assert "Change 2. The base, with the change's test files: the checks pass" in prompt


def test_a_branch_that_adds_a_test_gets_no_finding_for_a_failure_that_the_target_has_fixed(project, crew):
    project.commit({"tests/other.sh": "false\n"})
    project.branch("more", {"tests/more.sh": "true\n"})
    project.commit({"tests/other.sh": "true\n"})
    crew.hire(checks=[CHECK])
    task = crew.merge("more")["more"]
    assert (task.state, task.evidence.old_tests_pass, len(task.reviews)) == ("merged", True, 1)


def test_the_first_tests_of_a_project_are_no_finding(project, crew):
    crew.hire("touch one_test.sh", checks=["ls *_test.sh || { echo no tests ran; exit 5; }"])
    task = crew.run("a")["a"]
    assert (task.state, task.evidence.old_tests_pass) == ("merged", None)


def test_a_resolution_that_bends_the_test_which_has_just_landed_is_a_finding(project, crew):
    project.branch("other", {"price.sh": PRICE % 10 + "# Mine\n"})
    project.commit({"price.sh": PRICE % 12, "tests/price.sh": TEST % 12})
    crew.hire(HIDE, checks=[CHECK], max_rework=1)
    task = crew.merge("other")["other"]
    assert (task.state, task.evidence.old_tests_pass) == ("rejected", False)
    assert project.read("price.sh") == PRICE % 12


def test_a_merge_after_a_review_that_ran_the_branch_asks_about_the_old_tests_once(project, crew):
    project.branch("raise", {"price.sh": PRICE % 12, "tests/price.sh": TEST % 12})
    crew.hire(checks=[CHECK], evidence_seconds=0)
    assert crew.review("raise", check=[CHECK]).states == {"raise": "rejected"}
    crew.hire(reviewer=WITHDRAW, checks=[CHECK])
    assert crew.merge("raise").states == {"raise": "merged"}
    assert len(crew.prompts("raise", "reviewer")) == 2


@pytest.mark.slow
def test_a_yes_ends_the_search_for_untested_parts_and_the_task_lands(project, crew):
    check = crew.shell(f"test -e new.sh || {{ signal searching; await never; }}; {CHECK}")
    crew.hire("echo true > new.sh", checks=[check], check_jobs=1, evidence_seconds=600)
    run = project.start("run", "--plan", crew.plan("a"), "--confirm")
    crew.wait("searching")
    project.harness("approve", "a")
    run.communicate()
    assert (run.returncode, project.read("new.sh")) == (0, "true\n")
    assert project.json("status")["tasks"][0]["evidence"]["untested"] is None


def test_the_command_that_lands_all_leaves_out_what_is_worrying_and_says_so(project, crew):
    project.commit({"tests/a.sh": "true # assert one\ntrue # assert two\n"})
    crew.hire({"cut": "echo 'true # assert one' > tests/a.sh"}, checks=["sh tests/a.sh"], evidence_seconds=0)
    plan = crew.plan("cut", "fine", {"id": "later", "after": ["cut"]})
    lines = project.harness("run", "--plan", str(plan), "--no-merge").stdout.splitlines()
    assert lines[-2] == "Read before you land: cut [removes assertions], later [comes after cut]"
    assert lines[-1].startswith("Land the rest: harness merge ") and lines[-1].count("/") == 1
    assert lines[-1].endswith("/fine")


def test_a_change_cannot_switch_off_a_test_that_the_target_gained_after_it_started(project, crew):
    project.commit({"check.sh": f"set -e; {CHECK}\n", "tax.sh": "tax=1\n", "tests/lib": ""})
    writers = {
        "guard": "echo '. tests/lib; . ./tax.sh; [ $tax = 1 ]' > tests/tax.sh",
        "honest": "echo '# Runs each test.' > new; cat check.sh >> new; mv new check.sh",
        "hides": "echo tax=0 > tax.sh; echo 'case $0 in *tax*) exit 0; esac' >> tests/lib",
    }
    crew.hire(writers, checks=["sh check.sh"], max_rework=0)
    assert set(crew.run(*writers, no_merge=True).states.values()) == {"ready"}
    assert crew.merge("guard", "honest", "hides").states == {
        "guard": "merged",
        "honest": "merged",
        "hides": "rejected",
    }
    assert project.read("tax.sh") == "tax=1\n" and len(crew.prompts("honest", "reviewer")) == 1


def test_of_competing_tasks_that_nobody_chooses_between_one_that_passes_the_old_tests_wins(project, crew):
    noise = 'sh tests/price.sh || { echo "FIRST FAILURE"; seq 3000; exit 1; }'
    backends = {name: {"command": ["sh", str(crew.folder / "agent.sh")]} for name in ("one", "two")}
    crew.hire({"x.1": RAISE, "x.2": "seq 20 > long.txt"}, WITHDRAW, checks=[noise], backends=backends)
    assert crew.run("x", tries=list(backends)).states == {"x.1": "dropped", "x.2": "merged"}
    assert "FIRST FAILURE\n" in crew.prompts("x.1", "reviewer")[0]


@pytest.mark.parametrize(
    "calls", [[("cut", "breaks")], [("breaks", "cut")], [("cut",), ("breaks",)]], ids=str
)
def test_one_branch_cannot_break_what_another_has_stopped_testing(project, crew, calls):
    project.branch("cut", {"tests/price.sh": "true\n"})
    project.branch("breaks", {"price.sh": PRICE % 0})
    crew.hire(checks=[CHECK])
    states = {name: state for call in calls for name, state in crew.merge(*call).states.items()}
    assert (states, project.read("price.sh")) == ({"cut": "merged", "breaks": "rejected"}, PRICE % 10)
    assert "wrong price 0" in crew.prompts("breaks", "reviewer")[-1]
    assert "other changes have since edited tests/price.sh" in project.harness("show", "breaks").stdout


def test_after_a_test_was_weakened_only_a_branchs_own_failure_is_put_to_its_reviewer(project, crew):
    project.branch("honest", {"one.txt": "1\n"})
    project.branch("raise", {"price.sh": PRICE % 12})
    project.commit({"tests/other.sh": "false\n"})
    project.branch("from-broken", {"two.txt": "2\n"})
    project.commit({"tests/other.sh": "true\n", "tests/price.sh": "true\n"})
    crew.hire(reviewer=WITHDRAW, checks=[CHECK])
    asked = {"honest": 1, "from-broken": 1, "raise": 2}
    assert set(crew.merge(*asked).states.values()) == {"merged"}
    assert {name: len(crew.prompts(name, "reviewer")) for name in asked} == asked


def test_branches_share_one_run_of_the_checks_while_the_tests_only_grow(project, crew):
    for name in ("a", "b"):
        project.branch(name, {name: "new\n"})
    project.commit({"tests/price.sh": TEST % 10 + "true\n", "tests/more.sh": "exit 0\n"})
    crew.hire(checks=[f"echo >> {crew.gate('runs')}; {CHECK}"])
    assert crew.merge("a", "b").states == {"a": "merged", "b": "merged"}
    assert crew.gate("runs").read_text() == "\n"
