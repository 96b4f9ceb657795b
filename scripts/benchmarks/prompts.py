"""What research costs the implementer, on a copy of this repository.

The loop, the tools, the router and the checking of facts are real. The model is scripted: as the researcher
it searches, reads the ten files that match most, and gives one fact from each. One implementer comes after
it. A second has the same task and no research: its first request, with the researcher's messages put in, is
the baseline. Sizes are those of whole request bodies, with the system prompt and the tools.
"""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scripts.benchmarks.lab import ROOT, Lab, harness, plan, verify
from scripts.benchmarks.streaming import BUILT_IN, served_by
from scripts.benchmarks.table import Figure, Row
from tests.support.model_server import ModelServer, Seen, call

WORD = "Lease"
QUESTION = "Where are leases taken, waited for and released, and which tests cover that?"
TASK = "Add a setting `lease_timeout`: a task that has waited so long for a lease ends as blocked."
CLAIM = "A task's wait for a lease passes through here with no deadline, so the limit applies here too."
FILES = 10


def research(lab: Lab) -> Iterator[Row]:
    """The implementer's first request with compressed research, against inheriting the conversation."""
    project = lab.project(**BUILT_IN)
    for folder in ("harness", "tests", "docs"):
        shutil.copytree(ROOT / folder, project.path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    project.git("add", "-A")
    project.git("commit", "-qm", "Copy")
    facts = _facts(project.path, lab.size(FILES, 2))
    turns = [
        call("ls", path="harness"),
        call("grep", pattern=WORD),
        *(call("read", path=fact["path"]) for fact in facts),
        call("finish", status="ok", summary="See the facts.", facts=facts),
    ]

    def reply(seen: Seen) -> object:
        if QUESTION in seen.prompt:
            return turns[len(seen.results)]
        return call("finish", status="ok") if seen.results else call("write", path="done.txt", content="done")

    file = plan(
        project,
        ["research", "informed", "uninformed"],
        research={"prompt": QUESTION, "agent": "researcher"},
        informed={"prompt": TASK, "after": ["research"]},
        uninformed={"prompt": TASK},
    )
    with ModelServer(reply) as server:
        outcome = harness(project, "run", "--plan", file, "--no-review", "--no-merge", **served_by(server))
    verify(outcome.report["ok"], f"the run failed: {outcome.unlanded}")
    reading = [seen for seen in server.requests if QUESTION in seen.prompt][-1]
    firsts = (seen for seen in server.requests if TASK in seen.prompt and not seen.results)
    uninformed, informed = sorted(firsts, key=lambda seen: len(seen.prompt))
    for fact in facts:
        verify(fact["quote"] in "".join(reading.results[2:]), f"the researcher did not read {fact['path']}")
        verify(fact["quote"] in informed.prompt, f"the fact from {fact['path']} was not passed on")
    conversation = [message for message in reading.messages if message["role"] not in ("system", "developer")]
    inherited = {**uninformed.body, "messages": [*conversation, *uninformed.messages]}
    yield Row(
        f"The implementer's first request after a scripted researcher read {len(facts)} of our files",
        Figure(_kilobytes(informed.body), "KB", f"{_kilobytes(uninformed.body):.1f} KB with no research"),
        "inheriting its conversation",
        Figure(_kilobytes(inherited), "KB"),
        0.2,
    )


def _facts(root: Path, count: int) -> list[dict[str, Any]]:
    texts = {file: file.read_text() for file in sorted(root.rglob("*.py"))}
    facts: list[dict[str, Any]] = []
    for file in sorted(texts, key=lambda file: -texts[file].count(WORD))[:count]:
        line, quote = next(pair for pair in enumerate(texts[file].split("\n"), 1) if WORD in pair[1])
        facts.append(
            {"path": str(file.relative_to(root)), "line": line, "quote": quote.strip(), "claim": CLAIM}
        )
    return facts


def _kilobytes(body: object) -> float:
    return len(json.dumps(body, ensure_ascii=False).encode()) / 1000
