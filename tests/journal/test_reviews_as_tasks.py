"""A review is a task of its own, which leaves its subject to the run that has it."""

from contextlib import closing

from harness.journal.store import Journal


def kinds(project, run, name):
    """Return the kinds of the events that a run wrote to the task of this name."""
    with closing(Journal(project.path / ".git/harness")) as journal:
        return [event.kind for _, event in journal.events(run) if event.task_name == name]


def listed(project):
    return {task["name"]: task["state"] for task in project.json("list", "--all")["tasks"]}


def test_a_review_writes_one_event_to_its_subject_and_goes_by_its_name(project, crew):
    crew.hire()
    name = f"{crew.run('x', no_merge=True).report.run}/x"
    crew.hire(reviewer="reject 'too dull'")
    heard = []
    review = crew.review("x", on_event=heard.append).report
    assert kinds(project, review.run, name) == ["ReviewRecorded"]
    assert {(event.task, event.task_name) for event in heard if event.task} == {("x", name)}
    assert listed(project) == {name: "rejected"}
    assert project.harness("log", "x").stdout.count(" reviewed\n") == 2


def test_a_branch_keeps_its_name_and_its_reviews_when_it_is_merged_later(project, crew):
    project.branch("p", {"p.txt": ""})
    crew.hire()
    name = f"{crew.review('p').report.run}/p"
    crew.review("p")
    assert listed(project) == {name: "ready"} and not project.json("list")["tasks"]
    assert len(crew.merge("p")["p"].reviews) == 3  # The last is the approval that the merge relied on.
    assert listed(project) == {name: "merged"} and len(crew.prompts("p", "reviewer")) == 2


def test_a_review_that_ends_after_its_branch_has_landed_leaves_that_merged(project, crew):
    project.branch("p", {"p.txt": ""})
    crew.hire(reviewer="reject late")
    merge = crew.on("StepStarted", "p", lambda: project.harness("merge", "p", "--no-review"))
    review = crew.review("p", on_event=merge)
    assert review.states == {"p": "rejected"}
    assert listed(project) == {f"{review.report.run}/p": "merged"}


def test_one_review_keeps_two_tasks_of_the_same_id_apart(project, crew):
    crew.hire('echo $$ > "$HARNESS_TASK"')
    runs = [crew.run("x", no_merge=True).report for _ in range(2)]
    review = crew.review(*(f"{one.run}/x" for one in runs)).report
    assert [task.commit for task in review.tasks] == [one.tasks[0].commit for one in runs]
