"""What a worktree's last setup depended on, and its edits to tracked files. All calls block."""

import base64
import json
import stat
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness.repo.worktrees import erase
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.records import write_json
from harness.worktrees.setup_inputs import Inputs, Sources, tracked_files


@dataclass
class SetupState:
    """It is empty for a worktree that was never set up, or set up by an earlier release."""

    inputs: Inputs = field(default_factory=dict)
    install: str = ""
    """The name of the stored install that it has."""
    installed: list[str] = field(default_factory=list)
    """The topmost untracked paths of that install."""
    sources: Sources = field(default_factory=Sources)
    among_work: bool = False
    """Whether `install` ran among a writer's files, so that what it made is for that writer alone."""
    private_caches: bool = False
    """Whether that install ran on an unlanded change, and so could not fill the user's caches."""
    sandbox: str = ""
    """The kind of sandbox that made its cache layer, if it has one."""
    edits: dict[str, tuple[str | None, int, str]] = field(default_factory=dict)
    """Each edited file's entry in the index, and its new mode and content. A deleted one has mode 0."""

    @classmethod
    def read(cls, files: WorktreeFiles) -> "SetupState":
        if not (file := _file(files)).exists():
            return cls()
        data = json.loads(file.read_bytes())
        return cls(**data | {"sources": Sources(**data["sources"])})

    def write(self, files: WorktreeFiles) -> None:
        write_json(_file(files), asdict(self), durable=True)

    def keep_edits(self, files: WorktreeFiles) -> None:
        """Keep what setup did to tracked files, such as a lock file, since each checkout undoes that."""
        made = files.setup_files
        tracked = tracked_files(files.git) if made.edited else {}
        self.edits = {}
        for path, was in made.edited.items():
            if was == made.stamp(path) and (not was or stat.S_ISREG(was[0])):
                content = base64.b64encode((files.path / path).read_bytes() if was else b"").decode()
                self.edits[path] = (tracked.get(path), was[0] if was else 0, content)

    def outdated_edit(self, files: WorktreeFiles) -> str | None:
        """Return a file that setup edited and whose edit cannot be repeated on this commit."""
        tracked = tracked_files(files.git) if self.edits else {}
        for path in files.setup_files.edited:
            folder = (files.path / path).parent
            if (
                path not in self.edits
                or self.edits[path][0] != tracked.get(path)
                or folder.resolve() != folder
            ):
                return path
        return None

    def repeat_edits(self, files: WorktreeFiles) -> None:
        for path, (_, mode, content) in self.edits.items():
            erase(file := files.path / path)
            if mode:
                file.write_bytes(base64.b64decode(content))
                file.chmod(mode)
            files.setup_files.edited[path] = files.setup_files.stamp(path)
        if self.edits:
            files.setup_files.write(files.records.file(files.record.name, "setup-files"))


def _file(files: WorktreeFiles) -> Path:
    return files.records.file(files.record.name, "setup-state")
