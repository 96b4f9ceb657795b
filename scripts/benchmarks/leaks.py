"""What it costs to search a change for known secrets."""

import time
from collections.abc import Iterator

from harness.process.redaction import Secret, Secrets, knowing
from harness.repo.git import Git
from harness.repo.leaks import find_leaks
from scripts.benchmarks.lab import Lab, verify
from scripts.benchmarks.table import Figure, Row

SECRETS = [Secret(f"value_{number:02}_0123456789abcdef", f"TOKEN_{number}") for number in range(20)]


def scan(lab: Lab) -> Iterator[Row]:
    """The search for 20 known secrets in a file of a million lines, against a tenth of it."""
    lines = lab.size(100_000, 30)
    short, long = _seconds(lab, lines), _seconds(lab, 10 * lines)
    work = f"Finding one of {len(SECRETS)} secrets at the end of a new file of {10 * lines:,} lines"
    yield Row(work, Figure(long, "s"), f"{lines:,} lines", Figure(short, "s"), 11)


def _seconds(lab: Lab, lines: int) -> float:
    project = lab.project(sandbox="off")
    text = "".join(f"value_{line:08} = {line:022}\n" for line in range(lines))
    base, commit = project.head, project.commit({"data.py": text + SECRETS[-1].value})
    with knowing(Secrets(lambda: SECRETS)):
        start = time.perf_counter()
        refusal = find_leaks(Git(project.path), base, commit)
        seconds = time.perf_counter() - start
    verify(refusal is not None, "the secret was not found")
    return seconds
