"""Remembers the secrets that were found in a commit. All calls block.

The next command may run in another shell, or after `.env` was edited, and must still refuse that commit. No
value is written down: a note says where in git's objects it is, and lasts as long as that object does.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness.core.errors import GitError
from harness.process.redaction import Secret
from harness.repo.git import Git
from harness.repo.objects import PIECE, find, read

_FOLDER = "harness/refused-secrets"
_EARLIER = " (from an earlier refusal)"


def remember(git: Git, holder: str | None, spelling: str, secret: Secret) -> None:
    """Note a secret, in the spelling that was found in the object `holder`."""
    value = os.fsencode(spelling)
    header = find(git, holder) if holder else None
    if header and header.size <= PIECE and (start := read(git, header.id).find(value)) >= 0:
        name = header.id
    else:  # It was in a file's name, a large file or another encoding.
        name, start = git("hash-object", "-w", "--stdin", stdin=value), 0
    note = {
        "origin": secret.origin.removesuffix(_EARLIER),
        "is_file": bool(secret.plain_values),
        "plain_values": [(spelling.index(one), len(one)) for one in secret.plain_values if one in spelling],
    }
    folder = Path(git("rev-parse", "--path-format=absolute", "--git-common-dir"), _FOLDER)
    folder.mkdir(parents=True, exist_ok=True)
    if not (file := folder / f"{name}-{start}-{len(value)}").exists():
        file.write_text(json.dumps(note))


def remembered(git: Git, common: Path) -> Iterator[Secret]:
    """Yield the noted secrets. None counts as a model key, so committing one to the target clears it."""
    for file in sorted((common / _FOLDER).glob("*")):
        with suppress(OSError, ValueError, GitError):
            name, start, size = file.name.split("-")
            if not find(git, name):
                file.unlink()
                continue
            note, data = json.loads(file.read_text()), read(git, name)[int(start) :][: int(size)]
            value = os.fsdecode(data)
            plain = tuple(value[at : at + length] for at, length in note["plain_values"])
            if note["is_file"] and not plain:
                plain = (data[-64:].hex(),)
            yield Secret(value, note["origin"] + _EARLIER, plain_values=plain)
