"""A process that has imported the harness, and forks a command for each request of tests/support/forking.py.

It has no thread, lock or open database, so that a fork is as good as a new process.
"""

import atexit
import gc
import json
import os
import pkgutil
import signal
import socket
import sys
import tempfile
from importlib import import_module

LEFT_OUT = ("harness.__main__", "harness.cluster", "harness.mcp_server", "harness.ui.dashboard")
"""Modules that would run the command, or that few commands need and that would slow every fork."""


def preload():
    import git  # noqa: F401
    from pydantic import BaseModel

    import harness

    for module in pkgutil.walk_packages(harness.__path__, "harness."):
        if not module.name.startswith(LEFT_OUT):
            import_module(module.name)
    models = BaseModel.__subclasses__()
    for model in models:
        models += model.__subclasses__()
        if model.__module__.startswith("harness."):
            model.model_rebuild(raise_errors=False)
    gc.freeze()


def serve(requests):
    """Return in each fork that is to be a command, with its request and its three streams."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if not os.fork():
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return fork_and_report(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


def fork_and_report(channel, *streams):
    """Return in the command. Its parent tells the test its id, and then its exit status."""
    with open(channel, closefd=False) as reader:
        request = json.loads(reader.readline())
    if not (pid := os.fork()):
        os.close(channel)
        return request, streams
    try:
        for stream in streams:
            os.close(stream)
        os.write(channel, b"%d\n" % pid)
        os.write(channel, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    finally:
        os._exit(0)


def become(request, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    if os.isatty(0):
        os.login_tty(0)
    sys.stdin = sys.__stdin__ = os.fdopen(0, closefd=False)
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", closefd=False)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    sys.argv = request["args"]
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    tempfile.tempdir = None


def main():
    status = 1

    @atexit.register  # First, so that it runs last. It spares the command the unloading of every module.
    def leave():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    preload()
    become(*serve(socket.socket(fileno=int(sys.argv[1]))))
    try:
        import_module("harness.cli.main").main()
        status = 0
    except SystemExit as end:
        status = end.code or 0
        raise


if __name__ == "__main__":
    main()
