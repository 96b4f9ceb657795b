import pytest

from harness.process.redaction import Secret, Secrets, knowing
from tests.support.scripted_agent import call, turn

CHECKS = ["echo ran", "cd . && echo web", "echo piped | cat", "make test"]


async def answers(agent, commands):
    agent.tree.write({"tests/test_a.py": "", "a.txt": "a\n"})
    await agent.use(turn(*(call("bash", command=one) for one in commands)), role="tester", commands=CHECKS)
    return agent.sent[-len(commands) :]


async def test_a_tester_runs_the_checks_narrowed_and_a_few_diagnostics(agent):
    expected = {
        "echo ran": "ran",
        "echo piped | cat": "piped",
        "cd . && echo web -x": "web -x",
        "echo ran 'tests/test_a.py::test_b[1-x]'": "ran tests/test_a.py::test_b[1-x]",
        "echo ran -vv --tb=short": "ran -vv --tb=short",
        "echo ran -k 'a and (b or $c); *'": "ran -k a and (b or $c); *",
        "echo ran -k * ./tests/... auth::tests::login": "ran -k * ./tests/... auth::tests::login",
        "head -n 1 a.txt": "a",
    }
    assert [one.text.strip() for one in await answers(agent, expected)] == list(expected.values())
    assert (
        "echo piped | cat"
        in next(one for one in agent.model.requests[0].tools if one.name == "bash").description
    )


@pytest.mark.parametrize(
    "commands",
    [
        [
            f"echo ran {rest}"
            for rest in ("; touch x", "&& touch x", "> x", "`touch x`", '"$(touch x)"', "\ntouch x")
        ],
        [
            f"echo ran {rest}"
            for rest in ("--basetemp=.", "-p x", "-k --pdb", "-k", "@a.txt", "../project", "'")
        ],
        [
            "touch x",
            "echo rant",
            "X=1 echo ran",
            "",
            "make test install",
            "make test -t x",
            "echo piped | cat a.txt",
        ],
        ["tail -f a.txt", "cat ../project/a.txt", "cat .git", "wc --files0-from=a.txt", "sh --version"],
    ],
)
async def test_a_tester_runs_nothing_else(agent, commands):
    for command, answer in zip(commands, await answers(agent, commands), strict=True):
        assert answer.failed and answer.text.startswith(("Refused", "../project", ".git")), command
    assert not (agent.tree.path / "x").exists()


async def test_a_tester_runs_a_check_whose_secret_it_is_not_shown(agent):
    secret = "tok_9f8e7d6c5b4a39281706"
    with knowing(Secrets(lambda: [Secret(secret, "TOKEN")])):
        asked = turn(call("bash", command="printf [redacted] | wc -c"))
        await agent.use(asked, role="tester", commands=[f"printf {secret} | wc -c"])
    assert agent.sent[-1].text.strip() == str(len(secret)) and secret not in str(agent.model.requests)
