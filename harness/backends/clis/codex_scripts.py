"""The scripts from which most of Codex's models call their tools.

Codex's events report only the tools that started. The scripts and their errors are in its session log.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.backends.clis.invocation import Transcript, text_of
from harness.backends.clis.settings import Json

_USES_FILES = re.compile(r"\b(exec_command|apply_patch)\b")
_RAN = ("Script completed", "Script running")


class Scripts:
    """Tails the log of one session, from its current end."""

    def __init__(self, state: Path, session: str | None, transcript: Transcript) -> None:
        self.used = False
        """The model works by scripts, so each of those is a turn, and not each command."""
        self._state, self._transcript = state, transcript
        self._session = session
        self._file = self._find(session)
        self._offset = self._file.stat().st_size if self._file else 0
        self._sources: dict[str, str] = {}

    def catch_up(self, session: str | None) -> None:
        """Count the new scripts as turns, and note those that may have reached no tool."""
        for item in self._new_items(session):
            match item:
                case {"type": "custom_tool_call", "name": "exec", "call_id": str(call), "input": str(source)}:
                    self.used, self._sources[call] = True, source
                    self._transcript.turn()
                case {"type": "custom_tool_call_output", "call_id": str(call)} if call in self._sources:
                    self._ended(call, text_of(item.get("output")))

    def _ended(self, call: str, output: str) -> None:
        source = self._sources.pop(call)
        if not output.startswith(_RAN):
            self._transcript.called(call, "script", {"source": source})
            self._transcript.returned(call, output, failed=True)
        elif _USES_FILES.search(source):
            # It may have caught a tool's failure to start. This counts only if no tool has worked.
            self._transcript.tally.note("script", self._transcript.redacted(output), failed=True)

    def _new_items(self, session: str | None) -> Iterator[Json]:
        if session != self._session or not self._file:
            self._session, self._file, self._offset = session, self._find(session), 0
        if not self._file:
            return
        with suppress(OSError), self._file.open("rb") as record:
            record.seek(self._offset)
            while (line := record.readline()).endswith(b"\n"):
                self._offset += len(line)
                if b'"custom_tool_call' in line:
                    with suppress(ValueError, LookupError, TypeError):
                        yield json.loads(line)["payload"]

    def _find(self, session: str | None) -> Path | None:
        if not (session and re.fullmatch(r"[\w-]+", session)):
            return None
        return next(self._state.glob(f"sessions/*/*/*/rollout-*-{session}.jsonl"), None)
