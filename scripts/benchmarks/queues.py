"""`harness merge` on independent one-file branches, beside a shell loop and mergetrain."""

import json
import shlex
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from scripts.benchmarks.lab import HARNESS, WRITE, Lab, harness, names, timed, verify, verify_landed
from scripts.benchmarks.table import Figure, Row
from tests.support.project import Project

MERGETRAIN = "mergetrain==3.7.1"
SHELL_LOOP = """
for branch; do
  git merge -q --no-ff --no-edit "$branch" || exit
  sh check.sh || git reset -q --hard HEAD~
done
"""
NONE = slice(0)


@dataclass(frozen=True)
class Branches:
    project: Project
    ids: list[str]
    bad: list[str]
    tally: Path
    """Has a line for each run of the check."""

    @property
    def check_runs(self) -> int:
        return len(self.tally.read_text().split())

    def figure(self, seconds: float, branch: str = "main") -> Figure:
        verify_landed(self.project, [name for name in self.ids if name not in self.bad], branch)
        verify(self.check_runs, "the check never ran")
        return Figure(seconds, "s", f"check runs: {self.check_runs}")


def _size(lab: Lab) -> tuple[int, float]:
    return lab.size((32, 1), (4, 0.05))


def _branches(
    lab: Lab,
    size: tuple[int, float] | None = None,
    *,
    bad: slice = NONE,
    flaky: bool = False,
    **settings: object,
) -> Branches:
    """`bad` picks the bad branches. A flaky check fails on its runs 1, 11, 21 and so on."""
    count, seconds = size or _size(lab)
    tally = Path(tempfile.mkdtemp(dir=lab.folder), "runs")
    tally.touch()
    check = f"set -e\necho run >> {shlex.quote(str(tally))}\nsleep {seconds}\ntest ! -e broken\n"
    check += f"test $(($(wc -l < {shlex.quote(str(tally))}) % 10)) -ne 1\n" * flaky
    # With no rework, the bad branch is blamed and not handed to a writer, as in the other queues.
    project = lab.project(
        WRITE, checks=["sh check.sh"], max_rework=0, writable=[str(tally.parent)], **settings
    )
    train = {"version": 2, "project": {"name": "bench"}, "gates": [{"name": "check", "run": "sh check.sh"}]}
    project.commit({"check.sh": check, ".mergetrain.yaml": json.dumps(train), ".gitignore": ".mergetrain/\n"})
    ids = names(count)
    culprits = ids[bad]
    for name in ids:
        project.branch(name, {f"{name}.txt": name} | ({"broken": ""} if name in culprits else {}))
    return Branches(project, ids, culprits, tally)


def _by_harness(branches: Branches) -> Figure:
    outcome = harness(branches.project, "merge", *branches.ids, "--no-review", "--jobs", "4")
    verify(list(outcome.unlanded) == branches.bad, f"it blamed {outcome.unlanded}, not {branches.bad}")
    return branches.figure(outcome.seconds)


def _by_shell_loop(branches: Branches) -> Figure:
    return branches.figure(timed(branches.project, ["sh", "-c", SHELL_LOOP, "loop", *branches.ids])[0])


def _by_mergetrain(branches: Branches, program: Path) -> Figure:
    """Only its daemon is timed, not the call that enqueues each branch."""
    project = branches.project
    project.git(
        "clone", "-q", "--bare", "--single-branch", ".", remote := project.path.with_name("remote.git")
    )
    project.git("remote", "add", "origin", remote)
    project.git("fetch", "-q", "origin")
    for name in branches.ids:
        project.git("worktree", "add", "-q", project.path.with_name(name), name)
        timed(project, [program, "enqueue", "--task", name, "--branch", name, "--auto"])
    seconds, _ = timed(project, [program, "daemon", "--once"], ok=(0, 1))
    project.git("fetch", "-q", "origin")
    return branches.figure(seconds, "origin/main")


def _compare(lab: Lab, *, one_bad: bool, target: float) -> Iterator[Row]:
    count, seconds = _size(lab)
    bad = slice(count // 2, count // 2 + 1) if one_bad else NONE
    work = f"{count} branches, {'one bad' if one_bad else 'all good'}, a check of {seconds} s, `--jobs 4`"
    against = ("a shell loop that checks each in turn", _by_shell_loop(_branches(lab, bad=bad)))
    ours = _by_harness(_branches(lab, bad=bad))
    yield Row(work, ours, *against, target)
    yield Row("The same, sandbox off", _by_harness(_branches(lab, bad=bad, sandbox="off")), *against)
    if lab.mergetrain:
        theirs = _by_mergetrain(_branches(lab, bad=bad), lab.mergetrain)
        ahead = ("under 1", ours.value < theirs.value) if one_bad else 0.65
        yield Row(work, ours, f"`{MERGETRAIN}`, without its `enqueue` calls", theirs, ahead)


def all_good(lab: Lab) -> Iterator[Row]:
    """32 good branches against checking each in turn."""
    return _compare(lab, one_bad=False, target=0.10)


def one_bad(lab: Lab) -> Iterator[Row]:
    """The same with one bad branch, which alone must be blamed."""
    return _compare(lab, one_bad=True, target=0.17)


def half_bad(lab: Lab) -> Iterator[Row]:
    """20 branches of which every second one is bad, in runs of the checks."""
    count, seconds = size = lab.size((20, 1), (4, 0.05))
    ours, loop = (_branches(lab, size, bad=slice(1, None, 2)) for _ in range(2))
    our_time, loop_time = _by_harness(ours).value, _by_shell_loop(loop).value
    yield Row(
        f"{count} branches, every second one bad, a check of {seconds} s, `--jobs 4`",
        Figure(ours.check_runs, "check runs", f"{our_time:.1f} s"),
        "a shell loop that checks each in turn",
        Figure(loop.check_runs, "check runs", f"{loop_time:.1f} s"),
        ("at most 40 check runs", ours.check_runs <= 40),
    )


def shared(lab: Lab) -> Iterator[Row]:
    """Eight `merge` commands at once, a branch each, against one command for all."""
    count, seconds = size = lab.size((8, 3), (2, 0.05))
    one = _by_harness(_branches(lab, size))
    branches = _branches(lab, size)
    commands = [(HARNESS, "merge", name, "--no-review") for name in branches.ids]
    start = time.perf_counter()
    with ThreadPoolExecutor(count) as threads:
        list(threads.map(lambda command: timed(branches.project, command), commands))
    yield Row(
        f"{count} `merge` commands at once, a branch each, a check of {seconds} s",
        branches.figure(time.perf_counter() - start),
        "one command for all",
        one,
        ("at most 4 check runs", branches.check_runs <= 4),
    )


def flaky(lab: Lab) -> Iterator[Row]:
    """Good branches and a check that fails one time in ten, with `check_retries = 2`."""
    steady = _by_harness(_branches(lab))
    branches = _branches(lab, flaky=True, check_retries=2)
    outcome = harness(branches.project, "merge", *branches.ids, "--no-review", "--jobs", "4")
    verify(branches.check_runs > 1, "the check never failed")
    verify_landed(branches.project, [name for name in branches.ids if name not in outcome.unlanded])
    yield Row(
        f"{len(branches.ids)} good branches, a check that fails its first run and every tenth, "
        "`check_retries = 2`",
        Figure(outcome.seconds, "s", f"check runs: {branches.check_runs}, blamed: {len(outcome.unlanded)}"),
        "a steady check",
        steady,
        ("no branch blamed", not outcome.unlanded),
    )
