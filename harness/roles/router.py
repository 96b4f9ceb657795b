"""Pure functions that build an agent's prompt and tool list from its role, role file and brief."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from harness.core.agents import READ_TOOLS, TOOLS, AgentSpec, Brief, ContextPolicy, Instruction, TaskEnvelope
from harness.core.cli_tools import CliTools
from harness.core.errors import HarnessError, nearest
from harness.core.process_spec import ProcessSpec
from harness.core.results import AgentRole
from harness.core.tasks import Task
from harness.roles import sections
from harness.roles.instructions import governing, joined, pointer_to
from harness.roles.role_rules import conflict_to_resolve, role_rules

BUILTIN_TOOLS: Mapping[str, bool] = {name: name in READ_TOOLS for name in TOOLS}
"""Each built-in tool, and whether it only reads."""

_GOAL = (sections.folder, sections.plan, sections.criteria, sections.decisions, sections.instructions)
_WHOLE = (sections.task, *_GOAL, sections.commands, sections.sides)
_CHANGE = (sections.intent, *_GOAL, sections.files, sections.outputs)
_SHORT_ROUND = (sections.intent, *_GOAL)
POLICIES: Mapping[ContextPolicy, tuple[Callable[[Brief], str], ...]] = {
    "full-task": _WHOLE,
    "compressed-research": (*_WHOLE, sections.facts, sections.research),
    "diff-only": (
        *_CHANGE,
        sections.evidence,
        sections.notes,
        sections.risks,
        sections.sides,
        sections.guesses,
        sections.later_round,
        sections.refused_merges,
        sections.diff,
    ),
    "test-output": (*_CHANGE, sections.commands),
}
DEFAULT_POLICY: Mapping[AgentRole, ContextPolicy] = {
    AgentRole.RESEARCHER: "full-task",
    AgentRole.PLANNER: "compressed-research",
    AgentRole.IMPLEMENTER: "compressed-research",
    AgentRole.TESTER: "test-output",
    AgentRole.REVIEWER: "diff-only",
}


def route(
    role: AgentRole,
    spec: AgentSpec,
    brief: Brief,
    parent_tools: Mapping[str, bool],
    *,
    site: ProcessSpec,
    memory: Path,
    model: str | None,
    max_turns: int,
) -> TaskEnvelope:
    """Build one agent's request: its prompt, by its context policy, and its tools."""
    policy = spec.context or DEFAULT_POLICY[role]
    if role is AgentRole.REVIEWER:
        # No role file can show a reviewer the writer's reasoning or feedback.
        policy, brief = "diff-only", brief.model_copy(update={"feedback": ""})
    if role is not AgentRole.PLANNER:  # A planner's children inherit its brief.
        brief = brief.model_copy(update={"research": []})
    brief, unseen = _with_local_instructions(role, brief)
    parts = [part(brief) for part in (_SHORT_ROUND if brief.hunks_only else POLICIES[policy])]
    parts += [role_rules(role, brief), conflict_to_resolve(brief) or sections.feedback(brief)]
    judges_guesses = (
        role is AgentRole.REVIEWER and spec.source == "built-in" and bool(sections.guesses(brief))
    )
    return TaskEnvelope(
        task=brief.task.id,
        role=role,
        system=sections.GUESS_REVIEWER if judges_guesses else spec.prompt,
        prompt="\n\n".join(filter(None, parts)),
        followup="" if brief.hunks_only else brief.feedback,
        tools=granted(role, spec, brief.task, parent_tools, shell=brief.shell),
        cli_tools=CliTools() if brief.hunks_only else granted_in_cli(role, spec, brief.task),
        commands=brief.commands,
        model=spec.model or model,
        max_turns=spec.max_turns or max_turns,
        site=site,
        memory=memory,
        local_instructions=unseen,
    )


def _with_local_instructions(role: AgentRole, brief: Brief) -> tuple[Brief, list[Instruction]]:
    """Add the instructions for the paths that the task is known to touch, and return the others too."""
    given = governing(
        brief.local_instructions, [*filter(None, [brief.folder]), *brief.task.writes, *brief.files]
    )
    unseen = [one for one in brief.local_instructions if one not in given]
    # In a reviewer's worktree those files are the change's own.
    pointer = "" if role is AgentRole.REVIEWER else pointer_to(unseen)
    text = "\n\n".join(filter(None, [brief.instructions, joined(given), pointer]))
    return brief.model_copy(update={"instructions": text}), unseen


def granted(
    role: AgentRole, spec: AgentSpec, task: Task, parent_tools: Mapping[str, bool], *, shell: bool = False
) -> list[str]:
    """List the tools that the parent, the role, the role file and the task all allow.

    `shell` says that a reviewer's commands can run in the strict sandbox here.
    """
    # A task's `tools` limit the agent that does the task, not its reviewers and testers.
    judges = role in (AgentRole.REVIEWER, AgentRole.TESTER) and task.agent != spec.name
    limits = [names for names in (spec.tools, None if judges else task.tools) if names is not None]
    return [
        name
        for name, read_only in parent_tools.items()
        if (_role_allows(role, spec, name, read_only) or (shell and name == "bash"))
        and name not in spec.denied
        and all(name in names for names in limits)
    ]


def granted_in_cli(role: AgentRole, spec: AgentSpec, task: Task) -> CliTools:
    """Return the skills, web tools and MCP servers of an agent. Those that judge a change get none."""
    if role in (AgentRole.REVIEWER, AgentRole.TESTER) or task.tools is not None:
        return CliTools()
    return spec.cli_tools.model_copy(
        update={"skills": spec.cli_tools.skills and role is AgentRole.IMPLEMENTER}
    )


def _role_allows(role: AgentRole, spec: AgentSpec, name: str, read_only: bool) -> bool:
    if role is AgentRole.IMPLEMENTER:
        return True
    if name == "delegate":
        return name in (spec.tools or ())
    # The backend limits a tester's shell to the checks.
    return read_only or (role is AgentRole.TESTER and name == "bash")


def check_tools(names: Iterable[str] | None, known: Iterable[str]) -> None:
    """Raise for a tool that does not exist."""
    choices = list(known)
    for name in names or ():
        if name not in (*choices, "finish"):
            raise HarnessError(f"Unknown tool {name!r}.", nearest(name.lower(), choices))
