"""What a Ray cluster of two nodes on this machine adds to a task, in time and in bytes.

Tasks run one after another, and each is written, checked, reviewed, checked again and landed. The first
ones warm the nodes and are left out. The figures are medians.
"""

import argparse
import os
import random
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from unittest import mock

import harness
from harness.cluster import pipe
from harness.cluster.nodes import Cluster
from scripts.benchmarks.lab import WRITE, Lab, NotDone, laboratory, names, verify, verify_landed
from scripts.benchmarks.table import HEADER, Figure, Row, machine
from tests.support.project import Project
from tests.support.ray_nodes import ray_cluster

WARMING = 3
FILE_BYTES = 10_000
LARGE_CHANGE = 'head -c 1000000 /dev/urandom > "$HARNESS_TASK.txt"'


@dataclass(frozen=True)
class Cost:
    seconds: float
    size: Figure
    """Of all messages between the parent and the workers, both ways. Ray's own traffic is not in it."""
    start: float
    """Seconds before the first task."""


def cost(lab: Lab, project: Project, address: str | None) -> Cost:
    ids = names(WARMING + lab.size(10, 1))
    tasks = [
        harness.Task(id=name, prompt=f"Write {name}.txt", after=ids[:number][-1:])
        for number, name in enumerate(ids)
    ]
    marks: list[tuple[float, int]] = []
    with (
        mock.patch.object(pipe, "write", wraps=pipe.write) as sent,
        mock.patch.object(
            Cluster, "handle_message", autospec=True, side_effect=Cluster.handle_message
        ) as heard,
    ):

        def mark(event: harness.Event) -> None:
            if event.kind in ("RunStarted", "LandingEnded"):
                messages = (call.args[1] for call in (*sent.call_args_list, *heard.call_args_list))
                marks.append((time.perf_counter(), sum(len(getattr(one, "data", "")) for one in messages)))

        start = time.perf_counter()
        report = harness.run(tasks, repo=project.path, cluster=address, on_event=mark)
    verify(report.ok, f"some tasks did not land: {[task.reason for task in report.tasks]}")
    verify_landed(project, ids)
    steps = [(after[0] - before[0], after[1] - before[1]) for before, after in pairwise(marks[WARMING:])]
    seconds, size = map(median, zip(*steps, strict=True))
    verify(size or not address, "nothing was sent to the cluster")
    return Cost(seconds, Figure(size / 1000, "kB"), marks[0][0] - start)


def filled(project: Project, files: int) -> Project:
    noise = random.Random(0)
    project.write({f"data/{number % 50}/{number}": noise.randbytes(FILE_BYTES) for number in range(files)})
    project.git("add", "data")
    project.git("commit", "-qm", "Add data")
    return project


def rows(lab: Lab, address: str) -> Iterator[Row]:
    files = lab.size(2000, 20)
    large = f"{files:,} files, {files * FILE_BYTES / 1e6:g} MB"
    sizes = []
    for label, count in (("4 files", 1), (large, files)):
        here, there = (cost(lab, filled(lab.project(WRITE), count), where) for where in (None, address))
        added = there.seconds - here.seconds
        measured = Figure(
            there.seconds, "s", f"adds {added:.2f} s; {there.start:.1f} s before the first task"
        )
        target = ("adds at most 1 s", added <= 1)
        yield Row(f"A one-line task, {label}", measured, "no cluster", Figure(here.seconds, "s"), target)
        sizes.append(there.size)
    yield Row(f"Bytes for a one-line task, {large}", sizes[1], "4 files", sizes[0], 2)
    heavy = cost(lab, lab.project(LARGE_CHANGE), address)
    yield Row("Bytes for a task that adds 1 MB of noise", heavy.size, "the change", Figure(1000, "kB"))


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench cluster", description=__doc__)
    parser.add_argument("--small", action="store_true", help="tiny sizes, only to see that it works")
    small = parser.parse_args(argv).small
    print(f"{machine()} Every agent is scripted.\n\n{HEADER}", flush=True)
    try:
        with laboratory(small) as lab, ray_cluster("one", "two") as cluster:
            os.environ.update(cluster.variables)
            for row in rows(lab, cluster.address):
                print(row.markdown(judged=not small), flush=True)
    except NotDone as error:
        print(f"cluster failed: {error}", file=sys.stderr)
        return 1
    return 0
