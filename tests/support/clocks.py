"""Time that passes when a test says so, for runs in the test's own process.

A test gives a timeout far more time than the slowest machine needs, and then skips past it.
"""

import time

from harness.core import clock


class Clock:
    def __init__(self, monkeypatch):
        self._skips, self._sleeps = [], []
        skips, sleeps, monotonic = self._skips, self._sleeps, time.monotonic

        class Skipping(clock.AwakeClock):
            def __init__(self):
                super().__init__()
                self._skipped_before = _passed(skips)

            def seconds(self):
                return super().seconds() + _passed(skips) - self._skipped_before

        monkeypatch.setattr(clock, "AwakeClock", Skipping)
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + _passed(sleeps))

    def skip(self, seconds, at=None):
        """Let time pass for the harness's timeouts: now, or once the file `at` exists."""
        self._skips.append((seconds, at))

    def sleep(self, seconds, at):
        """Let the system's clock leap once the file `at` exists, as when a suspended process wakes."""
        self._sleeps.append((seconds, at))


def _passed(leaps):
    return sum(seconds for seconds, file in leaps if file is None or file.exists())
