import json
import signal
import threading

import pytest

import harness
from tests.support.scripted_agent import call
from tests.support.scripted_model import DONE, ScriptedAgents


def test_every_public_name_can_be_imported():
    for name in harness.__all__:
        assert getattr(harness, name).__name__ == name


def test_the_report_is_the_json_document(project, crew):
    crew.hire()
    report = harness.run("Add x", repo=project.path)
    assert json.loads(report.model_dump_json()) == project.json("status")
    assert (report.onto, report.tasks[0].id, report.tasks[0].state) == ("main", "add-x", "merged")


def test_no_signal_handler_is_installed(project, crew):
    crew.hire()
    handlers, before = set(), signal.getsignal(signal.SIGINT)
    crew.run("x", on_event=lambda event: handlers.add(signal.getsignal(signal.SIGINT)))
    assert handlers == {before}


def test_ctrl_c_in_the_caller_saves_the_work(project, crew):
    crew.hire("touch draft; signal written; await never")
    main = threading.get_ident()
    interrupter = threading.Thread(
        target=lambda: (crew.wait("written"), signal.pthread_kill(main, signal.SIGINT))
    )
    interrupter.start()
    with pytest.raises(KeyboardInterrupt):
        crew.run("x")
    interrupter.join()
    assert project.json("status")["tasks"][0]["state"] == "stopped"
    assert project.git("for-each-ref", "refs/harness/saved")


async def test_the_plain_function_works_inside_a_running_loop(crew):
    crew.hire()
    assert crew.run("x").report.ok


def test_a_further_tool_reaches_the_writer_but_not_the_reviewer(project, crew):
    def stamp(arguments, worktree):
        (worktree / "stamp.txt").write_text(arguments["text"])
        return "Stamped."

    def writer():
        yield call("stamp", text="hello")
        yield DONE

    tool = harness.Tool("stamp", "Stamps.", {"type": "object"}, stamp)
    model = ScriptedAgents({"part as the implementer": writer})
    assert crew.run("x", model=model, tools=[tool]).report.ok and project.read("stamp.txt") == "hello"
    assert "stamp" not in [offered.name for offered in model.first("part as the reviewer").tools]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"chek": "true"}, "'check'"),
        ({"jobs": 0}, "jobs"),
        ({"strategy": "octopus"}, "strategy"),
        ({"backend": 7}, "neither a name"),
        ({"model": ScriptedAgents}, "is a class"),
        ({"tools": [print]}, "harness.Tool"),
        ({"backend": "scripts"}, "'scripted'"),
        ({"agent": "implementor"}, "'implementer'"),
        ({"reviewer": "reviwer"}, "'reviewer'"),
        ({"workflow": "implemnt"}, "'implement'"),
        ({"onto": "mian"}, "'main'"),
        ({"goal": "both"}, "not both"),
        ({"goal": " "}, "goal is empty"),
    ],
)
def test_a_wrong_call_raises_and_changes_nothing(project, crew, options, words):
    crew.hire()
    with pytest.raises(harness.HarnessError, match=words):
        crew.run("x", **options)
    assert project.git("branch") == "* main" and not crew.prompts("x")


def test_a_dict_is_one_task_and_a_path_is_one_worktree(project, crew):
    crew.hire()
    with pytest.raises(harness.HarnessError, match="plan=PATH"):
        harness.run(project.path / "plan.yaml", repo=project.path)
    with pytest.raises(harness.HarnessError, match="Did you mean 'prompt'"):
        harness.run([{"promt": "Add x"}], repo=project.path)
    report = harness.run({"id": "x", "prompt": "Add x"}, repo=project.path)
    assert [task.id for task in report.tasks] == ["x"]
    project.write({"a.txt": "uncommitted\n"})
    assert harness.review(project.path, repo=project.path).tasks[0].state == "ready"


def test_a_task_may_have_the_name_of_one_of_its_runs_own_files(project, crew):
    def writer():
        yield call("write", path="x.txt", content="x")
        yield DONE

    crew.hire()
    model = ScriptedAgents({"part as the implementer": writer})
    assert crew.run("live", model=model).states == {"live": "merged"}
