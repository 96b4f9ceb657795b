"""Whole runs on one real Ray cluster of two nodes. Agents and models are scripted."""

import json
import shutil
import threading
from pathlib import Path

import psutil
import pytest

from harness.process.marks import is_alive
from tests.support.crew import until
from tests.support.model_server import Call, ModelServer, Say, call
from tests.support.ray_nodes import ray_cluster

pytestmark = pytest.mark.real
DONE = call("finish", status="ok", summary="Done.")
HANGS_ONCE = "if [ -e half.txt ]; then mv half.txt x.txt; else echo $$ > half.txt; sleep 170; fi"
KEY = "sk-of-the-nodes-0123456789"


@pytest.fixture(scope="module")
def shared(needs_ray):
    with ray_cluster("one", "two") as cluster:
        yield cluster


@pytest.fixture
def cluster(shared, monkeypatch):
    for name, value in shared.variables.items():
        monkeypatch.setenv(name, value)
    for name, node in shared.nodes.items():
        node.configure("")
        if not node.alive:
            shared.start(name)
    return shared


@pytest.fixture
def start(project, cluster):
    """`harness run` on the cluster, in a process that does not outlive the test."""
    started = []

    def run(*args):
        started.append(project.start("run", *args, "--cluster", cluster.address, "--json"))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def model(crew, cluster):
    """Hires the built-in agent, with a model and a key that only the nodes know of."""

    def hire(script, **settings):
        server.script = script
        crew.hire(backend="builtin", model="lab/scripted", review_backend="scripted", **settings)
        for node in cluster.nodes.values():
            node.configure(f'[providers.lab]\nbase_url = "{server.url}/v1"\napi_key = "{KEY}"\n')
        return server

    with ModelServer() as server:
        yield hire


def tasks_of(process):
    stdout, stderr = process.communicate()
    assert stdout, stderr
    return {task["id"]: task for task in json.loads(stdout)["tasks"]}


def saved(home, name):
    """The file in one of the parent's own worktrees, once a save has brought it."""
    return until(lambda: next(home.glob(f"**/harness-*/{name}"), None))


def test_a_node_of_another_version_without_git_or_without_a_key_is_refused(project, crew, cluster):
    def refusal(*args):
        return project.harness("run", "x", "--cluster", cluster.address, *args, status=2).stderr

    crew.hire()
    home = cluster.nodes["two"].home
    (other := home / "site" / "worktree_harness-0.0.1.dist-info").mkdir()
    (other / "METADATA").write_text("Name: worktree-harness\nVersion: 0.0.1\n")
    try:
        assert "Node two has worktree-harness 0.0.1" in refusal()
    finally:
        shutil.rmtree(other)
    away = (home / "bin" / "git").rename(home / "git")
    try:
        assert "Node two has no git" in refusal()
    finally:
        away.rename(home / "bin" / "git")
    cluster.nodes["one"].configure('[providers.openai]\nbase_url = "http://127.0.0.1:0"\n')
    assert "Node two cannot work: There is no key" in refusal("--backend", "builtin", "--model", "openai/x")
    assert not crew.prompts("x") and project.git("branch", "--list", "harness/*") == ""


def test_a_lease_holds_across_nodes_and_keys_stay_where_they_are(project, crew, cluster, model, monkeypatch):
    both, refused = threading.Barrier(2, timeout=60), []

    def script(seen):
        name = "x" if "Do x" in seen.prompt else "y"
        if not seen.results:
            both.wait()
            return call("write", path="db/1.sql", content=name)
        if "was not made" in seen.results[-1]:
            refused.append(seen.results[-1])
            return call("write", path="db/2.sql", content=name)
        if "seen" not in seen.results[-1]:
            return call("bash", command=f'echo "$NODE $MINE" > {name}.txt; echo seen')
        return call("finish", status="ok", summary=f"My key is {KEY}.")

    monkeypatch.setenv("GROQ_API_KEY", "sk-of-the-parent-0123456789")
    server = model(script, shared={"db/": "lock"}, env={"MINE": "sk-of-the-parent-0123456789"})
    tasks = crew.run({"id": "x", "prompt": "Do x, sk-of-the-parent-0123456789"}, "y", cluster=cluster.address)
    assert tasks.states == {"x": "merged", "y": "merged"}
    assert {project.read("db/1.sql"), project.read("db/2.sql")} == {"x", "y"} and len(refused) == 1
    assert {project.read("x.txt"), project.read("y.txt")} == {"one \n", "two \n"}
    assert {seen.headers["authorization"] for seen in server.requests} == {f"Bearer {KEY}"}
    assert not any("sk-of-the-parent" in seen.text for seen in server.requests)
    files = [file for file in (project.path / ".git" / "harness").rglob("*") if file.is_file()]
    assert tasks["x"].result.summary == "My key is [redacted]."
    assert not any(KEY.encode() in file.read_bytes() for file in files)


