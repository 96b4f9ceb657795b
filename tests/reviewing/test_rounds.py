"""A review that remembers, runs code and proves its findings. The model is scripted."""

import json
import re

import pytest

from tests.support.model_server import ModelServer, call
from tests.support.processes import sandboxed  # noqa: F401

real = pytest.mark.real
boxed = pytest.mark.usefixtures("sandboxed")
BULK = {"bulk.txt": "A LINE THAT WAS READ ONCE\n" * 40}
APPROVE = call("finish", status="ok", verdict="approve")


def finding(message, **more):
    return {"path": "p.txt", "line": 1, "message": message, **more}


def refuse(*findings, **more):
    return call("finish", status="ok", verdict="request_changes", findings=list(findings), **more)


def settled(*outcomes):
    return [
        {"finding": number, "outcome": one, "reason": f"So {one}."} for number, one in enumerate(outcomes, 1)
    ]


def approve(*outcomes):
    return call("finish", status="ok", verdict="approve", settled=settled(*outcomes))


def add_commit(project, files, branch="p"):
    project.git("switch", "-q", branch)
    project.commit(files)
    project.git("switch", "-q", "main")


@pytest.fixture
def model(monkeypatch):
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        yield server


def hire(crew, writer=None, **settings):
    crew.hire(writer, review_backend="builtin", review_model="openai/scripted", **settings)


def hire_in_sandbox(crew, writer=None, **settings):
    hire(crew, writer, sandbox="required", writable=[str(crew.folder)], **settings)


@pytest.mark.slow
def test_a_reviewer_gets_its_finding_and_the_reply_of_a_writer_that_changed_nothing(project, crew, model):
    replies = [{"finding": 1, "text": "IT IS MEANT"}, {"finding": 7, "text": "STRAY"}, {"finding": "?"}, 3]
    result = json.dumps({"status": "ok", "summary": "OWN STORY", "replies": replies})
    hire(crew, f"echo x > p.txt; [ $HARNESS_ATTEMPT = 1 ] || result '{result}'")
    model.script = [refuse(finding("Wrong"), finding("Ugly", severity="minor")), approve("withdrawn", "open")]
    shown = project.harness("run", "--plan", crew.plan("a")).stdout
    told = crew.prompts("a")[1]
    assert all(
        text in told for text in ("1. p.txt:1: major: Wrong", "2. ", "You must deal with", "`replies`")
    )
    second = model.requests[1].prompt
    assert "1. p.txt:1: major: Wrong\n   The writer replies: IT IS MEANT" in second and "+x" in second
    assert "STRAY" not in second and "OWN STORY" not in second
    assert "withdrawn: p.txt:1: Wrong (So withdrawn.)" in shown and "minor: Ugly" in shown


@pytest.mark.slow
def test_a_branch_is_reviewed_again_by_what_changed_and_each_finding_is_settled(project, crew, model):
    hire(crew)
    project.branch("p", {"p.txt": "one\n", **BULK})
    model.script = [
        refuse(finding("First"), finding("Second"), finding("Third")),
        call("git", args="diff HEAD~2 HEAD"),
        refuse(finding("Fourth"), settled=settled("fixed", "open"), risks=["NOT TIMED"]),
        approve("fixed", "withdrawn", "fixed"),
    ]
    project.harness("review", "p", status=1)
    add_commit(project, {"p.txt": "two\n"})
    shown = project.harness("review", "p", status=1).stdout
    assert "+two" in model.requests[1].prompt and "READ ONCE" not in model.requests[1].prompt
    assert "READ ONCE" in model.requests[2].results[0]
    assert all(text in shown for text in ("fixed: p.txt:1: First", "still open: So open.", "risk: NOT TIMED"))
    add_commit(project, {"p.txt": "three\n"})
    review = project.json("merge", "p")["tasks"][0]["reviews"][-1]
    listed = re.findall(r"^(\d)\. p.txt:1: major: (\w+)", model.requests[3].prompt, re.M)
    assert listed == [("1", "Second"), ("2", "Third"), ("3", "Fourth")] and not review["findings"]
    outcomes = {one["message"]: one["outcome"] for one in review["closed"]}
    assert outcomes == {"First": "fixed", "Second": "fixed", "Third": "withdrawn", "Fourth": "fixed"}


