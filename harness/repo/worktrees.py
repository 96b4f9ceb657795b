"""Git's side of a worktree of ours: its own git folder, as gitrepository-layout(5) describes it.

Nothing here prunes or writes config, and nothing reads the worktree's `.git` file.
"""

import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from harness.core.errors import GitError
from harness.core.git_folder import make_folder
from harness.core.paths import read_text
from harness.repo.credentials import config_text, holds_secret
from harness.repo.git import Git
from harness.repo.repository import OBJECT_ID, Repository

# What a worktree's git folder keeps between users. The rest is leftover state, such as a merge or a lock.
PERSISTENT_ENTRIES = re.compile(
    r"HEAD|commondir|gitdir|locked|index|sharedindex\..*|config\.worktree"
    r"|git-crypt|info|modules|private|refs|reftable"
)
# The first of these files that exists tells which git operation is in progress.
_OPERATIONS = {
    "rebase-merge": "a rebase",
    "rebase-apply/applying": "git am",
    "rebase-apply": "a rebase",
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "sequencer": "a cherry-pick or a revert",
    "BISECT_START": "a bisect",
}
# The files of a git folder that can hold the only name of a commit.
_HOLDERS = {
    "refs/**/*": "a per-worktree ref",
    "CHERRY_PICK_HEAD": "a cherry-pick in progress",
    "rebase-*/orig-head": "a rebase in progress",
    "rebase-*/autostash": "an autostash",
    "MERGE_AUTOSTASH": "an autostash",
}
_REFLOG = "a commit that is on no branch"
_REFLOG_ENTRY = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) [^\t\n]*\t(.+)$", re.MULTILINE)
_REWRITE = re.compile(r"commit \(amend\)|(rebase|pull)[^:]*\(")
_ADDING = threading.Lock()  # Threads queue here, since waiting for a file lock means polling.


@dataclass(frozen=True)
class Head:
    """A worktree's HEAD: its commit and its branch."""

    commit: str | None
    """None on a branch that does not exist."""
    branch: str | None


@dataclass
class HeldCommits:
    """Commits that only a worktree's reflog or git state may refer to, so that they could be lost."""

    named: dict[str, str] = field(default_factory=dict)
    """Each commit, with a description of what refers to it."""
    rewritten: set[str] = field(default_factory=set)
    """Those that an amend or a rebase has replaced on purpose."""

    def read_state(self, git_dir: Path) -> None:
        for pattern, what in _HOLDERS.items():
            for file in git_dir.glob(pattern):
                self.add(read_text(file), what)

    def read_reflog(self, file: Path) -> None:
        for old, new, message in _REFLOG_ENTRY.findall(read_text(file)):
            self.add_move(old, new, message)

    def read_reftable(self, git: Git) -> None:
        """Read the reflog and the worktree's own refs through git, for a repository that uses reftable."""
        log = [line.partition(" ") for line in git("log", "-g", "--format=%H %gs", "HEAD", "--").splitlines()]
        for (new, _, message), (old, _, _) in pairwise([*log, ("", "", "")]):
            self.add_move(old, new, message)
        self.add(git("for-each-ref", "--format=%(objectname)", "refs/worktree"), _HOLDERS["refs/**/*"])
        self.add(git.maybe("rev-parse", "-q", "--verify", "MERGE_AUTOSTASH") or "", "an autostash")

    def add_move(self, old: str, new: str, message: str) -> None:
        """Note an entry of HEAD's reflog. One without a message is the harness's own."""
        if message and not message.startswith(("checkout:", "reset:")):
            self.named.setdefault(new, _REFLOG)
        if _REWRITE.match(message):
            self.rewritten.add(old)

    def add(self, text: str, what: str) -> None:
        self.named |= dict.fromkeys(OBJECT_ID.findall(text), what)

    def replaced(self) -> "HeldCommits":
        """Return those that an amend or a rebase has replaced, which `unreachable` leaves out."""
        return HeldCommits(dict.fromkeys(sorted(self.rewritten), _REFLOG))

    def unreachable(self, git: Git, kept: list[str], env: dict[str, str] | None = None) -> dict[str, str]:
        """Return the tips of these commits that neither `kept` nor a branch, tag or harness ref contains."""
        if not (wanted := self.named.keys() - set(kept)):
            return {}
        replaced = [one for one in self.rewritten if self.named.get(one, _REFLOG) == _REFLOG]
        names = [*wanted, *(f"^{commit}" for commit in (*kept, *replaced))]
        persistent_refs = ("--branches", "--tags", "--remotes", "--glob=refs/harness")
        listing = git(
            *("rev-list", "--ignore-missing", "--parents", "--stdin", "--not", *persistent_refs),
            stdin="\n".join(names).encode(),
            env=env,
        )
        rows = [line.split() for line in listing.splitlines()]
        tips = {row[0] for row in rows} - {parent for row in rows for parent in row[1:]}
        return {commit: self.named.get(commit, _REFLOG) for commit in sorted(tips)}