def test_send_stop_and_resume_reach_an_agent_and_its_conversation_goes_on(project, crew, model, start):
    def shell(text):
        return call("bash", command=crew.shell(text))

    server = model(
        [shell("signal first; await sent"), shell("echo half > x.txt; signal second; await never"), DONE]
    )
    process = start("x")
    crew.wait("first")
    project.harness("send", "x", "mind the gap")
    crew.signal("sent")
    crew.wait("second")
    project.harness("stop")
    task = tasks_of(process)["x"]
    assert task["state"] == "stopped" and Path(task["worktree"], "x.txt").read_text() == "half\n"
    assert project.json("resume")["tasks"][0]["state"] == "merged" and project.read("x.txt") == "half\n"
    assert "mind the gap" in server.requests[-1].text and "Interrupted" in server.requests[-1].results[-1]


def test_a_budget_ends_an_agent_on_its_node(crew, cluster, model):
    model(
        [Say(calls=[Call("bash", {"command": crew.shell("await never")})], input_tokens=500)], max_tokens=100
    )
    task = crew.run("x", cluster=cluster.address)["x"]
    assert task.state == "failed" and "max_tokens" in task.reason and task.usage.input_tokens == 500


@pytest.mark.parametrize("whole_machine", [False, True])
def test_agents_end_when_the_parent_dies_and_resume_goes_on(project, crew, start, home, whole_machine):
    crew.hire(HANGS_ONCE)
    process = start("x")
    agent = psutil.Process(int(until(saved(home, "half.txt").read_text)))
    for one in [process, *(psutil.Process(process.pid).children() if whole_machine else [])]:
        one.kill()
    until(lambda: not is_alive(agent))
    if not whole_machine:
        assert project.json("resume")["tasks"][0]["state"] == "merged"
        assert project.read("x.txt") == f"{agent.pid}\n"


def test_a_killed_worker_leaves_no_agent_behind(project, crew, cluster, start, home):
    crew.hire(HANGS_ONCE)
    process = start("x")
    agent = psutil.Process(int(until(saved(home, "half.txt").read_text)))
    ours = [one for node in cluster.nodes.values() for one in node.processes()]
    next(one for one in agent.parents() if one in ours and "ray::" in "".join(one.cmdline())).kill()
    assert tasks_of(process)["x"]["state"] == "merged" and project.read("x.txt") == f"{agent.pid}\n"
    until(lambda: not is_alive(agent))


def test_every_task_lands_once_though_a_node_is_killed_in_mid_task(project, crew, cluster, start, home):
    crew.hire(
        'echo "$NODE" >> "$HARNESS_TASK.txt"; pwd > "$HARNESS_TASK.where"\n'
        'if [ "$NODE" = two ]; then touch "$HARNESS_TASK.half"; signal "two-$HARNESS_TASK"; sleep 170; fi\n'
        "await killed",
        checks=['test "$NODE" = one'],
    )
    process = start("--plan", crew.plan("x", "y", {"id": "z", "after": ["x", "y"]}))
    victim = until(lambda: next(crew.folder.glob("gate-two-*"), None)).name[-1]
    saved(home, f"{victim}.half")
    cluster.nodes["two"].kill()
    crew.signal("killed")
    tasks = tasks_of(process)
    assert [(task["state"], task["attempts"]) for task in tasks.values()] == [("merged", 1)] * 3
    for name in "xyz":
        assert project.read(f"{name}.txt") == ("two\none\n" if name == victim else "one\n")
        assert project.read(f"{name}.where").startswith(str(cluster.nodes["one"].home))
        assert len(project.git("log", "--no-merges", "--format=%H", "--", f"{name}.txt").split()) == 1
