"""Usage limits and outages: agents pause together, move to a fallback, or stop until `resume`."""

import asyncio
import json
import signal
import time

import pytest

from harness import AgentResult, HarnessError
from harness.backends.registry import Backends
from harness.core.errors import Outage, UsageLimit
from harness.parent import pauses
from harness.providers.models import default_model
from harness.settings.model import Settings
from tests.support.crew import until
from tests.support.faults import states
from tests.support.model_server import Fail, ModelServer, call

HOUR = 3600
DONE = call("finish", status="ok", summary="Done.", verdict="approve")


@pytest.fixture
def skip_pauses(monkeypatch):
    """An `on_event` that moves the wall clock an hour on whenever a task pauses."""
    real, seen = time.time, []
    monkeypatch.setattr(time, "time", lambda: real() + HOUR * len(seen))
    monkeypatch.setattr(pauses, "POLL_SECONDS", 0.01)

    def listen(event):
        if getattr(event, "step", None) == "paused":
            seen.append(event)

    listen.seen = seen
    return listen


class ScriptedLimited:
    """Writes a file of its own, and then raises each of its errors once."""

    def __init__(self, *errors):
        self.errors, self.starts = list(errors), []

    async def run(self, envelope, parent):
        self.starts.append(envelope)
        if envelope.role == "implementer":
            (envelope.site.path / f"{envelope.task}.begun").touch()
        if self.errors:
            raise self.errors.pop(0)()
        return AgentResult(status="ok", verdict="approve" if envelope.role == "reviewer" else None)


def limit(seconds=None, kind=UsageLimit):
    return lambda: kind("No more for now.").ending_at(None if seconds is None else time.time() + seconds)


def use_server(crew, monkeypatch, server, **settings):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-a-key-for-tests")
    crew.hire(backend="builtin", model="openai/gpt-4o", review_backend="scripted", **settings)


def test_a_writer_and_a_reviewer_go_on_after_a_named_limit_without_losing_an_attempt(crew, skip_pauses):
    writer, reviewer = ScriptedLimited(limit(HOUR)), ScriptedLimited(limit(HOUR, Outage))
    crew.hire(max_wait=2 * HOUR, max_rework=0)
    task = crew.run("x", backend=writer, review_backend=reviewer, on_event=skip_pauses)["x"]
    assert (task.state, task.attempts) == ("merged", 1)
    assert ["usage limit" in one.detail for one in skip_pauses.seen] == [True, False]
    for first, second in (writer.starts, reviewer.starts):
        assert (first.memory, first.site.path) == (second.memory, second.site.path)


def test_a_pause_does_not_count_against_the_timeout(crew, clock, skip_pauses):
    def listen(event):
        if getattr(event, "step", None) == "paused":
            asyncio.get_running_loop().call_soon(lambda: (clock.skip(HOUR), skip_pauses(event)))

    crew.hire(max_wait=2 * HOUR, timeout=600)
    task = crew.run("x", backend=ScriptedLimited(limit(HOUR)), no_review=True, on_event=listen)["x"]
    assert task.state == "merged" and skip_pauses.seen


@pytest.mark.parametrize("error", [limit(), limit(-HOUR), limit(float("inf")), limit(3 * HOUR)])
def test_without_an_end_in_time_all_tasks_stop_after_one_request(crew, error):
    backend = ScriptedLimited(error)
    crew.hire(max_wait=2 * HOUR, jobs=1)
    tasks = crew.run("x", "y", backend=backend, no_review=True)
    assert tasks.states == {"x": "stopped", "y": "stopped"} and len(backend.starts) == 1
    assert "No more for now" in tasks["y"].reason and "harness resume" in tasks["y"].reason


@pytest.mark.parametrize(
    ("refusals", "max_wait", "state", "starts"),
    [(2, 9 * HOUR, "merged", 4), (9, 9 * HOUR, "stopped", 5), (9, 60, "stopped", 2), (9, 0, "stopped", 1)],
)
def test_an_outage_without_an_end_is_tried_again_a_few_times_within_max_wait(
    crew, skip_pauses, refusals, max_wait, state, starts
):
    backend = ScriptedLimited(*[limit(None, Outage)] * refusals)
    crew.hire(max_wait=max_wait)
    tasks = crew.run("x", {"id": "y", "after": "x"}, backend=backend, no_review=True, on_event=skip_pauses)
    assert (tasks["x"].state, len(backend.starts)) == (state, starts)
    assert all("next try at" in one.detail for one in skip_pauses.seen)
    assert "lasts until" not in (tasks["x"].reason or "")


def test_an_end_that_is_put_off_again_and_again_is_waited_for_only_up_to_max_wait(crew, skip_pauses):
    backend = ScriptedLimited(*[limit(HOUR)] * 9)
    crew.hire(max_wait=2.5 * HOUR)
    task = crew.run("x", backend=backend, no_review=True, on_event=skip_pauses)["x"]
    assert task.state == "stopped" and "`max_wait` is 2h30m" in task.reason and len(backend.starts) == 3


