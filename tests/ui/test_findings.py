import json

import pytest

from harness.core import events
from harness.ui.findings import formatted
from tests.support.stories import Story


@pytest.fixture
def story(project):
    story = Story(project)
    story.add("t")
    story.commit("t", {"a.txt": "new\n"})
    story.tell("t", events.TaskEnded(state="rejected"))
    return story


def sarif(story):
    (run,) = json.loads(formatted(story.state, "sarif"))["runs"]
    return run


def test_sarif_has_a_uri_a_line_and_literal_text(story):
    story.review("t", {"path": "a b#.py", "line": 3, "severity": "minor", "message": "{0} calls[1](2)"})
    (result,) = sarif(story)["results"]
    place = result["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]) == ("a%20b%23.py", {"startLine": 3})
    assert (result["level"], result["message"]["text"]) == ("warning", r"{{0}} calls\[1\](2)")


def test_a_finding_cannot_start_a_workflow_command_of_its_own(story):
    story.review("t", {"path": "a,b::c", "line": 2, "message": "100%\r\n::stop-commands::x"})
    assert formatted(story.state, "github") == (
        "::error file=a%2Cb%3A%3Ac,line=2,title=major in t (reviewer)::100%25%0A::stop-commands::x"
    )


def test_a_finding_on_no_real_line_goes_atop_a_changed_file(story):
    story.review("t", {"path": "../gone", "line": -4, "verified": False, "message": "Bad."})
    line = formatted(story.state, "github")
    assert line.startswith("::error file=a.txt,line=1,") and "../gone:-4" in line


def test_findings_of_an_earlier_attempt_are_left_out(story):
    story.review("t", {"line": 1, "message": "Old"})
    story.tell("t", events.ReworkRequested(feedback="", cause="rework", reason=""))
    assert sarif(story)["results"] == []


def test_a_failed_review_does_not_look_clean(story):
    assert sarif(story)["invocations"][0]["executionSuccessful"] and not formatted(story.state, "github")
    story.tell("t", events.TaskEnded(state="failed", reason="no verdict"))
    assert not sarif(story)["invocations"][0]["executionSuccessful"]
    assert formatted(story.state, "github") == "::error::t: failed: no verdict"
