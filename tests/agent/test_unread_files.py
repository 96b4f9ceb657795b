"""`write` destroys no work that the agent has never seen."""

from tests.support.model_server import ModelServer, call


def test_a_write_over_unread_uncommitted_work_is_refused_once_and_shows_it(project, crew):
    crew.hire(backend="builtin", model="openai/scripted", review_backend="scripted")
    script = [
        call("bash", command="echo generated-$((6 * 7)) >> a.txt"),
        call("write", path="a.txt", content="blind\n"),
        call("write", path="a.txt", content="a\ngenerated-42\nmine\n"),
        call("write", path="b.txt", content="git has the old text\n"),
        call("finish", status="ok"),
    ]
    with ModelServer(script) as server:
        project.harness("run", "x", env={"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "none"})
    refusal = server.requests[2].results[-1]
    assert "Nothing was written" in refusal and "generated-42" in refusal
    assert project.read("a.txt") == "a\ngenerated-42\nmine\n"
    assert project.read("b.txt") == "git has the old text\n"
