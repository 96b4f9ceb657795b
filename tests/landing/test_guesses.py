"""A certain merge needs only the checks. A guess needs a reviewer, and is a conflict without one."""

import shlex

import pytest

from harness.core.events import ResolutionChosen
from harness.journal.task_parts import Resolution
from tests.support.github_server import hub  # noqa: F401

SERVER = "const app = express();\n{}app.listen(80);\n"
ROUTES = ("app.use(notFound);\n", "app.get('/health', health);\n")
FUNCTIONS = ("function a() {}\n", "function b() {}\n")
HEADINGS = ("\n## Fixed\n\n- A\n", "\n## Bugs\n\n- B\n")
QUESTION = "Is one job now done twice?"
SETTINGS = 'checks = ["true"]\n[shared]\n"NEWS.md" = "union"\n'


def add_on_two_branches(project, **additions):
    """Make the branches p and q. Each keyword names a file, and gives what the two add to it."""
    forms = {
        name: ("NEWS.md", "# News\n{}") if name == "news" else (f"{name}.js", SERVER) for name in additions
    }
    project.commit({path: form.format("") for path, form in forms.values()})
    for n, branch in enumerate("pq"):
        project.branch(
            branch, {path: form.format(additions[name][n]) for name, (path, form) in forms.items()}
        )


def test_the_reviewer_sees_just_the_guesses_and_the_report_names_them(project, crew):
    crew.hire(checks=["true"], shared={"NEWS.md": "union"})
    add_on_two_branches(project, app=ROUTES, lib=FUNCTIONS, news=HEADINGS)
    assert (
        "guessed, and approved by a reviewer: NEWS.md:2-9, app.js:2-3"
        in project.harness("merge", "p", "q").stdout
    )
    prompt = crew.prompts("q", "reviewer")[-1]
    for version in ("", *ROUTES, "".join(ROUTES)):
        assert f"```text\n{SERVER.format(version)}```" in prompt.partition(QUESTION)[2]
    assert "4. Does the order" in prompt and "Does it do the whole task" not in prompt
    assert "Does it do the whole task" in crew.prompts("q", "reviewer")[0]
    assert "## Bugs" in prompt and "function b" not in prompt
    assert [task["guesses"] for task in project.json("status")["tasks"]] == [
        [],
        ["NEWS.md:2-9", "app.js:2-3"],
    ]


@pytest.mark.parametrize(
    ("answer", "said"), [("reject late", "asks for changes"), ("exit 3", "gave no verdict")]
)
def test_a_guess_that_the_reviewer_does_not_approve_is_a_conflict(project, crew, answer, said):
    add_on_two_branches(project, app=ROUTES)
    reviewer = f'if grep -q "{QUESTION}" "$PROMPT"; then {answer}; else approve; fi'
    crew.hire(reviewer=reviewer, backend=None, review_backend="scripted")
    task = project.json("merge", "p", "q", status=1)["tasks"][1]
    assert (task["state"], task["guesses"]) == ("conflict", []) and said in task["reason"]
    assert project.read("app.js") == SERVER.format(ROUTES[0])


def test_a_reviewer_that_refused_a_guess_is_shown_its_finding_with_the_resolution(project, crew):
    add_on_two_branches(project, app=ROUTES)
    reviewer = f'if grep -q "{QUESTION}" "$PROMPT"; then reject unreachable; else approve; fi'
    crew.hire("grep -v '^[<|=>]' app.js > both; mv both app.js", reviewer=reviewer)
    project.harness("merge", "p", "q", "--backend", "scripted")
    *earlier, resolution = crew.prompts("q", "reviewer")
    assert "unreachable" in resolution.partition("A merge that you refused")[2]
    assert not any("A merge that you refused" in prompt for prompt in earlier)


@pytest.mark.parametrize(("checks", "reviews"), [(["true"], 1), ([], 2)])
def test_a_certain_merge_goes_to_the_reviewer_only_where_no_check_confirms_it(project, crew, checks, reviews):
    add_on_two_branches(project, app=FUNCTIONS)
    crew.hire(checks=checks)
    assert project.json("merge", "p", "q")["tasks"][1]["rung"] == "finer"
    assert len(crew.prompts("q", "reviewer")) == reviews


def test_with_no_reviewer_a_guess_is_a_conflict_and_overlap_says_so_beforehand(project):
    project.commit({"harness.toml": SETTINGS})
    add_on_two_branches(project, app=ROUTES, lib=FUNCTIONS, news=HEADINGS)
    found = project.json("overlap", "p", "q")["overlaps"]
    assert {one["path"]: one["needs"] for one in found} == {
        "NEWS.md": "reviewer",
        "app.js": "reviewer",
        "lib.js": None,
    }
    assert "0 conflicts" in project.harness("overlap", "p", "q").stdout
    for flags in (["--dry-run"], []):
        task = project.json("merge", "p", "q", "--no-review", *flags, status=1)["tasks"][1]
        assert task["state"] == "conflict" and "in NEWS.md, app.js" in task["reason"]
    assert project.read("app.js") == SERVER.format(ROUTES[0])


