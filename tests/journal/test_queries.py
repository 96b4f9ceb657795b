import re
from contextlib import closing
from pathlib import Path

import harness
from harness.core import events
from harness.journal.landings import active_landings
from harness.journal.store import Journal


def part(task, after, checks=()):
    commits = {"base": "", "commit": "", "before": "", "after": after}
    return events.LandingPart(task=task, task_name=f"r/{task}", checks=list(checks), **commits)


def test_standing_landings_are_those_on_the_branch_that_were_not_undone_since():
    a, b, c, elsewhere = part("a", "1"), part("b", "2", ["true"]), part("a", "3"), part("d", "4", ["true"])
    with closing(Journal(None)) as journal:
        for event in (
            *(events.Landed(onto="main", part=one) for one in (a, b, c)),
            events.Landed(onto="other", part=elsewhere),
            *(events.LandingUndone(part=one) for one in (b, c)),
            events.Landed(onto="main", part=b),
        ):
            journal.append(event.of(event.part.task_name))

        def standing(**narrowed):
            return [landed.part for landed in active_landings(journal, "main", **narrowed)]

        assert standing() == [a, b]
        assert standing(with_checks=True) == [b]
        assert standing(among={"1", "3", "4"}) == [a]
        assert standing(among=[]) == []


def test_an_event_has_its_tasks_id_which_is_not_stored_twice():
    event = events.AttemptStarted(run="r").of("r/feature/x")
    assert event.task == event.model_dump()["task"] == "feature/x"
    with closing(Journal(None)) as journal:
        journal.append(event)
        assert journal.query("SELECT task, json_type(body, '$.task') FROM events") == [("feature/x", None)]
        assert journal.select("1") == [(1, event)]


def test_only_the_journal_package_writes_sql():
    package = Path(harness.__file__).parent
    sql = re.compile(r"journal\.(query|select|condensed)\(|import sqlite3")
    outside = (file for file in package.rglob("*.py") if file.parent != package / "journal")
    assert not [file for file in outside if sql.search(file.read_text())]
