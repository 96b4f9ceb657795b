"""Workflows: chains of agents that run in order inside one task."""

import re
from pathlib import Path

from pydantic import Field

from harness.core.errors import HarnessError, nearest
from harness.core.model import StrictModel
from harness.core.results import AgentResult, AgentRole
from harness.roles.catalog import BUILT_IN, Catalog
from harness.roles.sections import fenced, verified
from harness.settings.documents import read_text
from harness.settings.validation import validated
from harness.settings.yaml_text import dump_yaml, parse_yaml


class WorkflowStep(StrictModel):
    """One agent of a workflow, and what it is asked."""

    agent: str
    """The role file, which also gives the step its role."""
    prompt: str = "{task}"
    """{task} is the task's prompt, and {previous} the last step's result."""

    def render(self, task: str, previous: str) -> str:
        """Fill in the prompt, in one pass, so that a placeholder in the task or the result stays."""
        values = {"task": task, "previous": f"\n{fenced(previous)}\n" if previous else ""}
        return re.sub(r"\{(task|previous)\}", lambda found: values[found[1]], self.prompt).strip()


class Workflow(StrictModel):
    """Agents that run in order inside one task."""

    name: str = ""
    """Always the file's name."""
    description: str = ""
    steps: list[WorkflowStep] = Field(min_length=1)


def read_workflow(name: str, catalog: Catalog) -> Workflow:
    """Read the workflow of this name: the project's, else the user's, else the built-in one."""
    own = catalog.inputs.path(".harness/workflows")
    folders = (BUILT_IN / "workflows", Path.home() / ".harness/workflows", own)
    paths = [path for folder in folders for path in sorted(folder.glob("*.y*ml"))]
    files = {path.stem: path for path in paths}
    if name not in files:
        raise HarnessError(f"Unknown workflow {name!r}.", nearest(name, files))
    catalog.inputs.check(files[name])
    source = str(files[name])
    workflow = validated(Workflow, parse_yaml(read_text(files[name]), source) or {}, source)
    for number, step in enumerate(workflow.steps, 1):
        try:
            _check_step(step, catalog, first=number == 1)
        except HarnessError as error:
            raise HarnessError(f"{source}, step {number}: {error.message}", error.hint) from None
    return workflow.model_copy(update={"name": name})


def handover(result: AgentResult) -> str:
    """Format a step's result as the next step's {previous}. Facts that were not verified are left out."""
    parts = [
        result.summary,
        f"Verdict: {result.verdict}" if result.verdict else "",
        *(f"{finding.place}: {finding.severity}: {finding.message}" for finding in result.findings),
        *verified(result.facts),
        dump_yaml({"tasks": result.tasks}).strip() if result.tasks else "",
    ]
    return "\n".join(filter(None, parts))


def _check_step(step: WorkflowStep, catalog: Catalog, *, first: bool) -> None:
    reviews = catalog.get(step.agent).role is AgentRole.REVIEWER
    if "{previous}" in step.prompt and (first or reviews):
        cause = "Nothing comes before it" if first else "A reviewer is never told what another agent said"
        raise HarnessError(f"{cause}, so it cannot use {{previous}}.", "Remove {previous} from its prompt.")
