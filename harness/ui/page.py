"""Lines for a person. All text is shown as text: nothing in it is markup, an escape or a line of its own."""

import os
import shlex
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from harness.core.wording import one_line, plain, uncoloured

Part = str | tuple[str, str]
"""Text, or text and its style."""


def open_console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, color_system=None if os.environ.get("NO_COLOR") else "auto")


def styled(*parts: Part) -> Text:
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((one_line(text), style) for text, style in pairs))


def quoted_lines(text: str) -> list[str]:
    """Return someone else's text as lines that are safe to print."""
    if not text.strip():
        return []
    return plain(uncoloured(text)).strip("\n").expandtabs(4).split("\n")


class Page:
    """Prints what it was given when its `with` block ends. Only a terminal gets its long lines wrapped."""

    def __init__(self, console: Console | None = None) -> None:
        self._console = console or open_console()
        self._width = self._console.width if self._console.file.isatty() else None
        self._lines: list[Text] = []

    def __enter__(self) -> "Page":
        return self

    def __exit__(self, *error: object) -> None:
        if self._lines:
            self._console.print(Text("\n").join(self._lines), soft_wrap=True)

    def line(self, *parts: Part, indent: int = 0) -> None:
        self._wrap(styled(*parts), " " * indent, " " * (indent + 2))

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append(Text())

    def quote(self, text: str, *, indent: int = 0) -> None:
        """Add someone else's lines, behind a bar."""
        bar = " " * indent + "| "
        for line in quoted_lines(text):
            self._wrap(Text(line), bar, bar)

    def command(self, purpose: str, words: str | Sequence[str], *, indent: int = 0) -> None:
        """Add a command after its purpose. It is never wrapped, so that it can be copied."""
        lead = styled(" " * indent, f"{purpose}: ")
        typed = styled((words if isinstance(words, str) else shlex.join(words), "bold cyan"))
        if self._width and lead.cell_len + typed.cell_len > self._width:
            self.line(f"{purpose}:", indent=indent)
            lead = Text(" " * (indent + 2))
        self._lines.append(lead + typed)

    def _wrap(self, text: Text, first: str, later: str) -> None:
        fits = not self._width or len(first) + text.cell_len <= self._width
        rows = [text] if fits else text.wrap(self._console, max((self._width or 0) - len(later), 8))
        for number, row in enumerate(rows):
            row.rstrip()
            self._lines.append(Text.assemble((later if number else first, "dim"), row))
