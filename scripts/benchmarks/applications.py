"""Measures the harness on an application, with the settings that `harness init` drafts and scripted agents.

Give it a throwaway clone that you have set up by hand, since `init` looks at what the checkout has installed.
It works there on a branch of its own, and removes that and the journal afterwards. The application's installs
and checks are run with your HOME and variables, so give only one that you trust.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scripts.benchmarks.lab import HARNESS, NotDone, execute, verify

BRANCH = "bench-application"
# An upstream commit may change a behaviour together with its test, which a reviewer has to accept.
AGENT = """cat > /dev/null
if [ "$HARNESS_ROLE" = reviewer ]; then
  echo '{"status": "ok", "verdict": "approve",' \\
    '"settled": [{"finding": 1, "outcome": "withdrawn", "reason": "Upstream changed this test."}]}'
else
  exec sh -e "$(dirname "$0")/$HARNESS_TASK.sh"
fi
"""
Task = dict[str, Any]


def git(checkout: Path, *args: str) -> str:
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com", "-c", "commit.gpgsign=false"]
    done = execute(["git", *identity, "-c", "core.hooksPath=/dev/null", *args], checkout, dict(os.environ))
    verify(done.returncode == 0, f"git {args[0]} failed: {done.stderr}")
    return done.stdout.strip()


def megabytes(folder: Path) -> float:
    """The room that a folder takes on disk, without git's own folder. Hard links count once."""
    blocks = {}
    for parent, folders, files in os.walk(folder):
        if parent == str(folder) and ".git" in folders:
            folders.remove(".git")
        for name in (*folders, *files):
            with suppress(FileNotFoundError):  # A deletion in the background may still go on.
                status = os.lstat(os.path.join(parent, name))
                blocks[status.st_ino] = status.st_blocks
    return sum(blocks.values()) * 512 / 1e6


@dataclass(frozen=True)
class Trial:
    """One release of the harness on one checkout, with an empty pool in `folder`."""

    checkout: Path
    folder: Path
    program: str
    commits: Sequence[str]
    """The upstream commits to replay, oldest first."""
    log: Path | None

    def harness(self, *args: str, **settings: object) -> subprocess.CompletedProcess[str]:
        """Run a command. The agents and these settings are given as variables, so no file is edited."""
        agents = {"scripted": {"command": ["sh", str(self.folder / "agent.sh")]}}
        settings = {"backends": agents, "max_rework": 0, **settings}
        variables = {f"HARNESS_{name.upper()}": json.dumps(value) for name, value in settings.items()}
        variables |= {"HARNESS_BACKEND": "scripted", "HARNESS_HOME": str(self.folder / "pool")}
        done = execute([self.program, *args], self.checkout, os.environ | variables)
        if self.log:
            with self.log.open("a") as stream:
                print("$", self.program, *args, f"\n{done.stderr}{done.stdout}", file=stream)
        return done

    def run(self, scripts: dict[str, str], *, chained: bool = False, **settings: object) -> list[Task]:
        """Run one task for each shell script, and return the report's tasks."""
        tasks: list[Task] = []
        for name, script in scripts.items():
            (self.folder / f"{name}.sh").write_text(script)
            after = [task["id"] for task in tasks if chained]
            tasks.append({"id": name, "prompt": f"Make the change {name}", "after": after})
        (plan := self.folder / "plan.json").write_text(json.dumps({"tasks": tasks}))
        done = self.harness("run", "--plan", str(plan), "--json", **settings)
        verify('"tasks"' in done.stdout, f"harness run printed no report: {done.stderr}{done.stdout}")
        return list(json.loads(done.stdout)["tasks"])

    def land(self, scripts: dict[str, str], *, chained: bool = False, **settings: object) -> None:
        for task in self.run(scripts, chained=chained, **settings):
            verify(task["state"] == "merged", f"{task['id']} is {task['state']}: {task['reason']}")
            verify(task["checks"], f"{task['id']} landed without a check")


@contextmanager
def trial(checkout: Path, program: str, log: Path | None) -> Iterator[Trial]:
    """Go back two commits that change files on a new branch, and commit what `init` drafts there."""
    journal = checkout / ".git" / "harness"
    verify((checkout / ".git").is_dir(), f"{checkout} is not the root of a clone")
    verify(
        not git(checkout, "status", "--porcelain"), "the clone has uncommitted files: commit or remove them"
    )
    used = journal.exists() or (checkout / "harness.toml").exists()
    used = used or bool(git(checkout, "for-each-ref", "refs/harness", "refs/heads/harness"))
    verify(not used, "the harness has been used in this clone: give a new one")
    start = git(checkout, "symbolic-ref", "--short", "HEAD")
    commits = git(checkout, "rev-list", "--first-parent", "--reverse", "-2", "HEAD", "--", ".").split()
    verify(len(commits) == 2, "the clone needs two commits that change files, and one before them")
    git(checkout, "switch", "-c", BRANCH, f"{commits[0]}~")
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        made = Trial(checkout, Path(name).resolve(), program, commits, log)
        try:
            (made.folder / "agent.sh").write_text(AGENT)
            done = made.harness("init")
            verify(done.returncode == 0, f"harness init failed: {done.stderr}")
            git(checkout, "add", "--all")
            git(checkout, "commit", "-m", "Add the drafted settings")
            yield made
        finally:
            _restore(made, start)
            shutil.rmtree(journal, ignore_errors=True)


