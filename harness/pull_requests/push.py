"""Putting a commit on a remote branch, and never dropping what someone else put there. All of it blocks."""

from dataclasses import dataclass

from harness.core.errors import HarnessError
from harness.repo.repository import Repository

TIMEOUT = 120
PUSH_TIMEOUT = 1800
"""A pre-push hook may run a whole test suite."""
PUSHED = "refs/harness/pushed"
"""Under it stands the last push to each remote branch that the harness made and nobody else has added to."""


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

    def fork(self, *branches: str) -> "Remote | None":
        """Return the other remote, if any, that git's config says to push to. The first branch decides."""
        keys = [*(f"branch.{branch}.pushremote" for branch in branches), "remote.pushdefault"]
        key = next((key for key in keys if self.repo.config.get(key)), None)
        if key is None or (name := self.repo.config[key]) == self.name:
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
        """Return where a ref stands on the remote now. Its commits are fetched, and no ref here moves."""
        lines = self.repo.git.run("ls-remote", "--", self.name, ref, timeout=TIMEOUT).stdout.splitlines()
        rows = (line.decode(errors="surrogateescape").split("\t") for line in lines)
        tip = next((commit for commit, name in rows if name == ref), None)
        if tip and not self.repo.resolve(tip):
            quietly = ("--no-tags", "--no-write-fetch-head", "--refmap=", "--recurse-submodules=no")
            self.repo.git.run("fetch", *quietly, "--", self.name, ref, timeout=PUSH_TIMEOUT)
        return tip

    def last_push(self, branch: str) -> str | None:
        return self.repo.resolve(f"{PUSHED}/{self.name}/{branch}")

    def push(self, commit: str, branch: str, *, own: bool) -> None:
        """Make a branch hold the commit. Only an `own` branch that is as the harness left it is rewritten."""
        repo, ref, record = self.repo, f"refs/heads/{branch}", f"{PUSHED}/{self.name}/{branch}"
        tip = self.tip(branch)
        untouched = own and tip in (None, self.last_push(branch))
        if tip and (tip == commit or (not untouched and repo.contains(tip, commit))):
            return
        if tip and not untouched and not repo.contains(commit, tip):
            raise Diverged(f"{self.name}/{branch} has commits that were not pushed from here by the harness")
        lease = [f"--force-with-lease={ref}:{tip or ''}"] if untouched else []
        options = ("--porcelain", "--no-follow-tags", "--recurse-submodules=no", *lease)
        # Unguarded, for the pre-push hook. It is the one in the user's checkout, which no agent wrote.
        arguments = ("push", *options, "--", self.name, f"{commit}:{ref}")
        done = repo.git.run(*arguments, guarded=False, ok=range(-64, 256), timeout=PUSH_TIMEOUT)
        if done.status:
            said = f"{done.stdout.decode(errors='replace')}{done.stderr}".strip()
            raise HarnessError(f"git push failed: {said[-4000:]}")
        if untouched:
            repo.set_own_ref(record, commit)
