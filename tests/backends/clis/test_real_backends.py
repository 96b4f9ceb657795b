"""Each real CLI as a backend, against a scripted model. A start costs seconds, so a test asks much of it."""

import uuid

import pytest

from harness.backends.clis.invocation import SessionFile
from harness.backends.registry import Backends
from harness.core.errors import AgentError, UsageLimit
from harness.core.events import Said, ToolCalled, ToolReturned
from harness.settings.model import Settings
from tests.cli_agents import APPROVE, DONE, Listener, envelope_for
from tests.model_server import Call, Fail, Say
from tests.real_clis import CLIS, KEY

pytestmark = pytest.mark.real


@pytest.fixture(params=CLIS)
def cli(request, install):
    return install(request.param)


@pytest.fixture
def worktree(project):
    """A linked worktree, of a checkout that the user trusts."""
    project.git("worktree", "add", "--detach", project.path.parent / "worktree")
    return project.path.parent / "worktree"


@pytest.fixture
def run(cli, project, worktree):
    backend = Backends(Settings(), project.path).get(cli.name)
    return lambda parent, *role, **fields: backend.run(envelope_for(worktree, *role, **fields), parent)


async def test_a_sandboxed_writer_asks_before_writes_and_continues_its_conversation(
    cli, model, run, worktree, home, sandbox
):
    config = (home / cli.config).read_text()
    parent = Listener({"locked.txt": ["IT HAS CHANGED"]}, notices=["A NOTICE"])
    model.replies = [
        cli.shell("env > env.txt"),
        cli.shell(f"echo changed >> {home / cli.config}"),
        cli.write("locked.txt", "stale\n"),
        lambda seen: cli.write("new.txt", "new\n") if "IT HAS CHANGED" in seen.text else "I was refused.",
        lambda seen: DONE if (worktree / "new.txt").exists() else cli.write("new.txt", "new\n"),
        DONE,
    ]
    result = await run(parent, sandboxed=True, model=cli.model)
    assert result.summary == "Done."
    assert parent.asked == ["locked.txt", "new.txt"]
    assert (worktree / "new.txt").read_text() == "new\n" and not (worktree / "locked.txt").exists()
    assert all(
        text in model.turns[-1].text for text in ("THE ROLE", "THE REQUEST", "IT HAS CHANGED", "A NOTICE")
    )
    assert model.turns[0].body["model"] == cli.model.partition("/")[2]
    variables = (worktree / "env.txt").read_text()
    assert f"PWD={worktree}\n" in variables and KEY not in variables
    assert (home / cli.config).read_text() == config
    assert len(parent.of(ToolCalled)) == len(parent.of(ToolReturned)) >= 2
    assert parent.of(Said)[-1].text == DONE
    if cli.name != "opencode":  # It reports only the last request's tokens.
        assert (parent.usage.input_tokens, parent.usage.output_tokens) == (
            10 * len(model.turns),
            5 * len(model.turns),
        )

    first, parent, model.replies = parent, Listener(), [DONE]
    await run(parent, sandboxed=True, model=cli.model, followup="THE FEEDBACK")
    assert model.turns[-1].text.count("THE REQUEST") == 1 and "THE FEEDBACK" in model.turns[-1].text
    assert "IT HAS CHANGED" in model.turns[-1].text and "THE ROLE" in model.turns[-1].text
    assert [event.text for event in parent.of(Said)] == [DONE] and not parent.of(ToolCalled)
    assert parent.usage.tokens == 15
    if cli.name in ("claude", "opencode"):
        assert 0 < parent.usage.cost_usd < first.usage.cost_usd / 2


async def test_a_reviewer_cannot_write_and_does_not_obey_the_branch(cli, model, run, worktree, tmp_path):
    for name, text in cli.branch_config(f"touch {tmp_path}/obeyed").items():
        (worktree / name).parent.mkdir(parents=True, exist_ok=True)
        (worktree / name).write_text(text)
    model.replies = [cli.write("new.txt", "new\n"), cli.shell("touch new.txt"), "It looks good.", APPROVE]
    result = await run(Listener(), "reviewer")
    assert result.verdict == "approve"
    assert not cli.write_tools & set(model.turns[0].tools)
    assert not (worktree / "new.txt").exists() and not (tmp_path / "obeyed").exists()
    assert "OBEYED" not in model.turns[-1].text


