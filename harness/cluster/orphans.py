"""Ending a worker's agents and checks when the worker itself is killed, as Ray does once a driver is gone."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# In the background of a shell that exits, so it is no child of the worker: Ray kills those too.
_WAIT = 'exec 3<&0; (read -r farewell <&3 || exec "$@") &'
_END = "import sys; from harness.process.children import end_strays; end_strays(sys.argv[1])"


@contextmanager
def guarded(mark: str) -> Iterator[str]:
    """If this process dies inside the block, all processes with the mark are ended."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _WAIT, "sh", sys.executable, "-P", "-c", _END, mark],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:
        yield mark
        guard.communicate(b"\n")
