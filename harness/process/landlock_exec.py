"""Enter a Landlock rule set and become a command: `python -IS landlock_exec.py DESCRIPTOR PROGRAM ARG...`

It runs before every command, so it imports as little as it can, and nothing of the package.
"""

import ctypes
import errno
import os
import sys

_SET_NO_NEW_PRIVS = 38
_RESTRICT_SELF = 446
"""The system call's number."""
_CAPABILITY_VERSION = 0x20080522
_IGNORED_BY_PYTHON = (13, 25)
"""SIGPIPE and SIGXFSZ."""


def main(rules: int, command: list[str]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    # Python may have added LC_CTYPE to os.environ.
    with open("/proc/self/environ", "rb") as file:
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    env = {name: value for name, _, value in entries if name}
    header, no_capabilities = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    if (
        libc.prctl(_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        or libc.capset(header, no_capabilities)
        or libc.syscall(*map(ctypes.c_long, (_RESTRICT_SELF, rules, 0)))
    ):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    os.close(rules)
    for number in _IGNORED_BY_PYTHON:
        libc.signal(number, None)
    try:
        os.execve(command[0], command, env)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        os.execve("/bin/sh", ["sh", *command], env)  # A script without a `#!` line.


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), sys.argv[2:])
    except OSError as error:
        sys.stderr.write(f"Could not start {sys.argv[2]} under Landlock: {error}\n")
        sys.exit(126)
