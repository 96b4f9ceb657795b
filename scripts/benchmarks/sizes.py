"""What a very large change costs to review and to look at, under a cap on memory."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from scripts.benchmarks.lab import Lab, environment, verify
from scripts.benchmarks.table import Figure, Row
from tests.support.project import Project

CAP_MB = 600
LINES = 15
"""In each file of a change."""
REVIEWER = """cat >> "$(dirname "$0")/prompts"; echo '{"status": "ok", "verdict": "approve"}'"""
VERBS = ("review", "report", "diff", "log")


@dataclass(frozen=True)
class Cost:
    """What one command used, without its children, and the bytes that it printed."""

    megabytes: float
    cpu: float
    printed: int


def large_change(lab: Lab) -> Iterator[Row]:
    """`review`, `report`, `diff` and `log` at ten times a large change, in 600 MB."""
    count = lab.size(2000, 3)
    (few, few_sent), (many, many_sent) = (_many_files(lab, files) for files in (count, 10 * count))
    work, against = f"{10 * count:,} new files of {LINES} lines", f"{count:,} files"
    yield Row(f"The prompts to review {work}", Figure(many_sent, "MB"), against, Figure(few_sent, "MB"), 11)
    for verb in VERBS:
        cpu, baseline = Figure(many[verb].cpu, "s of CPU"), Figure(few[verb].cpu, "s of CPU")
        yield Row(f"`harness {verb}` on them", cpu, against, baseline, 11)
        yield _memory("Its peak RSS", many[verb], against, few[verb], 4)
    lines = lab.size(150_000, 30)
    short, long = _one_file(lab, lines), _one_file(lab, 10 * lines)
    for verb, cost in long.items():
        work = f"The peak RSS of `harness {verb}` on one new file of {10 * lines:,} lines of 40 bytes"
        yield _memory(work, cost, f"{lines:,} lines", short[verb], 1.5)


def _memory(work: str, cost: Cost, against: str, baseline: Cost, target: float) -> Row:
    return Row(work, Figure(cost.megabytes, "MB"), against, Figure(baseline.megabytes, "MB"), target)


def _many_files(lab: Lab, count: int) -> tuple[dict[str, Cost], float]:
    """Return each verb's cost, and the megabytes that reviewers were sent."""
    project = _project(lab, {f"src/{n // 100}/{n}.py": _text(n, LINES) for n in range(count)})
    costs = {verb: _capped(project, verb) for verb in VERBS}
    prompts = project.path.with_name("prompts").read_bytes()
    verify(prompts.count(b"+value_") == count * LINES, "the reviewers were not sent each line once")
    verify(
        min(costs["diff"].printed, costs["log"].printed) > count * LINES * 40, "diff or log left lines out"
    )
    return costs, len(prompts) / 1e6


def _one_file(lab: Lab, lines: int) -> dict[str, Cost]:
    project = _project(lab, {"data.py": _text(0, lines)})
    project.harness("merge", "change", "--no-review")
    costs = {verb: _capped(project, verb) for verb in ("report", "diff")}
    verify(costs["diff"].printed > lines * 40, "diff left lines out")
    verify(
        f"+{lines}<" in project.path.with_name("report.html").read_text(),
        "the report did not count all lines",
    )
    return costs


def _text(number: int, lines: int) -> str:
    return "".join(f"value_{number:08}_{line:08} = {line:013}\n" for line in range(lines))


def _project(lab: Lab, files: dict[str, str]) -> Project:
    """Return a repository whose branch `change` adds these files."""
    project = lab.project(sandbox="off", jobs=1)
    project.path.with_name("agent.sh").write_text(REVIEWER)
    project.git("switch", "-qc", "change")
    project.write(files)
    project.git("add", "-A")
    project.git("-c", "gc.auto=0", "commit", "-qm", "Add much")
    project.git("switch", "-q", "main")
    return project


def _capped(project: Project, verb: str) -> Cost:
    """Run a verb on the change. Neither it nor any of its children may allocate more than the cap."""
    used, output = project.path.with_name("used.json"), project.path.with_name("output")
    args = ["--output", project.path.with_name("report.html")] if verb == "report" else ["change"]
    cap = f"ulimit -d {CAP_MB * 1000}; " if sys.platform == "linux" else ""
    probe = [sys.executable, "-P", Path(__file__).with_name("probe.py"), used, verb, *args]
    with output.open("wb") as file:
        command = ["sh", "-c", f'{cap}exec "$@"', "sh", *map(str, probe)]
        done = subprocess.run(
            command,
            cwd=project.path,
            env=environment(project),
            stdout=file,
            stderr=subprocess.PIPE,
            text=True,
        )
    verify(done.returncode == 0, f"harness {verb} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return Cost(**json.loads(used.read_text()), printed=os.path.getsize(output))