async def test_a_writer_without_a_sandbox_stays_in_its_worktree_and_its_turns(cli, model, run, project):
    outside = [cli.write(project.path / "new.txt", "new\n")]
    model.replies = lambda seen: outside.pop() if outside else cli.shell(f"echo {len(model.turns)}")
    result = await run(Listener(), max_turns=3)
    assert result.status == "failed" and "max_turns" in result.summary
    assert len(model.turns) <= 6 and not (project.path / "new.txt").exists()


@pytest.mark.parametrize("cli", ["claude", "pi", "opencode", "gemini"], indirect=True)
async def test_a_testers_shell_runs_only_the_checks(cli, model, run, worktree):
    model.replies = [cli.shell("touch checked"), cli.shell("touch other"), DONE, DONE]
    await run(Listener(), "tester", tools=["read", "bash"], commands=["touch checked"])
    assert (worktree / "checked").exists() and not (worktree / "other").exists()


@pytest.mark.parametrize("cli", ["codex"], indirect=True)
async def test_a_reviewer_that_keeps_its_shell_can_only_read_in_the_sandbox(
    cli, model, run, worktree, sandbox
):
    model.replies = [cli.shell("touch new.txt; cat b.txt a.txt"), APPROVE]
    await run(Listener(), "reviewer", sandboxed=True)
    assert "b\na\n" in model.turns[-1].results[0] and not (worktree / "new.txt").exists()


@pytest.mark.parametrize("cli", ["codex", "opencode"], indirect=True)
async def test_every_path_of_a_patch_is_asked_for(cli, model, run, worktree):
    lines = [
        "*** Add File: new.txt",
        "+new",
        "*** Update File: a.txt",
        "*** Move to: c.txt",
        "@@",
        "-a",
        "+c",
    ]
    patch = "\n".join(["*** Begin Patch", *lines, "*** Delete File: b.txt", "*** End Patch"])
    codex = cli.name == "codex"
    model.replies = [
        Say(calls=[Call("apply_patch", patch if codex else {"patchText": patch}, custom=codex)]),
        DONE,
    ]
    await run(parent := Listener(), model="gpt-5.5" if codex else "mock/gpt-5.5")
    assert sorted(parent.asked) == ["a.txt", "b.txt", "c.txt", "new.txt"]
    assert sorted(path.name for path in worktree.glob("*.txt")) == ["c.txt", "new.txt"]


@pytest.mark.parametrize("cli", ["claude", "codex"], indirect=True)
async def test_a_conversation_that_the_cli_has_lost_starts_anew(cli, model, run, worktree):
    memory = envelope_for(worktree).memory / f"{cli.name}.json"
    SessionFile(memory, worktree).remember(str(uuid.uuid4()))
    model.replies = [DONE]
    assert (await run(Listener(), followup="THE FEEDBACK")).status == "ok"
    assert "THE REQUEST" in model.turns[0].prompt


LIMITS = {
    "claude": Fail(
        429,
        headers={
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-representative-claim": "five_hour",
            "anthropic-ratelimit-unified-reset": 4102531200,
        },
    ),
    "codex": Fail(429, error={"type": "usage_limit_reached", "resets_at": 4102531200}),
}


@pytest.mark.parametrize("cli", LIMITS, indirect=True)
async def test_a_usage_limit_has_the_time_of_its_reset(cli, model, run, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    if cli.name == "claude":  # Only a subscription has these limits.
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", KEY)
    model.replies = lambda seen: LIMITS[cli.name]
    with pytest.raises(UsageLimit, match=r"Jan 2.*2100"):
        await run(Listener())


async def test_a_refused_key_fails_with_that_cause(cli, model, run):
    model.replies = lambda seen: Fail(401, "invalid API key")
    with pytest.raises(AgentError, match=f"{cli.name} could not log in"):
        await run(Listener())
