"""The records of our worktrees, and the locks that show which are in use.

Records lie in the repository's git folder, out of a sandboxed agent's reach. A worktree is in use while a
process holds its kernel lock, so one that a dead run left is simply one whose lock is free.
"""

import hashlib
import json
import os
import re
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from harness.locks.write_lock import try_lock
from harness.repo.repository import Repository
from harness.worktrees.record_format import FORMAT, upgrade

WORKTREE_NAME = re.compile("harness-[0-9a-f]{8}")
"""What `Records.new` calls a worktree's folder."""


@dataclass
class Record:
    """What is stored about one worktree. Change a field only with a step in `record_format.py`."""

    path: str
    common: str
    """The git folder of the repository that made it."""
    run: str = ""
    branch: str | None = None
    base: str = ""
    """The commit at which it was opened."""
    holds_work: bool = False
    """Its files may be someone's only copy. Set before a writer gets it, and cleared once all is saved."""
    slot: int = 0
    ready: str = ""
    """The fingerprint of its finished setup. Empty if it is not set up."""
    teardown: list[str] = field(default_factory=list)
    """The teardown commands that have yet to run."""
    checkout_config: str = ""
    """A digest of the git settings that decide which files it has, and their bytes."""
    index: list[int] = field(default_factory=list)
    """The stamp of the index as the harness left it."""
    handed_out: int = 0
    """When its last user got it, by the file system's clock, in nanoseconds."""
    submodules: dict[str, str | None] = field(default_factory=dict)
    size: int = 0
    """Its bytes on disk while it is idle. Zero until it has been emptied and measured."""
    format: int = FORMAT

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


def home() -> Path:
    """Return the folder for the worktrees of all repositories."""
    # Also on macOS, whose own data folder holds the settings too, and has a space that breaks build tools.
    from platformdirs.unix import Unix

    if chosen := os.environ.get("HARNESS_HOME"):
        return Path(chosen).expanduser().resolve()
    return Unix("worktree-harness").user_data_path.resolve()


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def size_of(folder: Path) -> int:
    blocks = 0
    for parent, _, files in os.walk(folder):
        for name in files:
            with suppress(OSError):
                blocks += os.lstat(os.path.join(parent, name)).st_blocks
    return blocks * 512


def write_json(file: Path, data: object, durable: bool = False) -> None:
    """Replace a file, so that a crash or a full disk leaves the old text whole."""
    draft = file.with_suffix(".new")
    with draft.open("w") as stream:
        stream.write(json.dumps(data))
        if durable:
            stream.flush()
            os.fsync(stream.fileno())
    draft.replace(file)
    if durable:
        folder = os.open(file.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


class Records:
    """The files that hold a repository's records, and their locks."""

    def __init__(self, repo: Repository) -> None:
        self.repo = repo
        self.folder = repo.state / "worktrees"
        label = re.sub(
            r"[^\w.-]+", "-", repo.common.parent.name if repo.common.name[0] == "." else repo.common.stem
        )
        self.trees = home() / f"{label[:40].strip('.-') or 'repo'}-{digest(str(repo.common))[:8]}"
        """Where this repository's new worktrees go."""

    def file(self, name: str, kind: str = "json") -> Path:
        return self.folder / f"{name}.{kind}"

    def bookmark(self, branch: str) -> Path:
        """Return the file that records the ref of the uncommitted work from a branch's last worktree."""
        return self.folder / f"{digest(branch)[:32]}.saved"

    def names(self) -> list[str]:
        return sorted(file.stem for file in self.folder.glob("*.json"))

    def new(self) -> Record:
        return Record(str(self.trees / f"harness-{secrets.token_hex(4)}"), str(self.repo.common))

    def lock(self, name: str) -> FileLock | None:
        return try_lock(self.file(name, "lock"))

    def read(self, name: str) -> Record | None:
        """Return a record, or None for one that is gone, unreadable or another repository's."""
        try:
            data = json.loads(self.file(name).read_bytes())
            record = Record(**upgrade(data, self.file(name)))
        except (OSError, ValueError, TypeError):
            return None
        # A copy of a repository has the original's records. One that was moved has the only ones.
        if record.common != str(self.repo.common):
            original = Path(record.common) / self.file(name).relative_to(self.repo.common)
            if original.exists() and not original.samefile(self.file(name)):
                return None
        return record if record.name == name else None

    def write(self, record: Record, durable: bool = False) -> None:
        record.common = str(self.repo.common)
        write_json(self.file(record.name), asdict(record), durable)

    def delete(self, name: str) -> None:
        """Delete a record. Its lock file can go too, since a name is never used again."""
        for kind in ("setup-files", "setup-state", "setup-edits", "new", "json", "lock"):
            self.file(name, kind).unlink(missing_ok=True)