def erase(path: Path) -> None:
    """Remove whatever is at a path, without following a symlink."""
    if os.path.isdir(path) and not os.path.islink(path):
        try:
            shutil.rmtree(path)
        except PermissionError:  # Some caches, such as Go's, make their folders read-only.
            subprocess.run(["chmod", "-R", "u+rwX", path], capture_output=True)
            shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _no_other_add(repo: Repository) -> Iterator[None]:
    """Hold the lock around `git worktree add`. Git fails if it reads an entry that is half made."""
    with _ADDING:
        make_folder(repo.state)  # After the wait, or filelock could recreate a moved repository.
        with FileLock(repo.state / "worktrees.lock").acquire(poll_interval=0.005):
            yield


@contextmanager
def _without_passwords(repo: Repository, commit: str) -> Iterator[Git]:
    """Yield a git whose new worktrees get no copy of the passwords in the checkout's config.worktree.

    A sandbox that is already running could read that copy. They include the original, which it hides.
    """
    own = [entry for entry in repo.config_entries if entry.scope == "worktree"]
    original = next(
        (Path(one.file) for one in own if holds_secret(one) and one.file.endswith("/config.worktree")), None
    )
    if not original:
        yield repo.git
        return
    settings = [
        (one.key, one.value) for one in own if not (holds_secret(one) or one.key.startswith("include"))
    ]
    if not {"core.bare", "core.worktree"} & {one.key for one in own if one.value != "false"}:
        settings.insert(0, ("include.path", str(original)))
    with tempfile.TemporaryDirectory(prefix="harness-git-") as folder:
        files = {"HEAD": f"{commit}\n", "commondir": f"{repo.common}\n", original.name: config_text(settings)}
        for name, text in files.items():
            Path(folder, name).write_bytes(os.fsencode(text))
        Path(folder, "info").symlink_to(original.with_name("info"))  # Git copies the sparse patterns too.
        yield Git(repo.root, Path(folder))


def point(path: Path, git_dir: Path) -> None:
    """Write a checkout's `.git` file."""
    erase(path / ".git")
    (path / ".git").write_bytes(b"gitdir: " + os.fsencode(git_dir) + b"\n")


@dataclass(frozen=True)
class GitDir:
    """A linked worktree's own git folder, which git names after the last part of `worktree`."""

    repo: Repository
    worktree: Path

    @cached_property
    def path(self) -> Path:
        return self.repo.common / "worktrees" / self.worktree.name

    @property
    def git(self) -> Git:
        return Git(self.worktree, self.path, settings=self.repo.worktree_settings)

    def add(self, commit: str) -> None:
        """Register the worktree with git, without checking out files."""
        with _no_other_add(self.repo), _without_passwords(self.repo, commit) as git:
            git(
                *("worktree", "add", "-q", "--no-checkout", "--detach"),
                *("--lock", "--reason", "worktree-harness: remove it with `harness clean`"),
                *(str(self.worktree), commit),
            )
        # git-crypt looks for its keys in the worktree's own git folder.
        if (keys := self.repo.common / "git-crypt").is_dir():
            (self.path / "git-crypt").symlink_to(keys)

    def unlist(self) -> None:
        """Hide the worktree from git, which skips an entry without `gitdir` and prunes no locked one."""
        (self.path / "gitdir").unlink(missing_ok=True)

    def relist(self) -> None:
        point(self.worktree, self.path)
        (self.path / "gitdir.new").write_bytes(os.fsencode(self.worktree / ".git") + b"\n")
        (self.path / "gitdir.new").replace(self.path / "gitdir")

    def moved(self) -> Path | None:
        """Return where it is now, if someone ran `git worktree move` on it."""
        now = (self.path / read_text(self.path / "gitdir")).parent
        return now if not self.worktree.exists() and (now / ".git").is_file() else None

    def forget(self) -> None:
        self.unlist()
        erase(self.path)

    def clear_state(self) -> None:
        for name in os.listdir(self.path):
            if not PERSISTENT_ENTRIES.fullmatch(name):
                erase(self.path / name)
        for private in ("bisect", "rewritten", "worktree"):
            if os.path.isdir(f"{self.path}/refs/{private}"):
                erase(self.path / "refs" / private)
        if (self.path / "reftable").is_dir():
            git = Git(self.repo.common, self.path)
            refs = git(
                "for-each-ref", "--format=%(refname)", "refs/bisect", "refs/rewritten", "refs/worktree"
            )
            commands = "".join(f"delete {ref}\n" for ref in (*refs.split(), "MERGE_AUTOSTASH"))
            git("update-ref", "--stdin", stdin=os.fsencode(commands))
            git.run("reflog", "expire", "--expire=all", "HEAD", ok=(0, 255))  # It may have no reflog.

    def clear_locks(self, branch: str | None) -> None:
        """Remove stale lock files that a killed git left here. Only the worktree's one user may call this."""
        for lock in self.path.glob("*.lock"):
            lock.unlink(missing_ok=True)
        if branch and (lock := self.repo.common / "refs" / "heads" / f"{branch}.lock").is_file():
            lock.unlink(missing_ok=True)

    def head(self) -> Head:
        """Return HEAD. It is read from the files where they are plain, since this is asked at every step."""
        text = read_text(f"{self.path}/HEAD")
        if OBJECT_ID.fullmatch(text):
            return Head(text, None)
        ref: str | None = text.removeprefix("ref: ")
        if not OBJECT_ID.fullmatch(commit := read_text(f"{self.repo.common}/{ref}")):
            git = Git(self.repo.common, self.path)
            ref = git.maybe("symbolic-ref", "-q", "HEAD")
            commit = git.maybe("rev-parse", "-q", "--verify", "HEAD") or ""
        return Head(commit or None, ref and ref.removeprefix("refs/heads/"))

    def detach(self, commit: str) -> None:
        Git(self.repo.common, self.path)("update-ref", "--no-deref", "HEAD", commit)

    def leave_branch(self, commit: str) -> None:
        """Detach HEAD at this commit. Without reftable, that starts no process and adds no reflog entry."""
        if (self.path / "reftable").is_dir():
            self.detach(commit)
            return
        with (self.path / "HEAD.lock").open("wb") as lock:
            lock.write(f"{commit}\n".encode())
            lock.flush()
            os.fsync(lock.fileno())
        (self.path / "HEAD.lock").replace(self.path / "HEAD")

    def merging(self) -> list[str]:
        """Return the other parents of a merge in progress."""
        return OBJECT_ID.findall(read_text(f"{self.path}/MERGE_HEAD"))

    def held_commits(self) -> HeldCommits:
        held = HeldCommits()
        held.read_reflog(self.path / "logs/HEAD")
        if (self.path / "reftable").is_dir() and self.head().commit:
            held.read_reftable(Git(self.repo.common, self.path))
        held.read_state(self.path)
        return held

    def start_merge(self, others: list[str]) -> None:
        (self.path / "MERGE_MSG").write_text(f"Merge commit '{others[-1][:12]}'\n")
        (self.path / "MERGE_HEAD").write_text("".join(f"{commit}\n" for commit in others))

    def checkout_config(self) -> list[str]:
        """Return the sparse patterns and settings that decide how a commit looks when checked out here."""
        own = read_text(self.repo.root / ".git").removeprefix("gitdir: ")
        folders = (self.path, self.repo.root / own if own else self.repo.common)
        files = ("config.worktree", "info/sparse-checkout", "info/attributes")
        return [
            *(read_text(f"{folder}/{name}") for folder in folders for name in files),
            *(f"{k}={v}" for k, v in self.repo.config.items() if k.startswith(("core.", "filter.", "lfs."))),
            os.environ.get("GIT_LFS_SKIP_SMUDGE", ""),
        ]


