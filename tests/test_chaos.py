import os
import subprocess
import sys
from pathlib import Path

import pytest

CHAOS = Path(__file__).parents[1] / "scripts" / "chaos"


@pytest.mark.parametrize("promise", range(1, 8))
@pytest.mark.slow
def test_chaos_notices_a_promise_that_is_broken_on_purpose(tmp_path, promise):
    command = [sys.executable, CHAOS, "--rounds", "1", "--jobs", "1", "--break", str(promise)]
    done = subprocess.run(command, env=os.environ | {"TMPDIR": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 1 and f"promise {promise}:" in done.stdout, done.stdout + done.stderr
