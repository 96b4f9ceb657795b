"""Saving the traceback of an unexpected error, so that it can be reported."""

import platform
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from harness.process.secrets import redactor


def describe_crash(
    error: BaseException, folder: Path | None = None, redact: Callable[[str], str] = str
) -> str:
    """Save an error's traceback in a new file, and return a message that names the error and the file.

    The file goes in `folder`, or else among the temporary files, and only the user can read it. Where
    neither takes a file, the message holds the traceback itself.
    """
    redact_keys = redactor()
    summary = redact_keys(redact(f"{type(error).__name__}: {error}".removesuffix(": ")))
    details = redact_keys(redact("".join(traceback.format_exception(error))))
    system = f"Python {platform.python_version()} on {platform.system()} {platform.release()}"
    for place in dict.fromkeys((folder, None)):
        with suppress(OSError):
            handle, file = tempfile.mkstemp(prefix="harness-crash-", suffix=".txt", dir=place)
            with open(handle, "w", encoding="utf-8", errors="backslashreplace") as stream:
                stream.write(f"{system}\n{details}")
            return f"{summary}\nThis was not expected. Traceback saved in {file}"
    return f"{summary}\nThis was not expected.\n{details}"
