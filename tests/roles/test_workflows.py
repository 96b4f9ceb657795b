import re
from pathlib import Path

import pytest

from harness.core.errors import HarnessError
from harness.core.results import AgentResult, Fact, Finding
from harness.roles.catalog import Catalog
from harness.roles.workflows import WorkflowStep, handover, read_workflow
from tests.support.project import Project

PAGE = (Path(__file__).parents[2] / "docs/roles.md").read_text()


def agents(root, name):
    return ", ".join(step.agent for step in read_workflow(name, Catalog.read(root)).steps)


@pytest.mark.parametrize("name", ["implement", "scout-and-plan", "implement-and-review"])
def test_a_built_in_workflow_has_the_steps_that_the_manual_gives(tmp_path, name):
    assert f"| `{name}` | {agents(tmp_path, name)} |" in PAGE


def test_the_projects_workflow_hides_a_built_in_one(tmp_path):
    Project(tmp_path).write(
        {".harness/workflows/implement.yml": re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1]}
    )
    assert agents(tmp_path, "implement") == "implementer, tester, implementer"


def test_an_unknown_workflow_names_the_nearest(tmp_path):
    with pytest.raises(HarnessError, match="Did you mean 'scout-and-plan'"):
        read_workflow("scout-plan", Catalog.read(tmp_path))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ["steps is missing"]),
        ("steps: []", ["at least 1"]),
        ("steps: [{agent: planner, promt: x}]", ["steps[1].promt", "'prompt'"]),
        ("steps: [{agent: planer}]", ["step 1", "'planner'"]),
        ("steps: [{agent: planner, prompt: '{previous}'}]", ["step 1", "Nothing comes before"]),
        ("steps: [{agent: implementer}, {agent: reviewer, prompt: '{previous}'}]", ["step 2", "reviewer"]),
        ("steps:\n- agent: planner\n  prompt: {task}", ["prompt should be text in quotes"]),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(tmp_path, text, words):
    Project(tmp_path).write({".harness/workflows/mine.yaml": text})
    with pytest.raises(HarnessError) as error:
        read_workflow("mine", Catalog.read(tmp_path))
    assert all(word in str(error.value) for word in ["mine.yaml", *words]), error.value


def test_placeholders_are_filled_once_and_other_braces_stay():
    step = WorkflowStep(agent="x", prompt="{task} {other} {previous}")
    assert step.render(r"{previous} \1", "{task}") == "{previous} \\1 {other} \n```text\n{task}\n```"


def test_the_next_step_gets_the_result_without_unverified_facts():
    result = AgentResult(
        status="ok",
        summary="<summary>",
        facts=[Fact(path="a", claim="<fact>", verified=True), Fact(path="a", claim="<guess>")],
        findings=[Finding(message="<finding>")],
        tasks=[{"prompt": "<task>"}],
    )
    assert set(re.findall(r"<\w+>", handover(result))) == {"<summary>", "<fact>", "<finding>", "<task>"}
