import re

from harness.agent.output import MAX_BYTES
from tests.support.scripted_agent import call


async def test_a_command_runs_in_the_worktree_and_its_status_is_told(agent):
    answer = await agent.use(call("bash", command="pwd; echo oops >&2; exit 3"))
    assert answer.failed and answer.text.split() == [str(agent.tree.path), "oops", "[Exit", "status", "3]"]


async def test_a_command_is_ended_at_its_timeout(agent):
    answer = await agent.use(call("bash", command="sleep 600", timeout=0.1))
    assert answer.failed and "Ended after 0.1 seconds" in answer.text


async def test_long_output_keeps_both_ends_and_the_rest_can_be_read_and_searched(agent):
    agent.memory = agent.main.path / ".git/harness/memory"
    text = (await agent.use(call("bash", command="seq 100000; false"))).text
    assert text.startswith("1\n2\n") and "\n100000\n" in text and text.endswith("[Exit status 1]")
    assert len(text) <= MAX_BYTES and text.count("\n") <= 2000
    (whole,) = re.findall(r"text: (\S+)\]", text)
    assert (await agent.use(call("read", path=whole, offset=50000, limit=1))).text.startswith(
        "50000\t50000\n"
    )
    assert (await agent.use(call("grep", path=whole, pattern="^54321$"))).text.endswith(":54321:54321")


async def test_a_model_gets_no_colours(agent):
    answer = await agent.use(call("bash", command=r"printf '\033[1;31mred\033(B\033[m\033[K'"))
    assert answer.text == "red"
