import re

import pytest

from harness.core.agents import Child, ChildReport, Delegation
from harness.core.errors import HarnessError, KeyRefused
from harness.core.results import AgentResult, Fact
from tests.support.scripted_agent import DONE, call, turn


@pytest.mark.parametrize(
    ("arguments", "request_"),
    [
        ({"prompt": "Look."}, Delegation(children=[Child(prompt="Look.")])),
        (
            {"prompt": "On.", "id": "c1", "agent": "x"},
            Delegation(children=[Child(prompt="On.", id="c1", agent="x")]),
        ),
        (
            {"children": [{"prompt": "A"}, {"prompt": "B"}], "background": True},
            Delegation(children=[Child(prompt="A"), Child(prompt="B")], background=True),
        ),
        ({"wait": "c1"}, Delegation(wait=["c1"])),
    ],
)
async def test_the_parent_gets_what_was_asked_for(agent, arguments, request_):
    agent.parent.reports = [ChildReport(id="c1")]
    assert "c1 runs in the background" in (await agent.use(call("delegate", **arguments))).text
    assert agent.parent.delegations == [request_]


@pytest.mark.parametrize(
    ("fork", "roles"), [("none", ""), (0, ""), (1, "uat"), ("2", "uattat"), (9, "uattat"), ("all", "uattat")]
)
async def test_a_fork_has_whole_turns_and_no_dangling_call(agent, fork, roles):
    first = turn(call("ls"), call("read", path="b.txt"))
    asking = turn(call("ls"), call("delegate", prompt="Look.", fork=fork))
    await agent.run(first, call("read", path="a.txt"), asking, DONE)
    history = agent.parent.delegations[0].history
    assert "".join(one.role[0] for one in history) == roles
    assert not roles or history[-1].text == "1\ta"


async def test_only_verified_facts_are_passed_on(agent):
    facts = [Fact(path="a.txt", line=1, claim="true", verified=True), Fact(path="b.txt", claim="invented")]
    result = AgentResult(status="ok", summary="Nine call sites.", facts=facts)
    agent.parent.reports = [ChildReport(id="c1", result=result, note="Merged.")]
    text = (await agent.use(call("delegate", prompt="Look."))).text
    assert "a.txt:1" in text and "invented" not in text and "1 more left out" in text
    assert "not verified:\n- Nine call sites." in text and "Merged." in text


async def test_summaries_share_the_room_that_is_left_and_are_saved_whole(agent):
    summary = "word\n" * 300 + "needle\n" + "word\n" * 300
    agent.parent.reports = [
        ChildReport(id=name, result=AgentResult(status="ok", summary=summary)) for name in "ab"
    ]
    agent.tree.write({"big": "line of text\n" * 400})
    roomy = (await agent.use(call("delegate", wait=["a", "b"]), window=8000)).text
    assert roomy.count("needle") == 2
    tight = (await agent.use(call("read", path="big"), call("delegate", wait=["a", "b"]), window=8000)).text
    assert "needle" not in tight
    _, second = re.findall(r"text: (\S+)\]", tight)
    assert "needle" in (await agent.use(call("read", path=second))).text


async def test_a_refusal_goes_to_the_model_and_a_refused_key_to_the_parent(agent):
    async def refuse(request):
        raise errors.pop()

    errors = [KeyRefused("Bad key."), HarnessError("Too deep.")]
    agent.parent.delegate = refuse
    assert (await agent.use(call("delegate", prompt="Look."))).text == "Too deep."
    with pytest.raises(KeyRefused):
        await agent.use(call("delegate", prompt="Look."))


async def test_the_tool_lists_the_roles_in_few_words(agent):
    await agent.run(DONE, roles={"scout": "Finds things. Example: " + "words " * 500, "sage": "word " * 500})
    (tool,) = [spec for spec in agent.model.requests[0].tools if spec.name == "delegate"]
    assert "\nscout: Finds things\nsage: word" in tool.description and len(tool.model_dump_json()) < 1000