def test_a_guess_beside_a_conflict_goes_to_the_writer_with_it(project, crew):
    crew.hire(backend=None, review_backend="scripted")
    add_on_two_branches(project, app=ROUTES, lib=("let a = 1;\n", "let a = 2;\n"))
    task = project.json("merge", "p", "q", status=1)["tasks"][1]
    assert task["state"] == "conflict" and "in app.js, lib.js" in task["reason"]


def test_a_writers_resolution_is_reported_though_a_rule_merged_another_file_later(project, crew):
    crew.hire("echo both > lib.js", shared={"NEWS.md": "union"})
    add_on_two_branches(project, lib=("let a = 1;\n", "let a = 2;\n"))
    events = []
    crew.merge("p", "q", on_event=events.append)
    resolution = Resolution()
    for event in events:
        if event.task == "q" and event.kind != "Landed":
            resolution.apply(event)
    resolution.apply(ResolutionChosen(method="rule", paths=["NEWS.md"]))
    assert (resolution.method, resolution.paths) == ("writer", ["lib.js"])


@pytest.mark.parametrize(
    ("additions", "checks", "state"),
    [(FUNCTIONS, ["true"], "ready"), (FUNCTIONS, [], "conflict"), (ROUTES, ["true"], "conflict")],
    ids=["certain", "unchecked", "guess"],
)
def test_a_task_starts_on_two_unlanded_ones_only_if_checks_can_confirm_their_merge(
    project, crew, additions, checks, state
):
    project.commit({"app.js": SERVER.format("")})
    writers = {
        name: f"printf %s {shlex.quote(SERVER.format(text))} > app.js"
        for name, text in zip("pq", additions, strict=True)
    }
    crew.hire({**writers, "r": "cp app.js seen.txt"}, checks=checks)
    tasks = crew.run("p", "q", {"id": "r", "after": ["p", "q"]}, no_merge=True)
    assert tasks.states == {"p": "ready", "q": "ready", "r": state}
    if state == "ready":
        assert crew.merge().states == dict.fromkeys("pqr", "merged")
        for name in ("app.js", "seen.txt"):
            assert all((project.path / name).read_text().count(text) == 1 for text in additions)


def run_after_a_guess(project, crew, **options):
    """Run c after p and q, whose merge is a guess. Return why c could not start."""
    project.commit({"app.js": SERVER.format("")})
    if options.get("pr"):
        project.git("push", "origin", "main")
    texts = {"p": ROUTES[0], "q": ROUTES[1]}
    write = 'if grep -q "<<<<" app.js; then printf %s {} > app.js; else printf %s {} > app.js; fi'
    resolved = shlex.quote(SERVER.format("".join(ROUTES)))
    writers = {name: write.format(resolved, shlex.quote(SERVER.format(text))) for name, text in texts.items()}
    crew.hire({**writers, "c": "cp app.js seen.js"}, checks=["true"])
    tasks = crew.run("p", "q", {"id": "c", "after": ["p", "q"]}, **options)
    assert tasks.states == {"p": "ready", "q": "ready", "c": "conflict"} and not crew.prompts("c")
    return tasks["c"].reason


def follow(project, line):
    """Run the command that ends a line of advice, and return its tasks by id."""
    return {task["id"]: task for task in project.json(*shlex.split(line.partition(": harness ")[2]))["tasks"]}


@pytest.mark.slow
def test_a_task_after_two_whose_merge_is_a_guess_goes_on_by_the_printed_commands(project, crew):
    _, land, go_on = run_after_a_guess(project, crew, no_merge=True).splitlines()
    assert follow(project, land)["q"]["guesses"] == ["app.js:2-3"]
    task = follow(project, go_on)["c"]
    assert task["state"] == "ready" and "Do c" in crew.prompts("c")[0]
    assert project.git("show", f"{task['commit']}:seen.js") == SERVER.format("".join(ROUTES)).strip()


@pytest.mark.slow
def test_with_pull_requests_it_goes_on_once_they_are_merged(project, crew, hub):  # noqa: F811
    _, land, go_on = run_after_a_guess(project, crew, pr=True).splitlines()
    assert "harness sync" in land and "harness merge" not in land
    for number in (1, 2):
        hub.merge(number)
        project.harness("sync")
    project.git("pull", "--ff-only", "origin", "main")
    task = follow(project, go_on)["c"]
    assert task["state"] == "ready" and len(hub.pulls) == 3
    assert hub.git("show", f"{hub.tip(3)}:seen.js") == SERVER.format("".join(ROUTES)).strip()