@pytest.mark.slow
def test_a_later_round_leaves_out_what_landed_meanwhile_but_nothing_that_was_never_read(project, crew, model):
    hire(crew)
    project.branch("p", {"p.txt": "UNREAD\n"})
    add_commit(project, BULK)
    model.script = [APPROVE, APPROVE]
    project.harness("review", "p", "--base", "p~1")
    project.commit({"later.txt": "LANDED\n"})
    project.git("rebase", "-q", "main", "p")
    project.git("switch", "-q", "main")
    project.harness("review", "p")
    second = model.requests[1].prompt
    assert "+UNREAD" in second and "LANDED" not in second and "READ ONCE" not in second


@pytest.mark.slow
def test_under_other_terms_the_whole_diff_is_read_again(project, crew, model):
    hire(crew)
    project.branch("p", {"p.txt": "one\n", **BULK})
    model.script = [refuse(finding("First")), approve("fixed")]
    project.harness("review", "p", status=1)
    add_commit(project, {"p.txt": "two\n"})
    project.harness("review", "p", "--intent", "Something else")
    second = model.requests[1].prompt
    assert "READ ONCE" in second and "major: First" in second and "new finding only" not in second


@pytest.mark.slow
def test_a_blocker_that_stays_open_outweighs_an_approval(project, crew, model):
    hire(crew)
    project.branch("p", {"p.txt": "one\n"})
    model.script = [refuse(finding("Broken", severity="blocker")), approve("open")]
    for _ in range(2):
        assert project.json("review", "p", status=1)["tasks"][0]["state"] == "rejected"


def test_a_program_that_settles_nothing_gets_the_whole_diff_and_its_list_stands(project, crew):
    crew.hire(reviewer='reject "$(cat p.txt)"')
    project.branch("p", {"p.txt": "one\n", **BULK})
    project.harness("review", "p", status=1)
    add_commit(project, {"p.txt": "two\n"})
    (review,) = project.json("review", "p", status=1)["tasks"][0]["reviews"]
    assert [one["message"] for one in review["findings"] + review["closed"]] == ["two", "one"]
    assert all(text in crew.prompts("p", "reviewer")[1] for text in ("READ ONCE", "major: one", "-one\n+two"))


def test_the_parts_of_a_large_diff_share_a_checkout_that_none_may_change(project, crew):
    project.branch("p", {f"{number}.txt": "a line of text\n" * 5000 for number in range(3)})
    crew.hire(reviewer='pwd >> "$CREW/places"; ! grep -q "part 2 of" "$PROMPT" || echo x > a.txt; approve')
    (task,) = project.json("review", "p", status=1)["tasks"]
    places = (crew.folder / "places").read_text().split()
    assert "changed tracked files" in task["reason"] and len(places) == 3 and len(set(places)) == 1


@pytest.mark.parametrize(
    ("sandbox", "options"),
    [("off", ["--exec"]), pytest.param("required", [], marks=real)],
)
def test_no_code_runs_without_a_sandbox_or_in_a_plain_review(project, crew, model, sandbox, options, request):
    if sandbox != "off":
        request.getfixturevalue("sandboxed")
    ran = f"touch {crew.folder}/ran"
    hire(crew, sandbox=sandbox, writable=[str(crew.folder)], setup=[ran])
    project.branch("p", {"p.txt": "one\n"})
    model.script = [refuse(finding("Wrong", repro=f"{ran}; false", reproduced=True))]
    report = project.json("review", "p", *options, status=1)
    (found,) = report["tasks"][0]["reviews"][0]["findings"]
    assert found["reproduced"] is None and not (crew.folder / "ran").exists()
    assert "bash" not in model.requests[0].tools and "Try " not in model.requests[0].text
    assert any("--exec needs a sandbox" in text for text in report["warnings"]) == bool(options)


@real
@boxed
@pytest.mark.parametrize(
    "command", [["review", "p", "--exec"], ["review", "p", "--check", "true"], ["merge", "p"]]
)
def test_a_reviewers_shell_has_the_setup_and_no_keys_or_network(project, crew, model, home, command):
    (home / ".ssh").mkdir()
    (home / ".ssh/id").write_text("PRIVATE")
    hire_in_sandbox(crew, setup=["echo SET-UP > made"])
    project.branch("p", {"p.txt": "one\n"})
    reach = f"(: < /dev/tcp/127.0.0.1/{model.port}) && echo ONLINE"
    script = f"cat made ~/.ssh/id; {reach}; touch {crew.folder}/left; echo two > p.txt; cat p.txt"
    model.script = [call("bash", command=script), APPROVE]
    project.harness(*command)
    (said,) = model.requests[1].results
    assert "SET-UP" in said and "two" in said and "PRIVATE" not in said and "ONLINE" not in said
    assert not {"write", "edit"} & set(model.requests[0].tools) and not (crew.folder / "left").exists()
    assert project.git("show", "p:p.txt") == "one"


