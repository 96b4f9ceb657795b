"""What one worktree and one command cost. No verb does only this, so these call the pool itself."""

import asyncio
import os
import shlex
import shutil
import time
from collections.abc import Iterator
from statistics import median
from unittest.mock import patch

from harness.core.process_spec import ProcessSpec
from harness.process.children import execute
from harness.process.sandbox import kind, unavailable
from scripts.benchmarks.lab import Lab, timed, verify
from scripts.benchmarks.table import Figure, Row
from tests.support.pools import inside, pool_for, script
from tests.support.project import Project

CHANGED = 20


def ready(lab: Lab) -> Iterator[Row]:
    """A worktree from the pool against `git worktree add`, with 50,000 files."""
    count, rounds = lab.size((50_000, 3), (200, 1))
    project = lab.project()
    project.git("config", "gc.auto", "0")
    files = [f"d{number // 100}/f{number}.txt" for number in range(count)]
    project.write({file: f"{file}\n" * 20 for file in files})
    project.git("add", "-A")
    project.git("commit", "-qm", "Fill")
    project.git("repack", "-adq")
    commits = [project.commit(dict.fromkeys(files[:: count // CHANGED], str(n))) for n in range(rounds + 1)]
    cold, *warm = asyncio.run(_open_each(project, commits))
    added = [_add(project, commit) for commit in commits[1:]]
    against = ("`git worktree add`", Figure(median(added), "s"))
    work = f"A ready worktree of {count:,} files, {CHANGED} of them changed since its last use"
    yield Row(work, Figure(median(warm), "s"), *against, 0.2)
    yield Row("The first one, from an empty pool", Figure(cold, "s"), *against)


def _add(project: Project, commit: str) -> float:
    folder = project.path.with_name(commit)
    seconds, _ = timed(project, ["git", "worktree", "add", "--detach", folder, commit])
    shutil.rmtree(folder)
    return seconds


async def _open_each(project: Project, commits: list[str]) -> list[float]:
    """Each opening has a pool of its own, as each command has."""
    seconds = []
    for commit in commits:
        async with pool_for(project, sandbox="auto") as pool:
            start = time.perf_counter()
            worktree = await pool.open(commit, branch=f"work-{commit}")
            seconds.append(time.perf_counter() - start)
            tree = inside(worktree)
            clean = tree.head == commit and not tree.git("--no-optional-locks", "status", "--porcelain")
            verify(clean, "the worktree is not a clean checkout of its commit")
            tree.write({"left-over.txt": "from the last task"})
            await pool.release(worktree)
    return seconds


def sandbox(lab: Lab) -> Iterator[Row]:
    """What the sandbox adds to one command."""
    if not unavailable():
        yield _added(lab, "in the sandbox", 25)


def landlock(lab: Lab) -> Iterator[Row]:
    """What Landlock adds to one command, with a login to hide among 100 entries of the home folder."""
    project = lab.project()
    programs, home = project.path.parent / "programs", project.path.parent / "crowded-home"
    for name in (".ssh", *map(str, range(99))):
        (home / name).mkdir(parents=True)
    script(programs / "bwrap", "exit 1")
    with patch.dict(os.environ, PATH=f"{programs}{os.pathsep}{os.environ['PATH']}", HOME=str(home)):
        if kind() != "landlock" or unavailable():
            return
        row = _added(lab, "under Landlock", 40)
    yield row


def _added(lab: Lab, where: str, most: int) -> Row:
    confined, plain = asyncio.run(_commands(lab.project(), lab.size(200, 3)))
    added = confined - plain
    measured = Figure(confined, "ms", f"adds {added:.1f} ms")
    target = (f"adds at most {most} ms", added <= most)
    return Row(f"The command `true` {where}", measured, "sandbox off", Figure(plain, "ms"), target)


async def _commands(project: Project, rounds: int) -> list[float]:
    async with pool_for(project, sandbox="required") as pool, pool.throwaway(project.head) as worktree:
        confined = worktree.process_spec(project.head)
        specs = (confined, confined.model_copy(update={"sandbox": None}))
        outside = f"touch {shlex.quote(str(project.path / 'outside'))}"
        wrote = [(await execute(outside, spec, timeout=60)).status == 0 for spec in specs]
        verify(wrote == [False, True], "the sandbox made no difference")
        samples = [[await _true(spec) for spec in specs] for _ in range(rounds)]
    return [median(seconds) * 1000 for seconds in zip(*samples, strict=True)]


async def _true(spec: ProcessSpec) -> float:
    start = time.perf_counter()
    finished = await execute("true", spec, timeout=60)
    verify(finished.status == 0, "`true` failed")
    return time.perf_counter() - start
