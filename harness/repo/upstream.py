"""A branch's upstream: how the two stand, fetching it, and pushing to it without force. All of it blocks."""

import shlex
from dataclasses import dataclass

from harness.core.errors import GitError, HarnessError
from harness.repo.fast_forward import TargetMoved
from harness.repo.repository import Repository

NETWORK_TIMEOUT = 1800
"""A first fetch may be large, and a pre-push hook may run a whole test suite."""


class PushRefused(GitError):
    """The remote or the pre-push hook did not take a commit, although the branch has not moved."""


@dataclass(frozen=True)
class Upstream:
    """The remote's branch that a local one tracks."""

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
        """Return the upstream for `--push`, or raise with the way to set one."""
        if upstream := cls.of(repo, branch):
            return upstream
        if not (remotes := repo.git("remote").split()):
            raise HarnessError(
                "--push needs a remote, and there is none.", "Add one: git remote add origin URL"
            )
        push = shlex.join(["git", "push", "-u", "origin" if "origin" in remotes else remotes[0], branch])
        raise HarnessError(f"--push needs an upstream, and {branch} has none.", f"Give it one: {push}")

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
        quietly = ("-q", "--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--no-auto-gc")
        words = ("fetch", *quietly, "--", self.remote, f"+{self.remote_ref}:{self.tracking_ref}")
        try:
            try:
                self.repo.git.run(*words, timeout=NETWORK_TIMEOUT)
            except GitError:  # Another fetch may have held the tracking ref.
                self.repo.git.run(*words, timeout=NETWORK_TIMEOUT)
        except GitError as error:
            raise GitError(
                f"{self.name} cannot be fetched: {error.message}",
                f"See that `git fetch {self.remote}` works without a prompt.",
            ) from error
        return self.repo.git("rev-parse", self.tracking_ref)

    def push(self, old: str, new: str) -> None:
        """Move the remote's branch forward from `old` to `new`. Raises `TargetMoved` or `PushRefused`."""
        if self.fetch() != old:  # Git would also push over a branch that was rewound, and bring that back.
            raise TargetMoved(f"{self.name} moved.")
        options = ("--quiet", "--no-follow-tags", "--recurse-submodules=no")
        # Unguarded, for the pre-push hook. It is the one in the user's checkout, which no agent wrote.
        words = ("push", *options, "--", self.remote, f"{new}:{self.remote_ref}")
        done = self.repo.git.run(*words, guarded=False, ok=range(-64, 256), timeout=NETWORK_TIMEOUT)
        if not done.status:
            self.repo.git.run("update-ref", self.tracking_ref, new, old, ok=(0, 128))  # Git mostly has.
        elif self.fetch() != old:
            raise TargetMoved(f"{self.name} moved.")
        else:
            said = f"{done.stdout.decode(errors='replace')}{done.stderr}".strip()[-2000:]
            raise PushRefused(
                f"the push to {self.name} was refused: {said}",
                "If the branch is protected, use --pr in place of --push. Otherwise mend that",
            )