@real
@boxed
def test_a_role_file_that_lists_its_tools_keeps_that_list(project, crew, model):
    project.commit({".harness/agents/reviewer.md": "---\ntools: read\n---\nJudge it.\n"})
    hire_in_sandbox(crew)
    project.branch("p", {"p.txt": "one\n"})
    model.script = [APPROVE]
    project.harness("review", "p", "--exec")
    assert model.requests[0].tools == ["read", "finish"]


@real
@boxed
def test_a_change_that_breaks_the_setup_is_still_read(project, crew, model):
    hire_in_sandbox(crew, setup=["test ! -e p.txt"])
    project.branch("p", {"p.txt": "one\n"})
    model.script = [refuse(finding("Wrong", repro="false"))]
    report = project.json("review", "p", "--exec", status=1)
    assert report["tasks"][0]["reviews"][0]["findings"][0]["reproduced"] is None
    assert report["tasks"][0]["state"] == "rejected" and "has no shell" in report["warnings"][0]


@real
@boxed
def test_only_a_repro_that_ran_and_failed_has_reproduced_anything(project, crew, model):
    repros = {
        "rm p.txt; false": True,
        "test -e p.txt": False,
        "head -c 30000000 /dev/zero | tr '\\0' x; false": True,
        "sleep 600": None,
        "no-such-program": None,
        "python3 no_such_file.py": None,
        "python3 -c 'def'": None,
        "if then": None,
        "a\0b": None,
    }
    hire_in_sandbox(crew, check_timeout=5)
    project.branch("p", {"p.txt": "one\n"})
    findings = [finding(f"Fault {at}", repro=one, severity="minor") for at, one in enumerate(repros)]
    model.script = [call("finish", status="ok", verdict="approve", findings=findings)]
    report = project.json("review", "p", "--exec")
    assert {one["repro"]: one["reproduced"] for one in report["tasks"][0]["reviews"][0]["findings"]} == repros
    assert len(json.dumps(report)) < 20_000


@real
@boxed
def test_after_rework_the_repros_run_again_and_both_sides_hear_the_result(project, crew, model):
    hire_in_sandbox(crew, "echo $HARNESS_ATTEMPT > p.txt", max_rework=2)
    first, second = (
        finding(f"Below {n}", repro=f"echo IS-$(cat p.txt); [ $(cat p.txt) -ge {n} ]") for n in (2, 3)
    )
    model.script = [refuse(first, second), refuse(settled=settled("fixed", "open")), approve("fixed")]
    shown = project.harness("run", "--plan", crew.plan("a")).stdout
    assert re.findall(r"Its repro (\w+)", model.requests[1].prompt) == ["passes", "fails"]
    _, after_first, after_second = crew.prompts("a")
    assert after_first.count("IS-1") == 2 and "IS-2" in after_second and "Below 2" not in after_second
    assert shown.count("- fixed: ") == 2 and project.read("p.txt") == "3\n"


def test_the_command_that_a_refusal_offers_runs_code_as_the_first_did(project, crew):
    crew.hire(reviewer="reject wrong")
    project.branch("p", {"p.txt": "one\n"})
    assert "harness review p --exec" in project.harness("review", "p", "--exec", status=1).stdout


def test_a_commit_that_main_has_is_reviewed_as_a_range_and_a_landed_branch_gets_a_hint(project, crew):
    crew.hire()
    for name in ("first", "second", "third"):
        project.commit({f"{name}.txt": f"{name}\n"})
    project.git("branch", "landed", "main~1")
    assert "--base" in project.harness("review", "landed", status=1).stdout
    project.harness("review", "main~2..main~1")
    (seen,) = crew.prompts("main~1", "reviewer")
    assert "+second" in seen and "+first" not in seen and "+third" not in seen


def test_a_finding_is_not_called_fixed_when_another_backend_approves_the_same_code(project, crew):
    approving = {"command": ["echo", '{"status": "ok", "verdict": "approve"}']}
    crew.hire(reviewer="reject Wrong", backends={"other": approving})
    project.branch("p", {"p.txt": "one\n"})
    project.harness("review", "p", status=1)
    review = project.json("review", "p", "--review-backend", "other")["tasks"][0]["reviews"][-1]
    assert [one["outcome"] for one in review["closed"]] == ["withdrawn"]
