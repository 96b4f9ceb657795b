"""`harness overlap` on branches that edit different lines of one file."""

import json
from collections.abc import Iterator
from math import comb

from scripts.benchmarks.lab import Lab, harness, names, verify
from scripts.benchmarks.table import Figure, Row


def _git_processes(lab: Lab, count: int) -> Figure:
    project, ids = lab.project(), names(count)
    text = "".join(f"value of {name}\nafter {name}\n" for name in ids)
    project.commit({"shared.txt": text})
    for name in ids:
        project.branch(name, {"shared.txt": text.replace(f"value of {name}", f"changed by {name}")})
    trace = project.path.with_name("git.trace")
    outcome = harness(project, "overlap", *ids, GIT_TRACE2_EVENT=str(trace))
    conflicts = [found["conflict"] for found in outcome.report["overlaps"]]
    verify(conflicts == [False] * comb(count, 2), "not every pair was reported as clean")
    started = sum(json.loads(line)["event"] == "start" for line in trace.read_text().splitlines())
    verify(started >= count, "git's trace is missing processes")
    return Figure(started, "git processes", f"{outcome.seconds:.1f} s")


def one_file(lab: Lab) -> Iterator[Row]:
    """How many git processes `overlap` starts for 24 and for 240 branches that share a file."""
    few, many = lab.size((24, 240), (3, 6))
    for_few = _git_processes(lab, few)
    yield Row(
        f"`overlap` of {few} branches that edit different lines of one file",
        for_few,
        "one for each pair",
        Figure(comb(few, 2), "pairs"),
        ("at most 240 git processes", for_few.value <= 240),
    )
    yield Row(
        f"The same with {many} branches", _git_processes(lab, many), f"{few} branches", for_few, many / few
    )
