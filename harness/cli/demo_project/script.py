"""A scripted model. Each part yields a tool call and gets back what the harness really answered."""

import asyncio
import json
import re
from collections.abc import Generator, Sequence
from itertools import pairwise

from harness.cli.demo_project.project import Feature
from harness.core.conversation import Message, Reply, Request, ToolCall

TURN_SECONDS = 0.4
"""Slow enough to watch."""

Part = Generator[ToolCall, Message, None]


class ScriptedModel:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features

    async def complete(self, request: Request) -> Reply:
        """Plays the agent's part from its start, against the conversation so far."""
        await asyncio.sleep(TURN_SECONDS)
        part, messages = self._part(request), request.messages
        answers = [message for message, after in pairwise(messages) if after.role == "assistant"]
        call = next(part)
        try:
            for answer in [*answers, messages[-1]][1:]:
                call = part.send(answer)
        except StopIteration:
            call = _call(
                "finish", status="failed", summary=f"The script has no reply to: {messages[-1].text}"
            )
        call.id = f"call_{len(messages)}"
        return Reply(message=Message(role="assistant", calls=[call]))

    def _part(self, request: Request) -> Part:
        prompt = request.messages[0].text
        feature = next(one for one in self._features if one.task.prompt.strip() in prompt)
        writes = any(tool.name == "write" for tool in request.tools)
        return _writer(feature) if writes else _reviewer(prompt)


def _writer(feature: Feature) -> Part:
    name, title = feature.task.id, feature.task.title
    if feature.migration:
        yield from _migration(name, feature.migration)
    yield _call("write", path=f"ledger/{name}.py", content=feature.code)
    yield _call("write", path=f"tests/test_{name}.py", content=feature.test)
    yield _call("edit", path="CHANGELOG.md", old="# Changelog\n\n", new=f"# Changelog\n\n- {title}.\n")
    # It has not run the tests.
    feedback = yield _call("finish", status="ok", summary="Done. All tests pass.")
    if feature.mend and feature.mend.when in feedback.text:
        yield _call("write", path=f"ledger/{name}.py", content=feature.mend.code)
        tests = yield _call("bash", command="python -m unittest")
        if not tests.failed:
            yield _call("finish", status="ok", summary="Mended, and the tests pass.")


def _migration(name: str, sql: str) -> Part:
    """A refused write lists the folder as it is now, so the number comes from the latest answer."""
    answer = yield _call("ls", path="migrations")
    while numbers := re.findall(r"(\d{4})_\w+\.sql$", answer.text, re.MULTILINE):
        answer = yield _call("write", path=f"migrations/{int(max(numbers)) + 1:04}_{name}.sql", content=sql)
        if not answer.failed:
            return


def _reviewer(prompt: str) -> Part:
    """It knows one fault, and looks for it in the modules that the diff adds to."""
    findings = []
    for path in re.findall(r"^\+\+\+ b/(ledger/\S+)", prompt, re.MULTILINE):
        source = yield _call("read", path=path)
        for line in re.findall(r'^(\d+)\t.*",".join', source.text, re.MULTILINE):
            message = "A comma in a note breaks its row. Use the csv module."
            findings.append({"path": path, "line": int(line), "severity": "major", "message": message})
    yield _call(
        "finish", status="ok", verdict="request_changes" if findings else "approve", findings=findings
    )


def _call(tool: str, **arguments: object) -> ToolCall:
    return ToolCall(id="", name=tool, arguments=json.dumps(arguments))
