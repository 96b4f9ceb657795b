"""Replacing text in a file's bytes. Nothing is decoded, so every byte outside the edit stays."""

import re
from difflib import SequenceMatcher

from harness.core.errors import HarnessError

ENDING = re.compile(rb"\r?\n")


def replaced(data: bytes, old: bytes, new: bytes, everywhere: bool) -> tuple[bytes, int]:
    """The new bytes, and at how many places they changed. A line ending in `old` matches LF and CRLF."""
    if not old:
        raise HarnessError("`old` is empty.", "Give the text to replace, or make the file with write.")
    # The look-behind keeps a match from starting between a CR and its LF.
    pattern = re.compile(rb"(?:\r\n|(?<!\r)\n)".join(map(re.escape, ENDING.split(old))))
    if not (first := pattern.search(data)):
        raise HarnessError("`old` is not in the file.", _advice(old))
    if not everywhere and (second := pattern.search(data, first.start() + 1)):
        one, other = (data.count(b"\n", 0, match.start()) + 1 for match in (first, second))
        raise HarnessError(
            f"`old` is in the file more than once, first at lines {one} and {other}.",
            "Add the text around the place that you mean, or set `all`.",
        )
    result, count = pattern.subn(lambda match: _like_neighbours(new, match), data)
    if result == data:
        raise HarnessError("This edit changes nothing.")
    return result, count


def _like_neighbours(new: bytes, match: re.Match[bytes]) -> bytes:
    """A line that stays keeps its ending. Any other gets that of the line it replaces or follows."""
    *lines, rest = ENDING.split(new)
    if not lines:
        return new
    before = ENDING.findall(match[0])
    known: dict[int, bytes] = {}
    if len(set(before)) > 1:
        steps = SequenceMatcher(None, ENDING.split(match[0])[:-1], lines).get_opcodes()
        for _, start, end, new_start, new_end in steps:
            known |= zip(range(new_start, new_end), before[start:end], strict=False)
    ending = _ending_near(match.string, match.start())
    return b"".join(line + (ending := known.get(at, ending)) for at, line in enumerate(lines)) + rest


def _ending_near(data: bytes, position: int) -> bytes:
    at = data.find(b"\n", position)
    at = data.rfind(b"\n") if at < 0 else at
    return b"\r\n" if at > 0 and data[at - 1 : at] == b"\r" else b"\n"


def _advice(old: bytes) -> str:
    if "\N{REPLACEMENT CHARACTER}".encode() in old:
        return (
            "It holds \N{REPLACEMENT CHARACTER}, which stands for bytes that are not UTF-8. Edit around them."
        )
    return "Read the file and copy the text exactly, with its indentation and without line numbers."
