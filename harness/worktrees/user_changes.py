"""Detecting changes to git's config, hooks and stash or to the checkout, which only a sandbox can prevent."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from harness.core.errors import GitError
from harness.repo.fast_forward import uncommitted
from harness.repo.repository import Repository
from harness.repo.snapshot import stamp
from harness.worktrees.setup_files import Stamps


@dataclass(frozen=True)
class UserState:
    """A snapshot of the user's git config, hooks, stash and uncommitted files. Calls block."""

    repo: Repository
    config: dict[str, str]
    hooks: Stamps
    stash: dict[str, str]
    files: Stamps | None
    """The user's uncommitted files, where an agent could reach them."""

    @classmethod
    def start(cls, repo: Repository, *, files: bool) -> "UserState":
        now = Repository(repo.root, repo.common)  # A new one, which reads the config again.
        hooks = {hook.name: stamp(hook) for hook in (repo.common / "hooks").glob("*")}
        log = repo.git.fields("log", "-g", "-z", "--format=%H %gs", "--ignore-missing", "refs/stash", "--")
        stash = dict(entry.partition(" ")[::2] for entry in log)
        checkout = files and repo.root != repo.common and not now.enabled("core.bare")
        dirty = uncommitted(repo.git, untracked=True) if checkout else []
        return cls(
            repo,
            now.config,
            hooks,
            stash,
            {name: stamp(repo.root / name) for name in dirty} if files else None,
        )

    def changes(self, branch_prefix: str) -> list[str]:
        """Return a warning for each change since the snapshot. Values are left out, as one may be a token."""
        try:
            return list(
                self._compare(UserState.start(self.repo, files=self.files is not None), branch_prefix)
            )
        except GitError as error:
            return [f"Git can no longer read this repository. Look at {self.repo.common}: {error.message}"]

    def _compare(self, now: "UserState", branch_prefix: str) -> Iterator[str]:
        # Everyday commands, such as a push, write a branch's upstream.
        if keys := [key for key in _differing(self.config, now.config) if not key.startswith("branch.")]:
            yield (
                f"Your git config changed during the run: {', '.join(keys)}. "
                "If that was not you, look at: git config --list --show-origin"
            )
        if names := _differing(self.hooks, now.hooks):
            yield (
                f"Your git hooks changed during the run: {', '.join(names)}. "
                f"If that was not you, look at: {self.repo.common / 'hooks'}"
            )
        if names := [
            name for name in _differing(self.files or {}, now.files or {}) if name in (now.files or {})
        ]:
            yield (
                f"Files in your checkout changed during the run: {', '.join(names[:8])}. "
                "If that was not you, it was an agent without a sandbox. Look at: git status"
            )
        for commit in _differing(self.stash, now.stash):
            if commit in self.stash:
                yield (
                    f"The entry {self.stash[commit]!r} left your stash during the run. "
                    f"If that was not you, put it back with: git stash store {commit}"
                )
            elif f"on {branch_prefix}".lower() in now.stash[commit].lower():
                yield f"An agent left {now.stash[commit]!r} in your stash. See it with: git stash list"


def _differing(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    return sorted(key for key in {*before, *after} if before.get(key) != after.get(key))
