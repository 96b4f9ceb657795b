"""The built-in agent in a real worktree, with a scripted model and a parent that only records."""

import inspect
import json
from dataclasses import dataclass, field

from harness.backends.builtin import BuiltinBackend
from harness.core.agents import TOOLS, TaskEnvelope
from harness.core.conversation import Message, Reply, ToolCall
from harness.core.process_spec import ProcessSpec
from harness.core.results import Usage
from tests.support.project import Project


def call(name, /, **arguments):
    return ToolCall(id=f"call_{name}", name=name, arguments=json.dumps(arguments))


def turn(*calls, text="", cut=False):
    message = Message(role="assistant", text=text, calls=list(calls))
    return Reply(message=message, usage=Usage(input_tokens=10, output_tokens=5), cut=cut)


DONE = call("finish", status="ok", summary="Done.", verdict="approve")


@dataclass
class ScriptedModel:
    """A step is a call, a text, a reply, an error, or a function from the request to one of these."""

    steps: list
    window: int | None = None
    requests: list = field(default_factory=list)

    async def complete(self, request):
        self.requests.append(request)
        step = self.steps.pop(0)
        step = step(request) if callable(step) else step
        step = await step if inspect.isawaitable(step) else step
        if isinstance(step, Exception):
            raise step
        return (
            turn(step) if isinstance(step, ToolCall) else turn(text=step) if isinstance(step, str) else step
        )


class RecordingParent:
    def __init__(self):
        self.events, self.writes, self.news, self.delegations, self.reports = [], [], [], [], []

    def emit(self, event):
        self.events.append(event)

    async def before_write(self, path):
        self.writes.append(path)

    async def notices(self):
        news, self.news = self.news, []
        return news

    async def delegate(self, request):
        self.delegations.append(request)
        return self.reports


class ScriptedAgent:
    def __init__(self, project):
        self.main = project
        self.tree = Project(project.path.parent / "tree")
        project.git("worktree", "add", "-q", "--detach", self.tree.path)
        self.process_spec = ProcessSpec(path=self.tree.path, git_dir=project.path / ".git/worktrees/tree")
        self.memory = project.path.parent / "memory"
        self.parent = RecordingParent()

    def envelope(self, **fields):
        usual = {"task": "t", "role": "implementer", "system": "Be brief.", "prompt": "Do the task."}
        limits = {"tools": list(TOOLS), "max_turns": 100, "site": self.process_spec, "memory": self.memory}
        return TaskEnvelope(**usual | limits | fields)

    async def run(self, *steps, window=None, further=(), **fields):
        self.model = ScriptedModel(list(steps), window)
        return await BuiltinBackend(lambda _: self.model, further).run(self.envelope(**fields), self.parent)

    async def use(self, *steps, **fields):
        """Go on with the conversation, and give the last step's result as the model got it."""
        await self.run(*steps, DONE, followup="Go on.", **fields)
        return self.sent[-1]

    @property
    def sent(self):
        return self.model.requests[-1].messages
