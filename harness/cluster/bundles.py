"""Commits as incremental git bundles. All calls block."""

import secrets
import tempfile
from collections.abc import Iterable

from harness.repo.git import Git

_SMALL = 2**20


def bundle(git: Git, commit: str, known: Iterable[str]) -> bytes:
    """What a repository that has the `known` commits lacks of this one. Empty when it lacks nothing."""
    revisions = ("--ignore-missing", "--stdin")
    without = "".join(f"^{one}\n" for one in known).encode()
    if not git("rev-list", "-1", commit, *revisions, stdin=without):
        return b""
    ref = f"refs/harness/sending/{secrets.token_hex(8)}"  # A bundle can only hold what has a name.
    git("update-ref", ref, commit)
    try:
        return git.run("bundle", "create", "-q", "-", ref, *revisions, stdin=without).stdout
    finally:
        git("update-ref", "-d", ref)


def unbundle(git: Git, data: bytes) -> None:
    """Store a bundle's objects. No ref changes."""
    if len(data) > _SMALL:
        with tempfile.NamedTemporaryFile(prefix="harness-bundle-") as file:
            file.write(data)
            file.flush()
            git("bundle", "unbundle", file.name)
    elif data:
        # As loose objects, since a pack for every save would slow git down. An empty line ends the header.
        git("unpack-objects", "-q", stdin=data.partition(b"\n\n")[2])
