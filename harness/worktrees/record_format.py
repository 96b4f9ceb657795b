"""Upgrading a worktree's record of an earlier format. This needs no journal, so it happens on reading."""

from contextlib import suppress
from pathlib import Path
from typing import Any

FORMAT = 2


def upgrade(record: dict[str, Any], file: Path) -> dict[str, Any]:
    """Return a record in today's format, and rename the files beside it. Doing it twice does no harm."""
    if "format" in record:
        return record
    with suppress(FileNotFoundError):
        file.with_suffix(".products").replace(file.with_suffix(".setup-files"))
    return {"checkout_config" if key == "shape" else key: value for key, value in dict(record).items()}
