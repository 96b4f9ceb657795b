"""The gate's fourth question: was it seen?"""

import json

from tests.support.outcomes import add_origin, attempt, files


def test_a_line_that_a_branch_added_and_deleted_is_not_pushed_unread(project, crew):
    origin = add_origin(project)
    crew.hire()
    project.branch("feature", {"key.txt": "ONLY-IN-THE-HISTORY\n"}, "Begin")
    project.git("switch", "-q", "feature")
    project.commit({"key.txt": None, "feature.txt": "done\n"}, "Finish")
    project.git("switch", "-q", "main")
    project.harness("merge", "feature", "--push")
    assert "feature.txt" in files(origin)
    pushed = "ONLY-IN-THE-HISTORY" in origin.git("log", "--patch", "main")
    shown = "ONLY-IN-THE-HISTORY" in "".join(crew.prompts("feature", "reviewer"))
    assert shown or not pushed


def test_a_review_in_a_later_merge_has_the_planners_decisions(project, crew):
    plan = {"status": "ok", "summary": "THE-DECISION", "tasks": [{"id": "x", "prompt": "Do x"}]}
    crew.hire(
        roles={"planner": f"result '{json.dumps(plan)}'", "researcher": """result '{"status": "ok"}'"""}
    )
    project.harness("run", "--goal", "A goal", "--no-merge", "--no-review")
    project.harness("merge")
    assert "x.txt" in files(project)
    assert "THE-DECISION" in crew.prompts("x", "reviewer")[-1]


def test_a_dry_run_does_not_call_an_unreviewed_branch_ready(project, crew):
    crew.hire()
    project.branch("feature", {"feature.txt": "new\n"})
    shown = attempt(project, "merge", "feature", "--dry-run")
    assert "feature.txt" not in files(project) and not crew.prompts("feature", "reviewer")
    rows = [line.split() for line in shown.stdout.splitlines() if "feature" in line]
    assert rows and not any("ready" in row for row in rows)
    assert "review" in shown.stdout.lower()


def test_an_approval_of_a_squash_does_not_cover_the_commits_that_a_later_merge_would_keep(project, crew):
    crew.hire(reviewer='if grep -q "^+KEY-42" "$PROMPT"; then reject leak; else approve; fi')
    project.branch("feature", {"feature.txt": "KEY-42\n"}, "Begin")
    project.git("switch", "-q", "feature")
    project.commit({"feature.txt": "done\n"}, "Finish")
    project.git("switch", "-q", "main")
    project.harness("merge", "feature", "--strategy", "squash", "--check", "test ! -e feature.txt", status=1)
    assert project.json("merge", "feature", status=1)["tasks"][0]["state"] == "rejected"
    project.harness("merge", "feature", "--strategy", "squash")
    assert project.read("feature.txt") == "done\n" and "KEY-42" not in project.git("log", "-p", "main")