def operation_in(git: Git, git_dir: Path) -> str | None:
    """Return the git operation in progress in a checkout, such as "a rebase", or None."""
    reftable = (git_dir / "reftable").is_dir()  # It has refs in place of some of these files.
    for name, operation in _OPERATIONS.items():
        if (git_dir / name).exists():
            return operation
        if reftable and name.endswith("_HEAD") and git.maybe("rev-parse", "-q", "--verify", name):
            return operation
    return None


def branches_in_operations(repo: Repository) -> dict[str, tuple[str, Path]]:
    """Return the branches that are being rebased or bisected, each with the operation and the checkout."""
    found = {}
    for git_dir in (repo.common, *repo.common.glob("worktrees/*")):
        checkout = (git_dir / read_text(git_dir / "gitdir")).parent
        for name in ("rebase-merge/head-name", "rebase-merge/update-refs", "rebase-apply/head-name"):
            for branch in re.findall(r"^refs/heads/(.+)", read_text(git_dir / name), re.MULTILINE):
                found[branch] = ("a rebase", checkout)
        if branch := read_text(git_dir / "BISECT_START"):
            found[branch] = ("a bisect", checkout)
    return found


class Listed(NamedTuple):
    """A worktree as `git worktree list` gives it."""

    path: Path
    commit: str | None
    """None for a bare repository, and on a branch that has no commit yet."""
    branch: str | None


def list_worktrees(repo: Repository) -> list[Listed]:
    """Return the worktrees that git knows of, whoever made them."""
    command = ("worktree", "list", "--porcelain", "-z")
    try:
        listing = repo.git(*command)  # Without the lock, so that looking writes nothing and seldom waits.
    except GitError:
        if not repo.state.is_dir():
            raise
        with _no_other_add(repo):
            listing = repo.git(*command)
    found = []
    for block in listing.split("\0\0")[:-1]:
        fields = dict(line.partition(" ")[::2] for line in block.split("\0"))
        head, branch = fields.get("HEAD", ""), fields.get("branch", "").removeprefix("refs/heads/")
        found.append(Listed(Path(fields["worktree"]), head if head.strip("0") else None, branch or None))
    if is_privately_bare(repo):
        found[0] = Listed(repo.common, None, None)
    return found


def is_privately_bare(repo: Repository) -> bool:
    """Return whether config.worktree makes the repository bare, which git overlooks in a linked worktree."""
    file = repo.common / "config.worktree"
    if not (file.is_file() and repo.enabled("extensions.worktreeconfig")):
        return False
    return repo.git.maybe("config", "--file", str(file), "--type=bool", "core.bare") == "true"
