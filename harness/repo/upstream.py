"""A branch's upstream: comparing with it, fetching it, and pushing to it without force. All calls block."""

import shlex
from contextlib import suppress
from dataclasses import dataclass

from harness.core.errors import GitError, HarnessError
from harness.core.permit import Permit
from harness.core.text import decode
from harness.repo.credentials import without_password
from harness.repo.fast_forward import TargetMoved
from harness.repo.pushing import NETWORK_TIMEOUT, Push, PushRefused, destination, mapped
from harness.repo.repository import Repository

ASKING_TIMEOUT = 10
"""Seconds to wait for a remote whose answer is useful, but not needed."""
_QUIETLY = ("-q", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--no-auto-gc")


def is_published(repo: Repository, branch: str, commit: str) -> bool:
    """Return whether a remote-tracking branch has a commit, or the remote to which `branch` is pushed.

    The remote is asked because a push to its URL moves no remote-tracking branch. It may be out of reach.
    """
    if repo.refs(f"--contains={commit}", "refs/remotes"):
        return True
    config = repo.config
    keys = (f"branch.{branch}.pushremote", "remote.pushdefault", f"branch.{branch}.remote")
    names = [key[7:-4] for key in config if key.startswith("remote.") and key.endswith(".url")]
    unnamed = names if len(names) == 1 else [name for name in names if name == "origin"]
    remote = next((one for one in (*map(config.get, keys), *unnamed) if one and one != "."), None)
    if not remote:
        return False
    ref, url = f"refs/heads/{branch}", config.get(f"remote.{remote}.pushurl") or remote
    with suppress(GitError):
        listed = decode(repo.git.run("ls-remote", "--heads", "--", url, timeout=ASKING_TIMEOUT).stdout)
        tips = {name: tip for tip, _, name in (line.partition("\t") for line in listed.splitlines())}
        if ref in tips and not repo.resolve(tips[ref]):  # Others have pushed since.
            repo.git.run("fetch", *_QUIETLY, "--refmap=", "--", url, ref, timeout=ASKING_TIMEOUT)
        asked = "".join(f"{line}\n" for line in (commit, *(f"^{tip}" for tip in tips.values())))
        return not repo.git("rev-list", "-1", "--ignore-missing", "--stdin", stdin=asked.encode())
    return False


@dataclass(frozen=True)
class Upstream:
    """The remote's branch that a local one tracks, or is pushed to."""

    repo: Repository
    branch: str
    remote: str
    remote_ref: str
    tracking_ref: str

    @classmethod
    def of(cls, repo: Repository, branch: str) -> "Upstream | None":
        if f"branch.{branch}.merge" not in repo.config:
            return None
        fields = "--format=%(refname) %(upstream:remotename) %(upstream:remoteref) %(upstream)"
        for line in repo.git("for-each-ref", fields, f"refs/heads/{branch}").split("\n"):
            ref, *words = line.split() or [""]
            if ref == f"refs/heads/{branch}" and len(words) == 3 and words[0] != ".":
                return cls(repo, branch, *words)
        return None

    @classmethod
    def needed(cls, repo: Repository, branch: str) -> "Upstream":
        """Return the branch that the user's own `git push` would update, or raise with the way to get one."""
        if upstream := cls.of(repo, branch):
            return upstream.pushed_to()
        if not (remotes := repo.git("remote").split()):
            raise HarnessError(
                "--push needs a remote, and there is none.", "Add one: git remote add origin URL"
            )
        push = shlex.join(["git", "push", "-u", "origin" if "origin" in remotes else remotes[0], branch])
        raise HarnessError(f"--push needs an upstream, and {branch} has none.", f"Give it one: {push}")

    def pushed_to(self) -> "Upstream":
        """Return the branch that `git push` updates, which need not be the one that is tracked."""
        repo, branch = self.repo, self.branch
        remote, ref = destination(repo, branch, self.remote, self.remote_ref)
        if (remote, ref) == (self.remote, self.remote_ref):
            return self
        if not (tracking_ref := mapped(repo.config_values(f"remote.{remote}.fetch"), ref)):
            raise HarnessError(
                f"`git push` sends {branch} to {ref} of {without_password(remote)}. This repository does not "
                "fetch that, so --push cannot build on it.",
                "Leave out --push, and then run: git push",
            )
        other = Upstream(repo, branch, remote, ref, tracking_ref)
        if not (
            other.known_tip() or repo.git.run("ls-remote", "--", remote, ref, timeout=NETWORK_TIMEOUT).stdout
        ):
            raise HarnessError(
                f"`git push` sends {branch} to {other.name}, which does not exist yet.",
                f"Make it first: {shlex.join(['git', 'push', remote, f'{branch}:{ref}'])}",
            )
        return other

    @property
    def name(self) -> str:
        return self.tracking_ref.removeprefix("refs/remotes/")

    def known_tip(self) -> str | None:
        """Return its commit as of the last fetch."""
        return self.repo.resolve(self.tracking_ref)

    def ahead_and_behind(self) -> tuple[int, int]:
        """Return how many commits only the local branch has, and how many only its upstream."""
        if not (tip := self.known_tip()):
            return 0, 0
        counts = self.repo.git(
            "rev-list", "--left-right", "--count", f"refs/heads/{self.branch}...{tip}", "--"
        )
        ahead, behind = counts.split()
        return int(ahead), int(behind)

    def fetch(self) -> str:
        """Bring the tracking ref up to date, and return its commit."""
        words = ("fetch", *_QUIETLY, "--", self.remote, f"+{self.remote_ref}:{self.tracking_ref}")
        try:
            try:
                self.repo.git.run(*words, timeout=NETWORK_TIMEOUT)
            except GitError:  # Another fetch may have held the tracking ref.
                self.repo.git.run(*words, timeout=NETWORK_TIMEOUT)
        except GitError as error:
            raise GitError(
                f"{self.name} cannot be fetched: {error.message}",
                f"Check that `git fetch {self.remote}` works without a prompt.",
            ) from error
        return self.repo.git("rev-parse", self.tracking_ref)

    def pushing(self, old: str, new: str) -> Push:
        return Push(self.repo, self.remote, self.branch, new, self.remote_ref, old)

    def push(self, permit: Permit) -> str | None:
        """Move the remote's branch forward as the gate permits. Raises `TargetMoved` or `PushRefused`.

        Returns a warning if git failed although the branch moved, as when one of several push URLs refuses.
        """
        old, new = permit.old, permit.new
        if self.fetch() != old:  # Git would also push over a branch that was rewound, and bring that back.
            raise TargetMoved(f"{self.name} moved.")
        done = self.pushing(old, new).send(permit, "--quiet")
        if not done.status:
            self.repo.git.run("update-ref", self.tracking_ref, new, old, ok=(0, 128))  # Usually done already.
            return None
        said, tip = f"{decode(done.stdout)}{done.stderr}".strip()[-2000:], self.fetch()
        if tip == old:
            raise PushRefused(
                f"the push to {self.name} was refused: {said}",
                "If the branch is protected, use --pr instead of --push. Otherwise fix that",
            )
        if not self.repo.contains(tip, new):
            raise TargetMoved(f"{self.name} moved.")
        again = shlex.join(["git", "push", self.remote, f"{self.branch}:{self.remote_ref}"])
        return f"{self.name} has the work, but part of the push failed: {said}\nFix that, then run: {again}"
