"""A real Ray cluster on loopback. Each node has its own HOME, PATH and import path, and its name in $NODE."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

# It starts a node for each line of its input, with those variables. The first is the head.
STARTER = """
import json, os, sys
from unittest.mock import patch
from ray.cluster_utils import Cluster

cluster = Cluster(enable_token_auth=True)
head = {"include_dashboard": False, "no_monitor": True, "_system_config": {
    "health_check_initial_delay_ms": 0, "health_check_period_ms": 1000, "health_check_failure_threshold": 3}}
# Even when it is off, the dashboard's process calls on cloud metadata addresses and on Ray's makers.
with patch("ray._private.node.Node.start_api_server"):
    for line in sys.stdin:
        os.environ.update(json.loads(line))
        node = cluster.add_node(
            node_name=os.environ["NODE"], node_ip_address="127.0.0.1", resources={"TPU": 0}, **head
        )
        head = {}
        pids = [info.process.pid for infos in node.all_processes.values() for info in infos]
        print("started", json.dumps([cluster.address, pids]), flush=True)
"""
CLIENTS = ("claude", "codex", "pi", "opencode", "gemini", "gh")


@dataclass
class RayNode:
    home: Path
    roots: list[psutil.Process]
    alive: bool = True

    def processes(self):
        return [process for root in self.roots for process in (root, *root.children(recursive=True))]

    def kill(self):
        """As a power cut would: nothing on it gets to react to the death of the rest."""
        processes, self.alive = self.processes() if self.alive else [], False
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    action(process)

    def configure(self, text):
        """Write the settings file of this node's user."""
        for folder in (".config", "Library/Application Support"):
            (self.home / folder / "worktree-harness").mkdir(parents=True, exist_ok=True)
            (self.home / folder / "worktree-harness" / "harness.toml").write_text(text)


@dataclass
class RayCluster:
    folder: Path
    starter: subprocess.Popen
    variables: dict
    """What a process needs to be let in."""
    address: str = ""
    nodes: dict = field(default_factory=dict)

    def start(self, name):
        home = self.folder / name
        _furnish(home)
        env = {"HOME": str(home), "PATH": str(home / "bin"), "PYTHONPATH": str(home / "site"), "NODE": name}
        print(json.dumps(env), file=self.starter.stdin, flush=True)
        answer = next((line for line in self.starter.stdout if line.startswith("started ")), None)
        assert answer, (self.folder / "log").read_text()
        self.address, pids = json.loads(answer.removeprefix("started "))
        self.nodes[name] = RayNode(home, [psutil.Process(pid) for pid in pids])


def _furnish(home):
    (home / "site").mkdir(parents=True, exist_ok=True)
    (home / "bin").mkdir(exist_ok=True)
    usual = (program for folder in os.defpath.split(":") for program in Path(folder).iterdir())
    for program in (Path(shutil.which("git")), *usual):
        if program.name not in CLIENTS:
            with suppress(FileExistsError):
                (home / "bin" / program.name).symlink_to(program)


@contextmanager
def ray_cluster(*names):
    variables = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    env = variables | {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Loopback, on Linux too.
        "RAY_USAGE_STATS_ENABLED": "0",
        "GIT_CONFIG_NOSYSTEM": "1",
        "OLLAMA_HOST": "127.0.0.1:0",
    }
    # Not in TMPDIR: the path of a socket may have only about 100 bytes.
    with (
        tempfile.TemporaryDirectory(prefix="nodes-", dir="/tmp", ignore_cleanup_errors=True) as folder,
        Path(folder, "log").open("w") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-c", STARTER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=env | {"HOME": folder, "RAY_TMPDIR": folder},
            cwd=folder,
            start_new_session=True,
        ) as starter,
    ):
        cluster = RayCluster(Path(folder).resolve(), starter, variables)
        try:
            for name in names:
                cluster.start(name)
            yield cluster
        finally:
            RayNode(Path(folder), [psutil.Process(starter.pid)]).kill()