def _restore(made: Trial, start: str) -> None:
    git(made.checkout, "switch", "--discard-changes", start)
    for line in git(made.checkout, "worktree", "list", "--porcelain").splitlines():
        if line.startswith(f"worktree {made.folder}/"):
            git(made.checkout, "worktree", "remove", "--force", "--force", line.partition(" ")[2])
    ours = ("refs/harness", "refs/heads/harness", f"refs/heads/{BRANCH}")
    for ref in git(made.checkout, "for-each-ref", "--format=%(refname)", *ours).split():
        git(made.checkout, "update-ref", "-d", ref)


def replay(made: Trial) -> str:
    """Land the last two upstream commits, and compare the result with upstream's tree."""
    apply = "git diff-tree -p --binary {0}~ {0} | git apply".format
    made.land({f"commit-{commit[:7]}": apply(commit) for commit in made.commits}, chained=True)
    differing = set(git(made.checkout, "diff", "--name-only", made.commits[-1], BRANCH).splitlines())
    verify(
        differing == {"harness.toml"}, f"these differ from upstream: {sorted(differing - {'harness.toml'})}"
    )
    return "both landed"


def refuse(made: Trial, script: str) -> str:
    """Try a change that the application's CI would refuse. Only a check that passes without it counts."""
    (task,) = made.run({"broken": script})
    verify(task["state"] != "merged", "it landed")
    failed = [check["command"] for check in task["checks"] if not check["passed"]]
    verify(failed, f"no check failed: {task['reason']}")
    return f"caught by `{failed[0]}`"


def count_installs(made: Trial, checks: Sequence[str] | None) -> str:
    """Land four tasks from an empty pool, and four more. A first command in the install counts its runs."""
    draft = tomllib.loads((made.checkout / "harness.toml").read_text())
    key = "install" if "install" in draft else "setup"
    commands = [draft[key]] if isinstance(draft.get(key), str) else draft.get(key, [])
    (counts := made.folder / "counts").mkdir()
    (tally := counts / "installs").touch()
    settings: dict[str, object] = {"writable": [*draft.get("writable", []), str(counts)]}
    settings |= {key: [f"printf x >> {shlex.quote(str(tally))}", *commands]} if commands else {}
    settings |= {"checks": checks} if checks else {}
    results = []
    for state in ("cold", "warm"):
        tally.write_text("")
        start = time.perf_counter()
        made.land(
            {f"{state}-{n}": f"echo {n} > {state}-{n}.txt" for n in range(4)}, chained=False, **settings
        )
        results.append(f"{state} {len(tally.read_text())} in {time.perf_counter() - start:.1f} s")
    deadline = time.monotonic() + 300  # Worktrees are deleted in the background. What stays longer counts.
    while any(made.folder.glob("pool/*/.trash/*")) and time.monotonic() < deadline:
        time.sleep(1)
    pool, checkout = megabytes(made.folder / "pool"), megabytes(made.checkout)
    return f"{', '.join(results)}; the pool has {pool:.0f} MB, {pool / checkout:.1f} times the checkout"


def _report(name: str, measure: Callable[..., str], *args: object) -> bool:
    try:
        print(f"{name}: {measure(*args)}", flush=True)
    except NotDone as error:
        print(f"{name}: FAILED, {error}", flush=True)
        return False
    return True


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench applications", description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument(
        "--break", dest="breaks", action="append", default=[], metavar="SCRIPT",
        help="a shell command that makes a change which the application's CI would refuse; may be repeated",
    )  # fmt: skip
    parser.add_argument("--only", choices=["changes", "installs"], help="measure only this")
    parser.add_argument("--check", action="append", help="replaces the checks while installs are counted")
    parser.add_argument("--harness", default=str(HARNESS), metavar="PROGRAM", help="the command to measure")
    parser.add_argument("--against", metavar="PROGRAM", help="count and time this command's installs too")
    parser.add_argument("--log", type=Path, help="append the output of each harness command to this file")
    args = parser.parse_args(argv)
    clone, results = args.clone.resolve(), []
    try:
        if args.only != "installs":
            with trial(clone, args.harness, args.log) as made:
                results.append(landed := _report("two upstream commits", replay, made))
                for script in args.breaks if landed else []:  # A check that always fails catches nothing.
                    results.append(_report(f"the break `{script}`", refuse, made, script))
        for program in filter(None, [args.harness, args.against] if args.only != "changes" else []):
            with trial(clone, program, args.log) as made:
                results.append(_report(f"installs of {program}", count_installs, made, args.check))
    except NotDone as error:
        print(error, file=sys.stderr)
        return 1
    return int(not all(results))
