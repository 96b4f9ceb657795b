"""Changing a file that the model has seen with its secrets redacted, so that they stay in it."""

import re
from collections import defaultdict
from collections.abc import Callable

from harness.core.errors import HarnessError
from harness.process.redaction import REDACTED

_LINE = re.compile(r"[^\r\n\ufeff]+")


def change_keeping_secrets(
    data: bytes, change: Callable[[bytes], tuple[bytes, str]], redact: Callable[[str], str]
) -> tuple[bytes, str]:
    """Apply a change to the file as the model saw it, and put back each line that was redacted.

    Raises if it is not certain which secret a redaction mark replaces.
    """
    text = data.decode(errors="surrogateescape")
    if (seen := redact(text)) == text:
        return change(data)
    originals: defaultdict[str, list[str]] = defaultdict(list)
    for original, shown in zip(_LINE.findall(text), _LINE.findall(seen), strict=True):
        if REDACTED in shown:
            originals[shown.strip()].append(original.strip())
    changed, done = change(seen.encode(errors="surrogateescape"))
    text = changed.decode(errors="surrogateescape")
    marked = [line.strip() for line in _LINE.findall(text) if REDACTED in line]
    for line in marked:
        if len(set(originals[line])) != 1 and len(originals[line]) != marked.count(line):
            raise HarnessError(
                f"Nothing was written: {REDACTED} stands for a secret, which this line would lose: {line}",
                f"Keep such a line as it is, or edit only the text beside {REDACTED}.",
            )

    def restored(found: re.Match[str]) -> str:
        if not (lines := originals.get(line := found[0].strip())):
            return found[0]
        return found[0].replace(line, lines.pop(0) if len(lines) > 1 else lines[0])

    return _LINE.sub(restored, text).encode(errors="surrogateescape"), done
