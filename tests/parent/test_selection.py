"""What a `merge` takes beside what it names, and for how long its options hold."""

from contextlib import closing

from harness.core.events import TaskAdded
from harness.journal.store import Journal
from tests.support.crew import until
from tests.support.outcomes import attempt, files, finish


def selected(project):
    """How each task was selected by the call that took it up last."""
    with closing(Journal(project.path / ".git/harness")) as journal:
        added = [event for _, event in journal.select("1") if isinstance(event, TaskAdded)]
    return {event.task: event.source.selected for event in added if event.source}


def test_a_task_records_how_it_was_selected(project, crew):
    crew.hire()
    project.harness("run", "lower", "other", "--no-merge")
    project.harness("run", "upper", "--after", "lower", "--no-merge")
    project.branch("feature", {"feature.txt": "new\n"})
    project.harness("merge")
    project.harness("merge", "other", "harness/*/oth*", "feat*")
    assert selected(project) == {
        "upper": "latest_run",
        "lower": "dependency",
        "other": "named",
        "feature": "glob",
    }


def test_an_undone_task_does_not_land_as_a_dependency_or_by_a_glob(project, crew):
    crew.hire()
    project.harness("run", "lower")
    project.harness("run", "upper", "--after", "lower", "--no-merge")
    project.harness("undo", "lower")
    for name in ("upper", "harness/*"):
        merged = attempt(project, "merge", name)
        assert merged.status == 1 and "lower is left out: its landing was undone" in merged.text
        assert files(project) == {"a.txt", "b.txt"}
    project.harness("merge", "upper", "lower")
    assert files(project) == {"a.txt", "b.txt", "lower.txt", "upper.txt"}


def test_a_glob_does_not_bring_back_an_external_branch_that_was_undone(project, crew):
    crew.hire()
    project.branch("feature", {"feature.txt": "new\n"})
    project.harness("merge", "feature")
    project.harness("undo")
    assert "feature is left out" in project.harness("merge", "feat*", status=2).stderr
    project.git("switch", "-q", "feature")
    project.commit({"more.txt": "more\n"})
    project.git("switch", "-q", "main")
    assert "feature is left out" in project.harness("merge", "feat*", status=2).stderr
    assert "feature.txt" not in files(project)


def test_a_message_during_a_merge_ends_that_merges_options(project, crew):
    crew.hire("if [ -e first.txt ]; then echo MORE > more.txt; else echo 1 > first.txt; fi")
    project.harness("run", "a", "--no-merge")
    merging = project.start("merge", "a", "--no-review", "--confirm")
    until(lambda: any("approve" in (task["next"] or "") for task in project.json("list")["tasks"]))
    assert attempt(project, "send", "a", "one more thing", "--json").states == {"a": "ready"}
    finish(merging)
    assert files(project) == {"a.txt", "b.txt"} and "+MORE" in crew.prompts("a", "reviewer")[-1]


def test_a_writer_hears_why_a_merge_failed(project, crew):
    crew.hire('echo more >> "$HARNESS_TASK.txt"')
    project.harness("run", "a", "--no-merge")
    project.harness("merge", "a", "--check", "! grep more a.txt", status=1)
    project.harness("send", "a", "fix it")
    assert "grep more" in crew.prompts("a")[-1]
