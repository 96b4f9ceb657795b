"""Read-only agents: each works on a checkout that is thrown away."""

import secrets

from harness.core.agents import AgentSpec, Brief
from harness.core.results import AgentResult, AgentRole
from harness.core.threads import in_thread
from harness.journal.task_state import TaskState
from harness.parent.context import Run
from harness.parent.delegation import Caller
from harness.parent.subagents import Assignment
from harness.reviewing.evidence import verify_citations


async def consult(run: Run, assignment: Assignment, commit: str) -> AgentResult:
    """Run a read-only agent on a throwaway checkout, and check what it cites."""
    setup = bool(assignment.brief.checks)  # Where the checks have run, it may want to run them too.
    async with (
        run.slot(assignment.task) as slot,
        run.pool.throwaway(commit, setup=setup) as worktree,
    ):
        result = await Caller(run, assignment, worktree, slot, consult).work()
        if assignment.role is AgentRole.REVIEWER and await worktree.tampered(commit):
            return AgentResult(
                status="failed", summary="it changed tracked files, so its review does not count"
            )
    if not (result.facts or result.findings):
        return result
    return await in_thread(verify_citations, result, run.repo.git, commit, worktree.path)


async def run_read_only(
    run: Run, task: TaskState, role: AgentRole, spec: AgentSpec, brief: Brief, commit: str
) -> AgentResult:
    """Consult an agent that starts with no conversation."""
    backend = task.policy.reviewer_backend if role is AgentRole.REVIEWER else task.writer_backend
    return await consult(
        run, Assignment(task, role, spec, brief, backend, f"{role}-{secrets.token_hex(4)}"), commit
    )
