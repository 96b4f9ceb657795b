import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import AgentResult
from harness.core.errors import ContextOverflow
from harness.reviewing.panel import split_diff


def test_several_branches_are_reviewed_at_once_from_their_merge_base(project, crew):
    project.branch("p", {"new.py": "x = 1\n"}, "Add x")
    project.branch("q", {"a.txt": "q\n"})
    start = project.commit({"later.txt": "later"})
    crew.hire(
        reviewer={"p": "signal p; await q; approve", "q": "signal q; await p; reject wrong"},
        checks=["exit 1"],
    )
    done = project.harness("review", "p", "q", status=1)
    assert "a.txt:1" in done.stdout and "wrong" in done.stdout and project.head == start
    (seen,) = crew.prompts("p", "reviewer")
    assert "Add x" in seen and "+x = 1" in seen and "later" not in seen and not crew.prompts("q")


def test_a_worktree_is_reviewed_with_its_uncommitted_and_untracked_files(project, crew):
    crew.hire(reviewer="test -e new.py; approve")
    project.git("switch", "-qc", "feature")
    project.commit({"b.txt": "committed\n"})
    project.write({"a.txt": "edited\n", "new.py": "untracked\n"})
    status = project.git("status", "--porcelain")
    assert crew.review().states == {"feature": "ready"} and project.git("status", "--porcelain") == status
    assert all(
        f"+{word}" in crew.prompts("feature", "reviewer")[0] for word in ("committed", "edited", "untracked")
    )


def test_an_empty_diff_is_not_approved(project, crew):
    crew.hire()
    project.git("branch", "same")
    assert crew.review("same").states == {"same": "empty"} and not crew.prompts("same", "reviewer")


def test_with_check_the_reviewer_gets_its_output_and_a_failure_still_counts(project, crew):
    crew.hire()
    project.branch("p", {"p.txt": "p"})
    assert crew.review("p", check="echo said-$((6 * 7)); false", intent="Make it fly")["p"].state == "failed"
    assert all(text in crew.prompts("p", "reviewer")[0] for text in ("said-42", "Make it fly"))


def test_findings_are_compared_with_the_cited_line(project, crew):
    places = [("./p.txt", 1), ("p.txt", 9), ("no", None)]
    findings = json.dumps([{"path": path, "line": line, "message": "Wrong"} for path, line in places])
    crew.hire(
        reviewer=f"""result '{{"status": "ok", "verdict": "request_changes", "findings": {findings}}}'"""
    )
    project.branch("p", {"p.txt": "p\n"})
    (review,) = crew.review("p")["p"].reviews
    assert [(one.place, one.verified) for one in review.findings] == [
        ("p.txt:1", True),
        ("p.txt:9", False),
        ("no", False),
    ]


def test_every_reviewer_must_approve(project, crew):
    project.commit({".harness/agents/security.md": "---\nname: security\n---\nLook for LEAKS.\n"})
    project.branch("p", {"p.txt": "p"})
    crew.hire(
        reviewer='if grep -q LEAKS "$PROMPT"; then signal s; await r; reject leak\n'
        "else signal r; await s; approve; fi"
    )
    task = crew.merge("p", reviewer=["reviewer", "security"])["p"]
    assert task.state == "rejected" and [review.approved for review in task.reviews] == [True, False]


@pytest.mark.slow
def test_an_approval_covers_one_commit_under_its_criteria_and_reviewers(project, crew):
    project.commit({".harness/agents/second.md": "---\nname: second\n---\nLook again.\n"})
    crew.hire()
    for name in ("same", "grown", "part", "intent", "panel"):
        project.branch(name, {f"{name}.txt": ""})
    crew.review("same", "grown", "intent", "panel")
    for name in ("grown", "part"):
        project.git("switch", "-q", name)
        project.commit({f"{name}-2.txt": ""})
    project.git("switch", "-q", "main")
    crew.review("part", base="part~1")
    crew.merge("same", "grown", "part")
    crew.merge("intent", intent="Something else")
    crew.merge("panel", reviewer="second")
    reviews = {
        name: len(crew.prompts(name, "reviewer")) for name in ("same", "grown", "part", "intent", "panel")
    }
    assert reviews == {"same": 1, "grown": 2, "part": 2, "intent": 2, "panel": 2}


def test_a_diff_too_large_for_the_model_is_read_in_parts_and_none_is_skipped(project, crew):
    project.branch("p", {f"{number}.txt": f"line of {number}\n" * 200 for number in range(8)})
    read = []

    class ScriptedSmallReviewer:
        async def run(self, envelope, parent):
            if len(envelope.prompt) > 9000:
                raise ContextOverflow("Too long.")
            read.append(envelope.prompt)
            return AgentResult(
                status="ok", verdict="request_changes" if "+line of 7" in envelope.prompt else "approve"
            )

    assert crew.review("p", backend=ScriptedSmallReviewer())["p"].state == "rejected"
    assert [sum(prompt.count(f"+line of {number}\n") for prompt in read) for number in range(8)] == [200] * 8


@given(st.lists(st.text("ab\n", max_size=80), max_size=6), st.integers(5, 100))
def test_splitting_loses_nothing(bodies, limit):
    diff = "".join(f"diff --git f\n{body}\n" for body in bodies)
    assert (
        "".join(split_diff(diff, limit)).replace("diff --git f\n[continued from the part before]\n", "")
        == diff
    )
