"""The real command on a pseudo-terminal."""

import fcntl
import os
import re
import struct
import subprocess
import sys
import termios
import threading
from contextlib import suppress

from tests.support.crew import until
from tests.support.forking import HARNESS, forked

ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# A new session has no controlling terminal until it takes one, and Ctrl-C needs it.
LOGIN = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, project, *args, columns=100, rows=30, program=HARNESS, **env):
        self._keys, screen = os.openpty()
        fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        args, env = [*map(str, args)], {**os.environ, "TERM": "xterm-256color", **env}
        self.process = forked(args, project.path, env, screen) if program == HARNESS else None
        if not self.process:
            command = [sys.executable, "-c", LOGIN, *program, *args]
            self.process = subprocess.Popen(command, cwd=project.path, stdin=screen, env=env)
        os.close(screen)
        self._output = b""
        self._read_to = 0
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.terminate()
        self.process.wait()
        os.close(self._keys)

    def _read(self):
        with suppress(OSError):
            while chunk := os.read(self._keys, 65536):
                self._output += chunk

    @property
    def raw(self):
        return self._output.decode(errors="replace")

    @property
    def text(self):
        return ESCAPE.sub("", self.raw).replace("\r\n", "\n").replace("\r", "\n")

    def expect(self, pattern):
        """Wait for text after what was last expected."""
        found = until(lambda: re.compile(pattern).search(self.text, self._read_to))
        self._read_to = found.end()
        return found

    def type(self, keys):
        os.write(self._keys, keys.encode())

    def finish(self, status=0):
        self.process.wait()
        self._reader.join()
        assert "Traceback" not in self.text and self.process.returncode == status, self.text
        return self.text
