"""A private repository for the commands that run in a worktree, so that their git can write.

It is laid out like the user's, with the worktree linked to it. It borrows the user's objects and has copies
of the refs, the config and the hooks. Commands reach it through the worktree's `.git` file, since tools drop
git's environment variables.

State crosses at fixed points, in one direction each: `seed` before commands run, and `collect` after them. A
file stays on disk from one to the other, so recovery after a crash is `collect` too.

Whatever is in it may be an agent's. So the harness reads it as data, never runs git with its config, and
follows no symlink when it writes there. All calls block.
"""

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from harness.core.git_folder import make_folder
from harness.core.paths import read_text
from harness.repo.credentials import SIGNING, config_text
from harness.repo.git import PRIVATE_GIT, Git
from harness.repo.repository import OBJECT_ID
from harness.repo.snapshot import Index, copied_index, stamp
from harness.repo.worktrees import PERSISTENT_ENTRIES, GitDir, Head, HeldCommits, erase
from harness.worktrees.untrusted_folder import UntrustedFolder
from harness.worktrees.user_git import UserGit, pack, unpack

_SETTINGS = {
    "core.logAllRefUpdates": "true",  # The reflog shows the commits that a writer left behind.
    "core.splitIndex": "false",
    "core.fsmonitor": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_COPIED = ("HEAD", "shallow", "info/exclude", "info/attributes", "info/lefthook.checksum")
_NOWHERE = "/dev/null/only-the-harness-pushes/"
"""Where every push goes. Git names it in its error."""
_SUBMODULE = "160000"
_REWRITTEN = ("packed-refs", "shallow", "gc.pid")
"""Files that git replaces through a lock file. If one is a symlink, the lock goes beside its target."""


@dataclass
class SyncedState:
    """The private repository's state when it was last synced with the real one."""

    head: list[str | None]
    """Its commit, its branch, the tip of the task's branch, and the other parents of a merge."""
    index: list[int]
    real_commit: str | None


class PrivateGit:
    """One worktree's private repository. It lies in the real git folder, and goes when that does."""

    def __init__(self, real: GitDir, user: UserGit, *, exposed: bool = False) -> None:
        """Set `exposed` if the sandbox cannot mount files, so the user's own git sees this one too."""
        self.exposed = exposed
        self._real = real
        self._repo = real.repo
        self._user = user
        self.common = real.path / PRIVATE_GIT
        """All that a command may write."""
        self.path = self.common / "worktrees" / real.path.name
        self._beside = self.common.parent
        self._files = UntrustedFolder(self._beside)
        self.folder = self._beside.parent
        self.pointer = self.folder / "dot-git"
        """A `.git` file that leads here."""
        self._synced_file = self.folder / "agreed.json"
        self._given_refs = self.folder / "refs"
        self.from_setup = self.folder / "setup"
        self._objects = {"GIT_OBJECT_DIRECTORY": str(self.common / "objects")}

    def show_push_urls(self, remote: str, urls: list[str]) -> None:
        """Let a pre-push hook ask git where a remote's pushes go, until the next `configure`."""
        self._files.write(self.common / "config", self._config(self.setup_config(), {remote: urls}))

    def configure(self) -> None:
        """Copy in the user's config and hooks and setup's additions, discarding any changes by a writer."""
        self._lay_out()
        self._files.write(self.common / "config", self._config(self.setup_config()))
        self._files.remove(hooks := self.common / "hooks")
        hooks.mkdir()
        for hook in _entries(self._repo.common / "hooks"):
            if hook.is_symlink() or hook.is_dir():
                (hooks / hook.name).symlink_to(os.path.realpath(hook))
            elif not hook.name.endswith(".sample"):
                shutil.copy2(hook, hooks)
        for hook in _entries(self.from_setup / "hooks"):
            erase(hooks / hook.name)
            shutil.copy2(hook, hooks, follow_symlinks=False)

    def protected_paths(self) -> list[Path]:
        """Return the paths that could make the user's git run a program, and so are read-only to an agent."""
        # Landlock would let git make no lock beside this file, which names the folder of the other two.
        pointer = [self.path / "commondir"] if sys.platform == "darwin" else []
        return [self.common / "config", self.common / "hooks", *pointer] if self.exposed else []

    def keep_setup(self) -> None:
        """Keep what setup has added to the config and the hooks, for each later `configure`."""
        make_folder(self.from_setup / "hooks")
        config, before, now = self.folder / "config", self._config([]), read_text(self.common / "config")
        entries = []
        if now != before:
            for text in (before, now):
                config.write_bytes(os.fsencode(text))
                entries.append(self._repo.git.fields("config", "--file", str(config), "--list", "-z"))
            added = [entry for entry in entries[1] if entry not in entries[0]]
            (self.from_setup / "config.json").write_text(json.dumps(added))
        for hook in (self.common / "hooks").glob("*"):
            if not hook.is_file() or read_text(hook) == read_text(self._repo.common / "hooks" / hook.name):
                continue
            erase(self.from_setup / "hooks" / hook.name)  # `install` may have added it before.
            if hook.is_symlink():
                (self.from_setup / "hooks" / hook.name).symlink_to(hook.resolve())
            elif hook.resolve() == hook:
                shutil.copy2(hook, self.from_setup / "hooks")

    def setup_config(self) -> list[tuple[str, str]]:
        """Return the settings that setup added."""
        entries = json.loads(read_text(self.from_setup / "config.json") or "[]")
        parts = (entry.partition("\n") for entry in entries)
        return [(key, value if has_value else "true") for key, has_value, value in parts]

    def has_hook(self, name: str) -> bool:
        """Return whether `configure` gives it this hook."""
        folders = (self._repo.common, self.from_setup)
        return any(os.access(folder / "hooks" / name, os.X_OK) for folder in folders)

    def forget_setup(self) -> None:
        erase(self.from_setup)

    def reset(self) -> None:
        """Delete the private repository, with all that the worktree's last user left in it."""
        self._synced_file.unlink(missing_ok=True)
        erase(self.common)

    def seed(self, head: Head, merging: list[str], index: Path) -> None:
        """Copy in a HEAD, an index and the user's refs. A stash or a branch that was made here stays."""
        self.stop_collecting()
        refs = self._user.refs({head.branch: head.commit} if head.branch and head.commit else {})
        own = self._own_packed_refs()
        packed = pack(own | refs.by_name) if own else refs.packed
        self._files.write_bytes(self._place("packed-refs"), packed)
        if _read_refs(self._given_refs) != refs.packed:
            self._given_refs.write_bytes(refs.packed)
        for name, target in refs.symbolic.items():
            self._files.write(self.common / name, f"ref: {target}")
        if head.branch:
            self._files.write(self.common / "refs/heads" / head.branch, head.commit)
            self._files.remove(self.common / "refs/heads" / f"{head.branch}.lock")
        self._files.write(
            self.path / "HEAD", f"ref: refs/heads/{head.branch}" if head.branch else head.commit
        )
        self._files.write(self.path / "MERGE_HEAD", "\n".join(merging))
        for lock in self.path.glob("*.lock"):
            self._files.remove(self.path / lock.name)
        for file in (*self._real.path.glob("sharedindex.*"), index):
            self._files.copy(file, self.path / file.name)

    def start_collecting(self, branch: str | None) -> None:
        """Treat what changes here from now on as a writer's work."""
        self._record_sync(self._head(branch), stamp(self.path / "index"))

    def stop_collecting(self) -> None:
        self._synced_file.unlink(missing_ok=True)

    def collect(self, branch: str | None) -> None:
        """Bring a writer's commits, HEAD and index into the real repository, if they have changed."""
        if not (text := read_text(self._synced_file)):
            return
        synced, index, head = SyncedState(**json.loads(text)), stamp(self.path / "index"), self._head(branch)
        # If a person has committed meanwhile, that wins. The writer's commits are saved from the reflog.
        if (head, index) == (synced.head, synced.index) or self._real.head().commit != synced.real_commit:
            return
        self._borrow_objects()
        commit, current, tip, *merging = head
        git = self._real_git()
        if head != synced.head:
            self.fetch(filter(None, (commit, tip, *merging)), synced.real_commit)
        if index != synced.index:
            self._collect_index(git)
        if head != synced.head and commit:
            if branch and tip:
                git("update-ref", f"refs/heads/{branch}", tip)
            if branch and current == branch:
                git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
            else:
                self._real.detach(commit)
            (self._real.path / "MERGE_HEAD").unlink(missing_ok=True)
            if merging:
                self._real.start_merge(list(filter(None, merging)))
        self._record_sync(head, index)

    def fetch(self, objects: Iterable[str], known: str | None = None) -> None:
        """Copy objects and all that they need into the real repository, which checks each one."""
        names = [*objects, *([f"^{known}"] if known else [])]
        pack = self._repo.git.run(
            *("pack-objects", "--revs", "--local", "--missing=allow-any", "--window=0", "--stdout", "-q"),
            stdin="".join(f"{name}\n" for name in names).encode(),
            env=self._objects,
        )
        self._repo.git("unpack-objects", "--strict", "-q", stdin=pack.stdout)
        for file in self.common.glob("lfs/objects/??/??/*"):
            target = self._repo.common / file.relative_to(self.common)
            if not target.exists() and file.is_file():
                _copy_lfs_object(file, target)

    def held_commits(self, kept: list[str], everything: bool) -> dict[str, str]:
        """Return the commits that only this repository has.

        Without `everything`, only those of an operation in progress, and no stash, branch or reflog entry.
        """
        if not self.common.is_dir():
            return {}
        self._borrow_objects()
        held = HeldCommits()
        if everything:
            held.read_reflog(self.path / "logs/HEAD")
            for line in read_text(self.common / "logs/refs/stash").splitlines():
                held.add(" ".join(line.split()[1:2]), "a stash")
            for name, commit in self._own_branches().items():
                held.add(commit, f"the branch {name}")
        held.read_state(self.path)
        return held.unreachable(self._repo.git, kept, self._objects)

    def replaced_commits(self, kept: list[str]) -> dict[str, str]:
        """Return the commits that an amend or a rebase has replaced here, and that nothing else has."""
        held = HeldCommits()
        held.read_reflog(self.path / "logs/HEAD")
        return held.replaced().unreachable(self._repo.git, kept, self._objects)

    def clear_state(self) -> None:
        """End a merge, a rebase or the like that is in progress here."""
        if self.common.is_dir():
            for name in self._files.names(self.path):
                if name != "logs" and not PERSISTENT_ENTRIES.fullmatch(name):
                    self._files.remove(self.path / name)

    def _lay_out(self) -> None:
        real = self._repo.common
        if not self.common.is_dir():
            self._link_checkout()
        if read_text(self.pointer) != f"gitdir: {self.path}":  # A running agent has it mounted.
            self.pointer.write_bytes(os.fsencode(f"gitdir: {self.path}\n"))
        self._borrow_objects()
        self._files.write(self.path / "commondir", "../..")
        self._files.write(self.path / "gitdir", f"{self._real.worktree}/.git")
        self._files.make_folder(self.common / "refs/heads")
        for name in _COPIED:
            self._files.write(self._place(name), read_text(f"{real}/{name}"))
        if self.exposed:
            self._create_for_landlock()
        self._files.write(self.path / "config.worktree", self._worktree_config())
        self._files.write(
            self.path / "info/sparse-checkout", read_text(f"{self._real.path}/info/sparse-checkout")
        )
        for link, target in (
            (self.common / "harness", self._repo.state),  # For `harness lock`.
            (self.path / "git-crypt", real / "git-crypt"),
        ):
            if target.exists():
                self._files.link(link, target)

    def _place(self, name: str) -> Path:
        """Return where a file of the common folder is written."""
        return self.common / "rewritten" / name if self.exposed and name in _REWRITTEN else self.common / name

    def _create_for_landlock(self) -> None:
        """Create in advance what git would add to the common folder.

        Landlock allows no new file beside the `protected_paths`.
        """
        recording = ["rr-cache"] if "rerere.enabled" in self._repo.config else []
        for name in ("rewritten", "logs", "info", "lfs", *recording):
            self._files.make_folder(self.common / name)
        for name in _REWRITTEN:
            if not (self.common / name).is_symlink():
                self._files.write(self._place(name), read_text(self.common / name))
                self._files.remove(self.common / name)
                self._files.link(self.common / name, f"rewritten/{name}")

    def _link_checkout(self) -> None:
        """Symlink the checkout's files beside the private git folder.

        Hooks look there for node_modules and the like.
        """
        make_folder(self._beside)
        checkout = self._repo.common.parent
        names = os.listdir(checkout) if self._repo.common.name.startswith(".") else []
        missing = {name: os.path.join(checkout, name) for name in names if name != ".git"}
        for entry in list(os.scandir(self._beside)):  # Most old symlinks are still right.
            if entry.is_symlink() and os.readlink(entry) == missing.get(entry.name):
                del missing[entry.name]
            else:
                erase(Path(entry))
        for name, target in missing.items():
            os.symlink(target, f"{self._beside}/{name}")

    def _borrow_objects(self) -> None:
        """Point the alternates file at the real object store, which may have moved."""
        self._files.write(self.common / "objects/info/alternates", str(self._repo.common / "objects"))

    def _config(self, added: list[tuple[str, str]], push_urls: Mapping[str, list[str]] = {}) -> str:
        """Return a copy of the user's config that has no passwords, and neither signs nor pushes.

        It is not an include, because `git config --local` follows none.
        """
        settings = [*added, *_SETTINGS.items()]
        if "extensions.refstorage" in self._repo.config:
            settings.append(("extensions.refStorage", "files"))
        for variable, value in self._repo.identity.items():  # GIT_AUTHOR_NAME becomes author.name.
            settings.append((variable.removeprefix("GIT_").replace("_", ".").lower(), value))
        lines = [self._user.config(self._repo.common / "config", self._real_git())]
        if self.exposed and "extensions.worktreeconfig" in self._repo.config:  # An agent can write that file.
            lines += ["[core]\n\tbare = false", self._worktree_config()]
            settings.append(("extensions.worktreeConfig", "false"))
        if self.exposed:  # The config is then read-only, so a new branch could not record its upstream.
            settings.append(("branch.autoSetupMerge", "false"))
        settings += [(key, "false") for key in SIGNING if key in self._repo.config]
        # The first is for a push to a URL. A rule of the user's would win over it, but not over the others.
        settings.append((f"url.{_NOWHERE}.pushInsteadOf", ""))
        for key in self._repo.config:
            if key.startswith("remote.") and key.endswith(".url"):
                name = key.removeprefix("remote.").removesuffix(".url")
                settings += [(f"remote.{name}.pushurl", url) for url in push_urls.get(name, [_NOWHERE])]
        # A push to a URL that is shown fails all the same: for lack of this program, or over HTTP of a login.
        settings += [(f"remote.{name}.receivepack", _NOWHERE) for name in push_urls]
        return "\n".join([*lines, config_text(settings).removesuffix("\n")])

    def _worktree_config(self) -> str:
        return self._user.config(self._real.path / "config.worktree", self._real_git())

    def _real_git(self) -> Git:
        return self._real.git if self._real.worktree.is_dir() else Git(self._repo.common, self._real.path)

    def _own_packed_refs(self) -> dict[bytes, bytes]:
        """Return the refs that a command has made or moved here, and then packed."""
        now, given = _read_refs(self.common / "packed-refs"), _read_refs(self._given_refs)
        if now == given or not now:
            return {}
        changed = unpack(now).items() - unpack(given).items()
        return {name: commit for name, commit in changed if OBJECT_ID.fullmatch(os.fsdecode(commit))}

    def _own_branches(self) -> dict[str, str]:
        """Return the branches that a command has made or moved here, with their commits."""
        refs, given = _commits(self._own_packed_refs()), _read_refs(self._given_refs)
        for file in self.common.glob("refs/heads/**/*"):
            if OBJECT_ID.fullmatch(commit := read_text(file)) and file.suffix != ".lock":
                name = file.relative_to(self.common).as_posix()
                refs[name] = commit
                if os.fsencode(f"{commit} {name}\n") in given:
                    del refs[name]
        prefix = "refs/heads/"
        return {name.removeprefix(prefix): commit for name, commit in refs.items() if name.startswith(prefix)}

    def _head(self, branch: str | None) -> list[str | None]:
        text = read_text(self.path / "HEAD")
        merging = OBJECT_ID.findall(read_text(self.path / "MERGE_HEAD"))
        if OBJECT_ID.fullmatch(text):
            return [text, None, self._tip(branch), *merging]
        current = text.removeprefix("ref: refs/heads/")
        return [self._tip(current), current, self._tip(branch), *merging]

    def _tip(self, branch: str | None) -> str | None:
        if not branch:
            return None
        if OBJECT_ID.fullmatch(commit := read_text(self.common / f"refs/heads/{branch}")):
            return commit
        packed = _read_refs(self.common / "packed-refs")
        return _commits(unpack(packed)).get(f"refs/heads/{branch}")

    def _record_sync(self, head: list[str | None], index: list[int]) -> None:
        draft = self._synced_file.with_suffix(".new")
        draft.write_text(json.dumps(asdict(SyncedState(head, index, self._real.head().commit))))
        draft.replace(self._synced_file)

    def _collect_index(self, git: Git) -> None:
        """Copy the changed index entries to the real index, one by one, so that git validates each path."""
        if not (self.path / "index").is_file():
            return
        self._real.clear_locks(None)
        real, listing = Index(git, self._real.path / "index"), ("ls-files", "--stage", "-t", "-z")
        with copied_index(git, self.path) as copy:
            for shared in filter(Path.is_file, self.path.glob("sharedindex.*")):
                shutil.copy(shared, copy.file.parent)
            theirs = set(git.fields(*listing, env=self._objects | {"GIT_INDEX_FILE": str(copy.file)}))
        paths = {entry.partition("\t")[2] for entry in theirs ^ set(git.fields(*listing))}
        if not paths:
            return
        entries = [entry for entry in theirs if entry.partition("\t")[2] in paths]
        self.fetch(entry.split()[2] for entry in entries if entry.split()[1] != _SUBMODULE)
        real.drop(sorted(paths))
        lines = "".join(f"{entry[2:]}\0" for entry in entries)
        real("update-index", "-z", "--index-info", stdin=os.fsencode(lines))
        # What a sparse checkout left out was not deleted.
        if patterns := read_text(self.path / "info/sparse-checkout"):
            (self._real.path / "info").mkdir(exist_ok=True)
            (self._real.path / "info/sparse-checkout").write_bytes(os.fsencode(patterns) + b"\n")
            real.update([entry.partition("\t")[2] for entry in entries if entry[0] == "S"], "--skip-worktree")


def _read_refs(file: Path) -> bytes:
    try:
        return file.read_bytes() if file.is_file() else b""
    except FileNotFoundError:  # Git is just replacing it.
        return b""


def _commits(refs: dict[bytes, bytes]) -> dict[str, str]:
    """Return refs as text, without those that name no object."""
    decoded = ((os.fsdecode(name), os.fsdecode(commit)) for name, commit in refs.items())
    return {name: commit for name, commit in decoded if OBJECT_ID.fullmatch(commit)}


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def _copy_lfs_object(file: Path, target: Path) -> None:
    """Copy a file that git-lfs has stored, if it is named after its contents."""
    make_folder(target.parent)
    draft = target.with_name(f"{target.name}-{os.getpid()}")
    shutil.copyfile(file, draft)
    with draft.open("rb") as stream:
        sound = hashlib.file_digest(stream, "sha256").hexdigest() == target.name
    if sound:
        draft.replace(target)
    else:
        draft.unlink()
