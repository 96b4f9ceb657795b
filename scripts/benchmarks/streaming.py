"""Built-in agents over real HTTP. The model is scripted, and served from this process, not the parent."""

import re
import threading
from collections.abc import Iterator

from scripts.benchmarks.lab import Lab, Outcome, names, run_all, verify
from scripts.benchmarks.table import Row
from tests.support.model_server import ModelServer, Raw, Seen, call, completions_events

DELTAS = 200
FILE = "a line of source code, about as long as most are\n" * 400
# A name that has a price, so that the table of prices is loaded as in real use.
BUILT_IN = {"backend": "builtin", "model": "openai/gpt-4o"}


def served_by(server: ModelServer) -> dict[str, str]:
    return {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "not-a-real-key"}


def streaming(lab: Lab) -> Iterator[Row]:
    """The parent's memory with 64 built-in agents that stream at once."""
    count, reads = lab.size((64, 10), (2, 1))
    one, many = _agents(lab, 1, reads), _agents(lab, count, reads)
    yield Row(
        f"The parent's peak RSS with {count} built-in agents at once, each reading {reads} files of "
        f"{len(FILE) / 1000:.0f} KB, with {DELTAS} deltas a reply from a scripted server",
        many.memory,
        "with one",
        one.memory,
        ("under 250 MB", many.megabytes < 250),
    )


def _agents(lab: Lab, count: int, reads: int) -> Outcome:
    everyone = threading.Barrier(count, timeout=300)

    def reply(seen: Seen) -> Raw:
        turn, task = len(seen.results), re.findall(r"Write (t\d+)\.txt", seen.prompt)[0]
        if "write" not in seen.tools:
            say = call("finish", status="ok", verdict="approve")
        elif turn < reads:
            say = call("read", path=f"source/{turn}.txt")
        elif turn == reads:
            everyone.wait()  # All conversations are at their longest together.
            say = call("write", path=f"{task}.txt", content=task)
        else:
            say = call("finish", status="ok")
        first, *rest = completions_events(say, seen.body["model"])
        word = {**first, "choices": [{"index": 0, "delta": {"content": "word "}, "finish_reason": None}]}
        return Raw([first, *[word] * DELTAS, *rest])

    project = lab.project(jobs=count, **BUILT_IN)
    project.commit({f"source/{number}.txt": FILE for number in range(reads)})
    with ModelServer(reply) as server:
        outcome = run_all(project, names(count), None, **served_by(server))
    full = [seen for seen in server.requests if sum(map(len, seen.results)) >= reads * len(FILE)]
    verify(len(full) >= count, "the agents did not read their files")
    return outcome
