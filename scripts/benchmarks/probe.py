"""`probe.py FILE ARGS...` is `harness ARGS...`, and writes what that one process used to FILE.

Seen from outside, a process's figures include its children's, and on Linux the memory of what started it.
"""

import json
import re
import resource
import runpy
import sys
import time
from pathlib import Path


def peak_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


if __name__ == "__main__":
    file = Path(sys.argv.pop(1))
    try:
        runpy.run_module("harness", run_name="__main__")
    finally:
        file.write_text(json.dumps({"megabytes": peak_bytes() / 1e6, "cpu": time.process_time()}))
