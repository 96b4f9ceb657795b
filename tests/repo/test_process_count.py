"""Users wait for each git process, so a change that adds one to these paths has to say so here."""

import json
from collections import Counter


def started(project, tmp_path, *args):
    """The git processes of one command by verb, with those that git itself starts."""
    trace = tmp_path / "trace"
    trace.unlink(missing_ok=True)
    project.harness(*args, env={"GIT_TRACE2_EVENT": str(trace)})
    events = map(json.loads, trace.read_text().splitlines())
    verbs = (event["name"] for event in events if event["event"] == "cmd_name")
    return Counter(verb for verb in verbs if verb != "version")  # GitPython asks too, unless it is preloaded.


def test_a_simple_task_starts_few_git_processes(project, crew, tmp_path):
    crew.hire(checks=["true"])
    counts = started(project, tmp_path, "run", "x")
    assert project.read("x.txt") == "x\n"
    assert counts["cat-file"] == 2 and counts["merge-base"] == 0, counts
    assert counts.total() <= 50, dict(counts)  # Over half are for the run, however many tasks it has.


def test_a_further_branch_costs_only_its_merge_and_its_commit(project, crew, tmp_path):
    crew.hire(checks=["true"])
    names = [f"b{number}" for number in range(8)]
    for name in names:
        project.branch(name, {f"{name}.txt": name})
    counts = started(project, tmp_path, "merge", *names, "--no-review")
    assert all(project.read(f"{name}.txt") == name for name in names)
    assert counts["cat-file"] == 2 and counts["merge-base"] == 0, counts
    assert counts.total() <= 38 + 2 * len(names), dict(counts)
