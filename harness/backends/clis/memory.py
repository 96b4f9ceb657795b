"""What is kept of a CLI's conversation between its starts. The CLI keeps the words itself."""

from pathlib import Path

from pydantic import ValidationError

from harness.core.model import Model
from harness.core.results import Usage


class Session(Model):
    id: str
    worktree: Path
    total: Usage = Usage()
    """The last figure of a CLI that counts over the whole conversation."""


class Memory:
    def __init__(self, file: Path, worktree: Path) -> None:
        self._file = file
        self._worktree = worktree
        self._session = self._read()

    @property
    def session(self) -> str | None:
        """The id of the conversation to continue."""
        return self._session.id if self._session else None

    def remember(self, session: str) -> None:
        if session != self.session:
            self._session = Session(id=session, worktree=self._worktree)
            self._write(self._session)

    def forget(self) -> None:
        """Start anew. The file stays until there is a conversation to take its place."""
        self._session = None

    def added(self, total: Usage) -> Usage:
        """What a conversation's running total has grown by."""
        if self._session is None:
            return total
        before, self._session.total = self._session.total, total
        self._write(self._session)
        growth = Usage(
            input_tokens=total.input_tokens - before.input_tokens,
            output_tokens=total.output_tokens - before.output_tokens,
            cost_usd=None if total.cost_usd is None else total.cost_usd - (before.cost_usd or 0),
        )
        # A CLI that was killed may have lost its count and started again from nothing.
        return total if min(growth.input_tokens, growth.output_tokens, growth.cost_usd or 0) < 0 else growth

    def _read(self) -> Session | None:
        try:
            session = Session.model_validate_json(self._file.read_bytes())
        except (FileNotFoundError, ValidationError):
            return None
        # Some CLIs go back to the folder in which a conversation began.
        return session if session.worktree == self._worktree else None

    def _write(self, session: Session) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._file.write_text(session.model_dump_json(), encoding="utf-8")
