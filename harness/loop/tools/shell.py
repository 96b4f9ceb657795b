"""Running a command in the worktree."""

from pydantic import PositiveFloat

from harness.core.errors import HarnessError
from harness.core.results import AgentRole
from harness.core.threads import in_thread
from harness.loop.output import NOTE_BYTES
from harness.loop.tools.tester import permitted
from harness.loop.workplace import Action, Workplace
from harness.process.children import execute

DEFAULT_SECONDS = 600


class Bash(Action):
    """Run a shell command at the worktree's root, with no input. Whatever it starts ends with it,
    and what it puts in the temporary folder may be gone by the next command."""

    command: str
    timeout: PositiveFloat | None = None
    """Seconds. Default: 600."""

    async def run(self, place: Workplace) -> str:
        envelope, seconds = place.envelope, self.timeout or DEFAULT_SECONDS
        command = permitted(self.command, place) if envelope.role is AgentRole.TESTER else self.command
        spill = envelope.memory / "command.out"
        try:
            finished = await execute(command, envelope.site, timeout=seconds, spill=spill)
            # The status comes after the text, and must not make it too long again.
            text = await in_thread(place.output.fit, finished.output, place.output.limit - NOTE_BYTES, spill)
        finally:
            spill.unlink(missing_ok=True)
        if finished.status is None:
            raise HarnessError(
                text, f"[Ended after {seconds:g} seconds. Give a longer timeout if it needs one.]"
            )
        if finished.status:
            raise HarnessError(text, f"[Exit status {finished.status}]")
        return text or "[Exit status 0, no output]"
