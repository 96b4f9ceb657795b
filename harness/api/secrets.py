"""The known secrets of a command, until a run with its own settings and base takes over."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.core.errors import HarnessError
from harness.process.redaction import Secret, Secrets


def checkout_secrets(folder: Path) -> Secrets:
    """Return the secrets of a folder's checkout. Nothing is imported or read until they are used.

    They also redact errors, so a repository that cannot be read raises no further one.
    """

    def read() -> Iterator[Secret]:
        from harness.repo.repository import Repository
        from harness.worktrees.known_secrets import read_secrets

        with suppress(HarnessError, OSError):
            yield from read_secrets(Repository.find(folder))

    def in_head(value: str) -> bool:
        from harness.repo.leaks import in_base
        from harness.repo.repository import Repository

        with suppress(HarnessError, OSError):
            repo = Repository.find(folder)
            return in_base(repo.git, repo.head(), value)
        return False

    return Secrets(read, in_head)
