from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from harness.core.results import AgentResult, CheckResult, Finding, Review
from harness.journal.run_state import RunState
from harness.journal.task_state import TaskState
from harness.pull_requests.description import describe_run
from tests.support.stories import HOSTILE, added

PIECES = ["`", "```", "~~~", "\n", "\r", "\n\n", " ", "\\", "|", "<b>", "<!--", "@evil", "#evil", "[evil](x)"]


def task_saying(text):
    task = TaskState(added(text, prompt=text, accept=[text]))
    task.change.commit, task.change.files, task.reason = "c" * 40, [text], text
    task.attempts.result = AgentResult(status="ok", summary=text, risks=[text, text])
    task.verdicts.checks = [CheckResult(command=text, passed=True)]
    findings = [Finding(path=text, message=text)]
    task.attempts.current.reviews = [Review(status="ok", reviewer=text, summary=text, findings=findings)]
    return task


def live(markdown):
    """All that a Markdown parser finds outside code."""
    blocks = MarkdownIt().enable("table").parse(markdown)
    tokens = [token for block in blocks for token in block.children or [block]]
    return " ".join(f"{one.type} {one.content}" for one in tokens if one.type not in ("fence", "code_inline"))


@given(st.lists(st.sampled_from(PIECES)).map("".join))
@example(HOSTILE)
def test_agents_text_appears_only_as_code(text):
    markdown = describe_run(RunState(tasks={"t": task_saying(f"{text}@evil{text}")}))
    assert "@evil" in markdown
    assert not [word for word in ("evil", "html", "link", "@", "#", "`") if word in live(markdown)]


def test_a_long_run_is_cut_to_what_github_takes_and_stays_harmless():
    markdown = describe_run(RunState(tasks={str(n): task_saying("@evil " * 5000) for n in range(20)}))
    assert 20_000 < len(markdown) < 65_536
    assert "does not fit" in live(markdown) and "evil" not in live(markdown)
