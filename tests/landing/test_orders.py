"""Where the finer merge chose an order, the reviewer is asked about it and the report names it."""

import pytest

SERVER = "const app = express();\n{}app.listen(80);\n"
ROUTES = ("app.use(notFound);\n", "app.get('/health', health);\n")
QUESTION = "Is the order of these lines right?"


def add_on_two_branches(project, *additions):
    project.commit({"app.js": SERVER.format("")})
    for name, addition in zip("pq", additions, strict=True):
        project.branch(name, {"app.js": SERVER.format(addition)})


def test_the_reviewer_is_asked_about_exactly_those_lines_and_the_report_names_them(project, crew):
    add_on_two_branches(project, *ROUTES)
    crew.hire()
    assert "check the order of: app.js:2-3" in project.harness("merge", "p", "q").stdout
    question = crew.prompts("q", "reviewer")[-1].partition(QUESTION)[2]
    assert f"```text\napp.js:2-3\n{''.join(ROUTES)}```" in question
    assert [task["orders"] for task in project.json("status")["tasks"]] == [[], ["app.js:2-3"]]


def test_an_order_that_the_reviewer_refuses_does_not_land(project, crew):
    add_on_two_branches(project, *ROUTES)
    reviewer = f'if grep -q "{QUESTION}" "$PROMPT"; then reject unreachable; else approve; fi'
    crew.hire(reviewer=reviewer, backend=None, review_backend="scripted")
    task = project.json("merge", "p", "q", status=1)["tasks"][1]
    assert (task["state"], task["orders"]) == ("conflict", [])
    assert project.read("app.js") == SERVER.format(ROUTES[0])


def test_the_reviewer_is_told_where_no_order_can_matter(project, crew):
    add_on_two_branches(project, "function a() {}\n", "function b() {}\n")
    crew.hire()
    task = project.json("merge", "p", "q")["tasks"][1]
    assert (task["rung"], task["orders"]) == ("finer", [])
    prompt = crew.prompts("q", "reviewer")[-1]
    assert "No order to check" in prompt and QUESTION not in prompt


@pytest.mark.parametrize("flag", ["--no-review", "--dry-run"])
def test_the_report_names_the_lines_where_no_reviewer_sees_them(project, flag):
    add_on_two_branches(project, *ROUTES)
    report = project.json("merge", "p", "q", "--check", "true", *{flag, "--no-review"})
    assert report["tasks"][1]["orders"] == ["app.js:2-3"]