def test_a_fallback_continues_in_the_same_worktree_and_reviews_too(project, crew, monkeypatch):
    backend = ScriptedLimited(limit(HOUR))
    monkeypatch.setenv("HARNESS_FALLBACK", "scripted")
    crew.hire({"x": "test -e x.begun; echo x > x.txt"})
    tasks = crew.run("x", {"id": "y", "after": "x"}, backend=backend)
    assert (tasks["x"].state, tasks["x"].attempts, len(backend.starts)) == ("merged", 1, 1)
    assert {"x.begun", "x.txt"} <= set(project.git("ls-files").split())
    assert "Another agent began this work" in crew.prompts("x")[0] and crew.prompts("x", "reviewer")
    assert sum("use the fallback scripted" in warning for warning in tasks.report.warnings) == 1


def test_a_command_reports_a_limit_by_its_result_or_its_exit_status(crew, skip_pauses):
    writer = """
        if [ ! -e one ]; then touch one; echo '{"status": "usage_limit", "retry_after": 1800}'; exit 1; fi
        if [ ! -e two ]; then touch two; echo 'Try again in 20m' >&2; exit 75; fi
        if [ ! -e three ]; then touch three; result '{"status": "outage", "retry_after": []}'; fi
    """
    crew.hire({"x": writer, "y": "echo No credit >&2; exit 75"}, max_wait=9 * HOUR, max_rework=0)
    task = crew.run("x", no_review=True, on_event=skip_pauses)["x"]
    assert (task.state, task.attempts) == ("merged", 1)
    assert ["usage limit" in one.detail for one in skip_pauses.seen] == [True, True, False]
    task = crew.run("y", no_review=True)["y"]
    assert task.state == "stopped" and "usage limit: No credit" in task.reason


@pytest.mark.parametrize(
    ("asked", "used"),
    [
        ("openai/gpt-4o", "openai/gpt-4o"),
        ("gpt-4o", "openai/gpt-4o"),
        ("sonnet", None),
        ("private-model", None),
    ],
)
def test_the_builtin_fallback_keeps_the_runs_model_if_it_has_a_key_for_it(project, monkeypatch, asked, used):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-a-key-for-tests")
    settings = Settings(backend="opencode", model=asked)
    account = pauses.fallback_account("builtin", settings, Backends(settings, project.path).check, local=True)
    assert account == ("builtin", used or default_model({})[0])


def test_a_fallback_that_cannot_work_or_that_the_repository_names_is_refused(crew, monkeypatch):
    crew.hire()
    for entry, cause in [
        ("codex", "codex is not installed"),
        ("codx", "Did you mean 'codex'"),
        ("codex:sonnet", "cannot run the model"),
        ("builtin:anthropic/x", "ANTHROPIC_API_KEY is not set"),
        (":x", "names no backend"),
    ]:
        monkeypatch.setenv("HARNESS_FALLBACK", entry)
        with pytest.raises(HarnessError, match=cause):
            crew.run("x")
    monkeypatch.delenv("HARNESS_FALLBACK")
    crew.hire(fallback=["scripted"])
    with pytest.raises(HarnessError, match="a repository cannot set fallback"):
        crew.run("x")
    assert not crew.prompts("x")


@pytest.mark.slow
def test_paused_runs_say_so_hold_nobody_up_and_still_obey_the_user(project, crew, monkeypatch):
    def paused(count):
        rows = project.json("list")["tasks"]
        return sum("it waits for the usage limit" in (row["reason"] or "") for row in rows) == count

    script = [call("write", path="a.txt", content="first\n"), Fail(429, "Please try again in 50m.")]
    with ModelServer(script) as server:
        use_server(crew, monkeypatch, server, jobs=1, shared={"a.txt": "lock"})
        plan = crew.plan({"id": "x", "writes": ["a.txt"]})
        first = project.start("run", "--plan", plan, env={"HARNESS_MAX_WAIT": str(HOUR)})
        try:
            until(lambda: paused(1))
            second = project.harness("run", "--plan", crew.plan("y", "z"), "--detach").stdout.strip()
            until(lambda: paused(3))
            assert len(server.requests) == 2
            assert "paused" in (listed := project.harness("list").stdout) and "to end, until" in listed
            assert "to end, until" in project.harness("show", "x").stdout

            crew.hire({"other": "echo other > a.txt"}, jobs=1, shared={"a.txt": "lock"})
            assert crew.run("other").states == {"other": "merged"}

            project.harness("send", "x", "Mind the tabs")
            project.harness("drop", "y")
            project.harness("stop", second)
            first.send_signal(signal.SIGINT)
            assert first.wait() == 130
        finally:
            first.kill()
        rewrite = call("bash", command="echo again >> a.txt")
        server.script = [DONE, rewrite, DONE]
        (run,) = {row["run"] for row in project.json("list")["tasks"]} - {second}
        assert states(
            project.json(
                "resume",
                run,
            )
        ) == {"x": "merged"}
        assert "Mind the tabs" in json.dumps(server.requests[2].body)
        assert project.read("a.txt") == "other\nagain\n"
