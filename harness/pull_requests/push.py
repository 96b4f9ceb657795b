"""Pushes a commit to a remote branch without dropping anyone else's commits. All of it blocks."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.core.errors import HarnessError
from harness.core.permit import Permit
from harness.core.text import decode
from harness.repo.pushing import NETWORK_TIMEOUT, Push, mapped
from harness.repo.repository import Repository

TIMEOUT = 120
PUSHED = "refs/harness/pushed"
"""These refs record our last push to each remote branch that we made and nobody else has added to."""


class Diverged(HarnessError):
    """The remote's branch has commits that a push would drop."""


@dataclass(frozen=True)
class Remote:
    """One of a repository's remotes."""

    repo: Repository
    name: str

    @classmethod
    def of(cls, repo: Repository, branch: str) -> "Remote":
        """Return the remote that a branch tracks, else `origin`, else the only one."""
        names = repo.git("remote").split()
        for name in (repo.config.get(f"branch.{branch}.remote"), "origin"):
            if name and name in names:
                return cls(repo, name)
        if len(names) == 1:
            return cls(repo, names[0])
        if names:
            raise HarnessError(
                f"It is not clear which remote {branch!r} belongs to: {', '.join(names)}.",
                f"Say which: git branch --set-upstream-to REMOTE/{branch} {branch}",
            )
        raise HarnessError(
            "A pull request needs a remote, and there is none.", "Add one: git remote add origin URL"
        )

    def fork(self, *branches: str, default: "Remote") -> "Remote | None":
        """Return the other remote, if any, that git's config says to push to. The first branch decides."""
        keys = [*(f"branch.{branch}.pushremote" for branch in branches), "remote.pushdefault"]
        config, first = self.repo.config, branches[0]
        if config.get(f"branch.{first}.merge") == f"refs/heads/{first}":  # It was pushed there before.
            keys.append(f"branch.{first}.remote")
        key = next((key for key in keys if self.repo.config.get(key)), None)
        if (name := self.repo.config[key] if key else default.name) == self.name:
            return None
        if name not in self.repo.git("remote").split():
            raise HarnessError(
                f"Git's {key} names no remote of this repository.", "Set it to one of these: git remote -v"
            )
        return Remote(self.repo, name)

    @property
    def url(self) -> str:
        return self.repo.git("remote", "get-url", "--", self.name)

    def tip(self, branch: str) -> str | None:
        return self.fetch(f"refs/heads/{branch}")

    def fetch(self, ref: str) -> str | None:
        """Fetch a remote ref's commits and return its tip. No local ref moves."""
        lines = self.repo.git.run("ls-remote", "--", self.name, ref, timeout=TIMEOUT).stdout.splitlines()
        rows = (line.decode(errors="surrogateescape").split("\t") for line in lines)
        tip = next((commit for commit, name in rows if name == ref), None)
        if tip and not self.repo.resolve(tip):
            quietly = ("--no-tags", "--no-write-fetch-head", "--refmap=", "--recurse-submodules=no")
            self.repo.git.run("fetch", *quietly, "--", self.name, ref, timeout=NETWORK_TIMEOUT)
        return tip

    def last_push(self, branch: str) -> str | None:
        return self.repo.resolve(f"{PUSHED}/{self.name}/{branch}")

    def pushed_with(self, commits: Sequence[str]) -> dict[str, str]:
        """Return our last push to each branch, even a deleted one, that has any of these commits."""
        if not commits:
            return {}
        prefix, having = f"{PUSHED}/{self.name}/", (f"--contains={commit}" for commit in commits)
        listed = self.repo.git("for-each-ref", "--format=%(refname) %(objectname)", *having, prefix)
        return {ref.removeprefix(prefix): commit for ref, commit in map(str.split, listed.splitlines())}

    def branch_for(self, branch: str) -> str:
        """Return the remote's branch that `git push REMOTE BRANCH` updates under remote.NAME.push."""
        key = f"remote.{self.name}.push"
        ref = mapped(self.repo.config_values(key), f"refs/heads/{branch}", branch) or f"refs/heads/{branch}"
        if not ref.startswith("refs/heads/"):
            raise HarnessError(
                f"Git's {key} sends {branch} to {ref}, which is not a branch and cannot have a pull request.",
                "Leave out --pr, and push by hand.",
            )
        return ref.removeprefix("refs/heads/")

    def plan(self, commit: str, branch: str, *, own: bool) -> Push | None:
        """Return the push that makes a branch hold the commit, if one is needed.

        Only an `own` branch that is as the harness left it may be rewritten.
        """
        repo, tip = self.repo, self.tip(branch)
        untouched = self._untouched(branch, tip, own)
        if tip and (tip == commit or (not untouched and repo.contains(tip, commit))):
            return None
        if tip and not untouched and not repo.contains(commit, tip):
            raise Diverged(f"{self.name}/{branch} has commits that were not pushed from here by the harness")
        return Push(repo, self.name, branch, commit, f"refs/heads/{branch}", tip, is_proposal=True)

    def push(self, push: Push, permit: Permit, *, own: bool) -> None:
        """Run the push that `plan` returned."""
        untouched = self._untouched(push.branch, push.old, own)
        lease = [f"--force-with-lease={push.ref}:{push.old or ''}"] if untouched else []
        done = push.send(permit, "--porcelain", *lease)
        if done.status:
            said = f"{decode(done.stdout)}{done.stderr}".strip()
            raise HarnessError(f"git push failed: {said[-4000:]}")
        if untouched:
            self.repo.set_own_ref(f"{PUSHED}/{self.name}/{push.branch}", push.commit)

    def _untouched(self, branch: str, tip: str | None, own: bool) -> bool:
        return own and tip in (None, self.last_push(branch))
