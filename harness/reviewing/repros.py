"""Runs the commands by which a reviewer proves its findings."""

import re
from collections.abc import Sequence

from harness.agent.output import clip
from harness.core.errors import AgentError
from harness.core.results import Finding
from harness.process.children import Finished, execute
from harness.settings.model import Settings
from harness.worktrees.pool import Pool
from harness.worktrees.setup import SetupFailed

MOST_REPROS = 20
LONGEST_SECONDS = 120
OUTPUT_BYTES = 1_500
_CANNOT_EXECUTE = (126, 127)
# An interpreter that cannot read what it was given exits as it does for a failed test.
_NEVER_BEGAN = re.compile(
    r"""^(\S*/)?(ba)?sh:\ (-c:\ line\ \d+:|\d+:\ cannot\ open)  # The shell
    | ^bwrap:
    | ^\S*python[\d.]*:\ (can't\ open\ file|No\ module\ named)
    | ^\ \ File\ "<(string|stdin)>",\ line\ \d+$  # Python's syntax error
    | ^ERROR:\ (file\ or\ directory\ )?not\ found:  # pytest
    | requireStack:\ \[\]  # Node""",
    re.MULTILINE | re.VERBOSE,
)


async def reproduce(
    pool: Pool, settings: Settings, findings: Sequence[Finding], base: str, commit: str
) -> list[Finding]:
    """Run each finding's `repro` on a commit, in a strict sandbox, and return the findings marked."""
    commands = list(dict.fromkeys(finding.repro for finding in findings if finding.repro.strip()))
    results: dict[str, tuple[bool | None, str]]
    results = dict.fromkeys(commands, (None, f"Only {MOST_REPROS} repros of one review are run."))
    try:
        for command in commands[:MOST_REPROS]:
            results[command] = await _run(pool, settings, command, base, commit)
    except SetupFailed as error:
        results = dict.fromkeys(commands, (None, clip(error.message, OUTPUT_BYTES)))
    return [finding.marked(*results.get(finding.repro, (None, ""))) for finding in findings]


async def _run(
    pool: Pool, settings: Settings, command: str, base: str, commit: str
) -> tuple[bool | None, str]:
    """Run a repro, and return whether it reproduces the fault (None if unknown) and its output."""
    seconds = min(settings.check_timeout, LONGEST_SECONDS)
    async with pool.throwaway(commit) as worktree:  # Its own, since it may change any file.
        await worktree.use_strict_sandbox([*settings.checks, command])
        try:
            done = await execute(command, worktree.process_spec(base), timeout=seconds)
        except AgentError as error:
            return None, error.message
    output = clip(done.output.strip(), OUTPUT_BYTES)
    if done.status is None:
        return None, f"It was stopped after {seconds:g} s.\n{output}".strip()
    if _never_began(done):
        return None, f"It could not start.\n{output}".strip()
    return done.status != 0, output


def _never_began(done: Finished) -> bool:
    return done.status in _CANNOT_EXECUTE or bool(done.status and _NEVER_BEGAN.search(done.output))
