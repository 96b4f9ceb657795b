import re

import pytest

from tests.model_server import Fail, ModelServer, call
from tests.project import Project

ANSWERS = {"researcher": """result '{"status": "ok"}'"""}


def outcomes(done):
    return {subject: outcome for outcome, subject in re.findall(r"(?m)^(\w+) +(\w+(?: \w+)?) ", done.stdout)}


@pytest.fixture
def model(monkeypatch):
    def serve(server):
        monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/v1")
        monkeypatch.setenv("OPENAI_API_KEY", "dummy-key-0123456789")
        return ("--model", "openai/scripted")

    return serve


def test_a_healthy_project_costs_one_request_and_is_left_as_it_was(project, model):
    with ModelServer([call("finish", status="ok")]) as server:
        done = project.harness("doctor", "--check", "test -f a.txt && touch litter", *model(server))
    assert len(server.requests) == 1
    found = outcomes(done)
    assert [found[name] for name in ("git", "settings", "backend", "model", "setup", "checks")] == ["ok"] * 6
    assert not project.git("status", "--porcelain") and "\n" not in project.git("worktree", "list")


def test_a_refused_key_has_a_fix_and_the_checks_are_still_tried(project, model):
    with ModelServer([Fail(401, "bad key dummy-key-0123456789")]) as server:
        done = project.harness("doctor", "--check", "true", *model(server), status=1)
    assert (outcomes(done)["model"], outcomes(done)["checks"]) == ("failed", "ok")
    assert "OPENAI_API_KEY" in done.stdout and "dummy-key-0123456789" not in done.stdout


def test_checks_run_in_a_fresh_worktree(crew, project):
    crew.hire(roles=ANSWERS, checks=["cat uncommitted.txt"])
    project.write({"uncommitted.txt": ""})
    done = project.harness("doctor", status=1)
    assert outcomes(done)["checks"] == "failed" and "Fix: If it passes in your checkout" in done.stdout


@pytest.mark.parametrize(
    ("settings", "subject", "words"),
    [
        ({"setup": ["echo no network; false"]}, "setup", "no network"),
        ({"cheks": ["true"]}, "settings", "checks"),
        ({"backend": None}, "backend", "There is no model"),
        ({"review_backend": "codex"}, "review backend", "codex is not on your PATH"),
        ({"roles": {"researcher": "echo logged out >&2; exit 3"}}, "model", "logged out"),
    ],
)
def test_each_failure_has_its_cause_and_a_fix(crew, project, settings, subject, words):
    crew.hire(**{"roles": ANSWERS} | settings)
    done = project.harness("doctor", status=1)
    assert [name for name, outcome in outcomes(done).items() if outcome == "failed"] == [subject]
    assert re.search(rf"(?s)failed +{subject} .*Fix: ", done.stdout) and words in done.stdout


def test_no_checks_and_no_sandbox_are_only_warnings(crew, project):
    crew.hire(roles=ANSWERS)
    found = outcomes(project.harness("doctor"))
    assert (found["checks"], found["sandbox"]) == ("warning", "warning")


def test_outside_a_repository_it_says_how_to_make_one(tmp_path):
    assert "git init" in Project(tmp_path).harness("doctor", status=1).stdout
