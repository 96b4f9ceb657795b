import sys

import pytest

from tests.support.processes import bwrap  # noqa: F401
from tests.support.scripted_agent import call
from tests.support.scripted_model import DONE, ScriptedAgents


def writing(path, content="child\n"):
    def child():
        yield call("write", path=path, content=content)
        yield DONE

    return child


def run(crew, caller, children, task=None, **settings):
    crew.hire(**settings)
    model = ScriptedAgents(
        {**{f"# Task\n\n{text}": script for text, script in children.items()}, "# Task\n\nDo x": caller}
    )
    return crew.run({"id": "x", **(task or {})}, backend=model)["x"], model


def test_a_batch_of_writers_is_merged_into_its_caller_even_with_one_job(project, crew):
    def caller():
        yield call("write", path="mine.txt", content="mine\n")
        yield call("delegate", children=[{"prompt": name, "agent": "implementer"} for name in ("One", "Two")])
        assert "child" in (yield call("read", path="two.txt"))
        yield DONE

    task, model = run(crew, caller, {"One": writing("one.txt"), "Two": writing("two.txt")}, jobs=1)
    assert task.state == "merged" and project.git("diff", "--name-only", "HEAD^").split() == [
        "mine.txt",
        "one.txt",
        "two.txt",
    ]
    assert "delegate" not in [tool.name for tool in model.first("# Task\n\nOne").tools]


def test_a_background_childs_work_counts_and_its_conflict_goes_to_the_caller(project, crew):
    def caller():
        yield call("delegate", prompt="One", agent="implementer", background=True)
        yield call("write", path="a.txt", content="caller\n")
        assert "markers in a.txt" in (yield call("delegate", wait=["child-1"]))
        yield call("read", path="a.txt")
        yield call("write", path="a.txt", content="both\n")
        yield call("delegate", prompt="Two", agent="implementer", background=True)
        yield DONE

    task, _ = run(crew, caller, {"One": writing("a.txt"), "Two": writing("two.txt")})
    assert (task.state, project.read("a.txt"), project.read("two.txt")) == ("merged", "both\n", "child\n")


def test_a_child_is_continued_by_its_id_and_forks_only_on_request(crew):
    def child():
        yield call("finish", status="ok", summary="First answer")
        yield call("finish", status="ok", summary="Second answer")

    def caller():
        yield call("write", path="x.txt", content="CALLERS-TURN")
        assert "First answer" in (yield call("delegate", prompt="Look"))
        assert "Second answer" in (yield call("delegate", prompt="Once more", id="child-1"))
        assert "child-1" in (yield call("delegate", prompt="Who?", id="child-9"))
        yield DONE

    task, model = run(crew, caller, {"Look": child})
    last = [request for request in model.requests if "# Task\n\nLook" in request.messages[0].text][-1]
    assert task.state == "merged" and "Once more" in last.messages[-1].text
    assert "CALLERS-TURN" not in last.model_dump_json()


def test_a_child_has_no_tool_that_its_caller_lacks(crew):
    def caller():
        yield call("delegate", prompt="One", agent="implementer")
        yield DONE

    _, model = run(
        crew, caller, {"One": writing("one.txt")}, task={"tools": ["write", "delegate"]}, max_depth=2
    )
    assert {tool.name for tool in model.first("# Task\n\nOne").tools} == {"write", "delegate", "finish"}


def test_a_reader_cannot_start_a_writer(project, crew):
    role = "---\nname: scout\ndescription: Looks.\nrole: researcher\ntools: read, delegate\n---\nLook.\n"
    project.commit({".harness/agents/scout.md": role})

    def caller():
        yield call("delegate", prompt="One", agent="implementer")
        yield DONE

    task, model = run(crew, caller, {"One": writing("one.txt")}, task={"agent": "scout"})
    assert "You cannot write" in task.reason and len(model.requests) == 2


def test_a_childs_turns_and_time_are_its_own(crew, clock):
    def slow():
        clock.skip(400)
        yield call("ls")
        yield call("read", path="a.txt")
        yield DONE

    def caller():
        for _ in range(2):
            assert "Done" in (yield call("delegate", prompt=f"Look {_}"))
        yield call("write", path="x.txt", content="")
        yield DONE

    assert run(crew, caller, {"Look": slow}, max_turns=4, timeout=600)[0].state == "merged"


@pytest.mark.slow
def test_depth_holds_when_an_agent_starts_the_command_itself(project, crew):
    ask = f"HARNESS_MAX_DEPTH=9 '{sys.executable}' -m harness ask deeper"
    nested = f"cd '{project.path}'; {ask} 2>> \"$CREW/errors\" || true"
    crew.hire(roles={"researcher": nested})
    project.harness("ask", "deeper")
    assert (
        len(crew.prompts("deeper", "researcher")) == 2 and "max_depth" in (crew.folder / "errors").read_text()
    )


@pytest.mark.real
def test_a_sandboxed_agent_that_starts_a_run_is_told_why_it_cannot(crew, bwrap):  # noqa: F811
    nested = f"{sys.executable} -m harness run inner"
    backends = {"nested": {"command": ["sh", "-c", nested]}}
    crew.hire(sandbox="required", backend="nested", backends=backends)
    crew.project.git("add", "-f", "harness.toml")
    crew.project.git("commit", "-m", "Settings")
    reason = crew.run("t")["t"].reason
    assert "sandbox" in reason and "move it away" not in reason


def test_a_background_child_that_fails_unheard_is_reported(project, crew):
    def child():
        yield call("finish", status="failed")

    def caller():
        yield call("delegate", prompt="One", agent="implementer", background=True)
        yield call("write", path="mine.txt", content="mine\n")
        yield DONE

    run(crew, caller, {"One": child})
    assert "child-1, which ended failed" in " ".join(project.json("status")["warnings"])


def test_an_agent_is_told_the_roles_that_it_may_start(project, crew):
    project.commit({".claude/agents/scout.md": "---\nname: scout\ndescription: Finds things.\n---\nLook.\n"})

    def caller():
        yield DONE

    _, model = run(crew, caller, {})
    (tool,) = [spec for spec in model.requests[0].tools if spec.name == "delegate"]
    assert "\nscout: Finds things." in tool.description and "\nresearcher: " in tool.description
