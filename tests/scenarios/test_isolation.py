"""What agents and checks of a whole run must not share, or leave behind."""

import signal

from tests.support.pools import script
from tests.support.processes import PYTHON, sleepers  # noqa: F401

# Serves its worktree and, once the other task's check serves too, reads its own file back.
SERVE = """
import http.server, os, pathlib, sys, threading, time, urllib.request
port, gates = int(os.environ["HARNESS_PORT"]), pathlib.Path(sys.argv[1])
server = http.server.HTTPServer(("127.0.0.1", port), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
(own,) = pathlib.Path().glob("[xy].txt")
(gates / f"serving-{own.stem}").touch()
while len(list(gates.glob("serving-*"))) < 2:
    time.sleep(0.02)
assert urllib.request.urlopen(f"http://127.0.0.1:{port}/{own}").read() == own.read_bytes()
"""


def test_two_checks_serve_at_once_each_on_its_own_port(project, crew):
    project.commit({"serve.py": SERVE})
    crew.hire(checks=[f"{PYTHON} serve.py '{crew.folder}'"], check_timeout=60, max_rework=0)
    assert crew.run("x", "y", no_merge=True, no_review=True).states == {"x": "ready", "y": "ready"}


def test_checks_that_share_one_thing_can_run_one_at_a_time(crew):
    check = 'mkdir "$CREW/in-use" && await checking-x && await checking-y && rmdir "$CREW/in-use"'
    crew.hire(checks=[crew.shell(check)], check_jobs=1, max_rework=0)

    def on_event(event):
        if getattr(event, "step", None) == "checking":
            crew.signal(f"checking-{event.task}")

    tasks = crew.run("x", "y", no_merge=True, no_review=True, on_event=on_event)
    assert tasks.states == {"x": "ready", "y": "ready"}


def test_a_writers_install_does_not_reach_the_users_virtualenv(crew, tmp_path, monkeypatch):
    programs = tmp_path / "venv/bin"
    programs.mkdir(parents=True)
    script(programs / "install-it", f"touch '{programs}/installed'")
    monkeypatch.setenv("VIRTUAL_ENV", str(programs.parent))
    monkeypatch.setenv("PATH", str(programs), prepend=":")
    crew.hire('install-it || :; [ -z "$VIRTUAL_ENV" ] || touch "$VIRTUAL_ENV/bin/installed"; touch x')
    assert crew.run("x", no_review=True).report.ok and not (programs / "installed").exists()


def test_an_agent_that_times_out_leaves_no_process(crew, clock, sleepers):  # noqa: F811
    crew.hire(f"{sleepers.command()}; signal started; await never", timeout=600)
    clock.skip(600, at=crew.gate("started"))
    task = crew.run("x")["x"]
    assert "timed out" in task.reason and (crew.folder / "gate-started").exists() and not sleepers.alive()


def test_ctrl_c_leaves_no_process(project, crew, sleepers):  # noqa: F811
    crew.hire(f"{sleepers.command()}; signal started; await never")
    process = project.start("run", "x")
    crew.wait("started")
    assert sleepers.alive()
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 130 and not sleepers.alive()
