"""Joining a Ray cluster, or starting one that stays on this machine."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import ray


@contextmanager
def joined(address: str) -> Iterator[None]:
    with ExitStack() as stack:
        if address == "local":
            # Not in TMPDIR: the path of a socket may have only about 100 bytes.
            folder = tempfile.TemporaryDirectory(prefix="harness-", dir="/tmp", ignore_cleanup_errors=True)
            _start(stack.enter_context(folder))
        else:
            ray.init(address, log_to_driver=False)
        stack.callback(ray.shutdown)
        yield


def _start(folder: str) -> None:
    # With the dashboard and usage statistics both off, Ray still starts the dashboard's process, which asks
    # the metadata addresses of three clouds where it runs. No option stops that. If Ray renames the method,
    # this raises and nothing starts.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(
            "local",
            num_cpus=1,  # Only the weight of the one node. Ray starts a process for each.
            resources={"TPU": 0},  # Finding their kind asks a metadata address too.
            include_dashboard=False,
            log_to_driver=False,
            _temp_dir=folder,
        )
