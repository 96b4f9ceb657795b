"""The data that describes a subagent: its role file, its brief, and the envelope that it is started with."""

from pathlib import Path
from typing import Literal

from harness.core.cli_tools import CliTools
from harness.core.conversation import Message
from harness.core.evidence import Evidence
from harness.core.landing import Guess
from harness.core.model import DocumentedModel, Model
from harness.core.patterns import matches
from harness.core.process_spec import ProcessSpec
from harness.core.results import (
    AgentResult,
    AgentRole,
    CheckResult,
    ClosedFinding,
    Fact,
    Finding,
    FindingReply,
    Review,
)
from harness.core.tasks import PlanItem, Task

READ_TOOLS = ("read", "grep", "find", "ls", "git")
WRITE_TOOLS = ("write", "edit", "bash")
TOOLS = (*READ_TOOLS, *WRITE_TOOLS, "delegate")
"""The built-in tools that can be granted. `finish` is always there."""

ContextPolicy = Literal["full-task", "compressed-research", "diff-only", "test-output"]


class AgentSpec(Model):
    """A role file."""

    name: str
    description: str = ""
    prompt: str
    role: AgentRole = AgentRole.IMPLEMENTER
    """The role that it takes when the caller names none."""
    tools: list[str] | None = None
    """None means the parent's."""
    denied: list[str] = []
    cli_tools: CliTools = CliTools(skills=True)
    model: str | None = None
    max_turns: int | None = None
    context: ContextPolicy | None = None
    """None means its role's."""
    source: str = "built-in"
    overrides: list[str] = []
    """The sources of the files of this name that it hides."""


class Sides(Model):
    """The two sides of a conflict, each as a diff from their base."""

    paths: list[str]
    ours: str
    """The task's own change."""
    theirs: str
    """What had landed."""
    intent: str
    """What the landed change was for."""
    guesses: list[Guess] = []
    """The places that a reviewer is asked to judge, in place of the two diffs."""


class LaterRound(Model):
    """What a reviewer is told when it has judged an earlier version of the change."""

    refusal: str = ""
    """Its summary, if it asked for changes."""
    findings: list[Finding]
    """Those that it left open, each marked by a run of its repro on the present commit."""
    closed: list[ClosedFinding]
    replies: list[FindingReply]
    changes: str | None
    """The diff from that version to this. None where all of the change must be judged again."""
    unchanged: bool = False
    """The change is the same as in that version, so nothing in it was fixed."""
    changes_only: bool = False
    """The brief's diff has only `changes`, and the reviewer can fetch the whole diff itself."""
    resolution: bool = False
    """`changes` resolve a conflict in approved work, and the reviewer is to judge only them."""


class Instruction(Model):
    """One file of a project's instructions for agents, such as an AGENTS.md."""

    file: str
    text: str
    paths: list[str] = []
    """Patterns of the paths that it is for. With none it is for all work."""
    imported: bool = False

    def governs(self, path: str) -> bool:
        return matches(self.paths, path)

    @property
    def heading(self) -> str:
        return f"From {self.file}" + (f", for {', '.join(self.paths)}:" if self.paths else ":")

    @property
    def labelled(self) -> str:
        return f"{self.heading}\n\n{self.text}"


class Brief(Model):
    """All that the parent could tell an agent. Its context policy picks what is sent."""

    task: Task
    folder: str = ""
    """Where in the checkout the user asked for the task, if not at the root."""
    item: PlanItem | None = None
    instructions: str = ""
    """The project's instructions for all work."""
    local_instructions: list[Instruction] = []
    """The project's instructions that apply only to some paths."""
    decisions: list[str] = []
    facts: list[Fact] = []
    research: list[str] = []
    """The researchers' own summaries, for the planner. Nothing has checked them."""
    feedback: str = ""
    """What went wrong with the last attempt, or what the user said."""
    hunks_only: bool = False
    """`feedback` is a conflict, which a fresh conversation is to resolve from its hunks."""
    commands: list[str] = []
    """The checks that the work must pass."""
    checks: list[CheckResult] = []
    locked: list[str] = []
    """Patterns of the paths that take a lease."""
    subjects: list[str] = []
    """The project's latest commit subjects."""
    merged_by_rule: list[str] = []
    """Patterns of the paths that a rule merges or regenerates."""
    syntax_aware: bool = False
    """The syntax-aware merge is on, since checks or a reviewer can confirm it."""
    base: str = ""
    files: list[str] = []
    """Every path that the change touches."""
    diff: str = ""
    part: tuple[int, int] = (1, 1)
    """Which part of a large diff this is, and of how many."""
    notes: list[str] = []
    """What the parent found in the change that needs a second look, or that the diff does not show."""
    risks: list[str] = []
    sides: Sides | None = None
    """Set when the diff resolves a conflict."""
    unresolved: str = ""
    """The tree with a conflict's markers, where the diff starts there and not at the base."""
    later_round: LaterRound | None = None
    refused_merges: list[Review] = []
    """Refusals of an automatic merge of this conflict. Each reviewer is sent only its own."""
    evidence: Evidence | None = None
    question: Finding | None = None
    """The parent's finding that the base's tests fail, which this reviewer has to settle."""
    answers: list[str] = []
    """What the writer and this reviewer have said to that finding before."""
    runs_repros: bool = False
    """The parent will run the repros of this review."""
    shell: bool = False
    """This reviewer has a shell, in a strict sandbox."""


class TaskEnvelope(Model):
    """Everything that a backend gets for one start of one agent."""

    task: str
    role: AgentRole
    system: str
    """The role's prompt. How to hand back a result is the backend's to add."""
    prompt: str
    """The whole request, for an agent that remembers nothing."""
    followup: str = ""
    """What is new, for an agent that continues its conversation. Empty when it was only interrupted."""
    tools: list[str]
    cli_tools: CliTools = CliTools()
    commands: list[str] = []
    """The configured checks: all that a tester's shell may run, beside read-only diagnostics."""
    model: str | None = None
    max_turns: int
    site: ProcessSpec
    memory: Path
    """A folder outside the worktree where the backend keeps this agent's conversation. Whatever an
    earlier start left there is continued. It may not exist yet."""
    history: list[Message] = []
    """The turns that a delegated child inherits."""
    roles: dict[str, str] = {}
    """The role files that it may delegate to, each with its description."""
    local_instructions: list[Instruction] = []
    """The instructions for paths that the prompt does not cover, to show when the agent gets there."""


class Child(DocumentedModel):
    """One subagent that an agent asks for."""

    prompt: str
    agent: str = "researcher"
    id: str | None = None
    """An earlier child to continue."""


class Delegation(Model):
    children: list[Child] = []
    background: bool = False
    wait: list[str] = []
    """Ids of background children to wait for."""
    history: list[Message] = []


class ChildReport(Model):
    id: str
    result: AgentResult | None = None
    """None while it runs in the background."""
    note: str = ""
    """What became of its changes."""
