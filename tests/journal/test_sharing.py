"""One journal, used by several threads and processes at once."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness.api.open import open_task
from harness.api.project import Project
from harness.core import events
from harness.core.results import Review
from harness.core.tasks import Task
from harness.journal.store import Journal
from harness.journal.verdicts import PERSON, Verdict, record_verdict, verdicts_on
from harness.repo.repository import Repository
from harness.reviewing.panel import Panel

TASK = Task(id="x", prompt="Do x")


@pytest.fixture
def panel(project):
    repo = Repository.find(project.path)
    with closing(Journal(repo.state)) as journal:
        yield Panel(repo, journal, [], "scripted", None, frozenset())


def approve(journal, commit):
    review = Review(status="ok", verdict="approve", reviewer=PERSON, commit=commit)
    record_verdict(journal, Verdict(review=review))


def test_tasks_that_look_for_approvals_at_once_each_get_their_own(panel):
    commits = [f"{number:040x}" for number in range(8)]
    for commit in commits:
        approve(panel.journal, commit)

    def found_for(commit):
        return {
            tuple(one.commit for one in panel.approval(TASK, "", verdicts_on(panel.journal, commit)))
            for _ in range(1000)
        }

    with ThreadPoolExecutor(len(commits)) as threads:
        assert list(threads.map(found_for, commits)) == [{(commit,)} for commit in commits]


def test_an_approval_of_another_commit_never_counts(panel):
    approve(panel.journal, "a" * 40)
    panel.journal.query("UPDATE verdicts SET commit_id = ?", "b" * 40)
    assert not panel.approval(TASK, "", verdicts_on(panel.journal, "b" * 40))


async def test_a_command_that_prints_keeps_no_other_from_writing(project, crew):
    crew.hire()
    project.harness("run", "--plan", crew.plan("x"), "--no-merge")
    repo, said = Repository.find(project.path), []

    def say(line):
        with closing(sqlite3.connect(repo.state / "journal.sqlite", timeout=0)) as other:
            other.execute("BEGIN IMMEDIATE")
        said.append(line)

    with Project(repo, say) as opened:
        await open_task(opened, "x")
    assert any("You take over" in line for line in said)


@pytest.mark.parametrize(
    ("meanwhile", "written"),
    [
        (events.TaskReopened(run="r2").of("r/x"), False),
        (events.RunResumed(run="r"), False),
        (events.TaskReopened(run="r").of("r/other"), True),
    ],
)
def test_a_conditional_append_yields_to_news_of_its_task_or_its_run(meanwhile, written):
    with closing(Journal(None)) as journal:
        seen = journal.latest()
        journal.append(meanwhile)
        handed = events.HandedToPerson(run="r").of("r/x")
        assert journal.append_if_unchanged("r/x", "r", seen, [handed]) is written
        assert journal.latest() == 1 + written
