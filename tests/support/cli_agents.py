"""A parent and an envelope for running a CLI's backend on its own."""

import json

from harness.core.agents import READ_TOOLS, WRITE_TOOLS, TaskEnvelope
from harness.core.events import Spent
from harness.core.process_spec import ProcessSpec, Sandbox
from harness.core.results import Usage

DONE = json.dumps({"status": "ok", "summary": "Done."})
APPROVE = json.dumps({"status": "ok", "verdict": "approve"})


class Listener:
    """A parent that records. `refusals` maps a path to the texts that its next writes get."""

    def __init__(self, refusals=None, notices=()):
        self.events, self.asked = [], []
        self.refusals, self.waiting = refusals or {}, list(notices)

    def emit(self, event):
        self.events.append(event)

    async def before_write(self, path):
        self.asked.append(path)
        return self.refusals[path].pop(0) if self.refusals.get(path) else None

    async def notices(self):
        texts, self.waiting = self.waiting, []
        return texts

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def usage(self):
        return sum((event.usage for event in self.of(Spent)), Usage())


def envelope_for(worktree, role="implementer", *, sandboxed=False, **fields):
    sandbox = Sandbox(writable=[worktree], network=False) if sandboxed else None
    return TaskEnvelope(
        **{
            "task": "t",
            "role": role,
            "system": "THE ROLE",
            "prompt": "THE REQUEST",
            "tools": [*READ_TOOLS, *(WRITE_TOOLS if role == "implementer" else ())],
            "max_turns": 20,
            "site": ProcessSpec(path=worktree, sandbox=sandbox),
            "memory": worktree.parent / f"memory-{role}",
            **fields,
        }
    )
