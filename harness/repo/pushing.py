"""Where the user's own `git push` sends a branch, and the one push that sends a commit. All of it blocks."""

import shlex
from dataclasses import dataclass

from harness.core.errors import GitError, HarnessError
from harness.core.permit import Permit
from harness.repo.git import Output
from harness.repo.repository import Repository
from harness.repo.trees import uses_filter

NETWORK_TIMEOUT = 1800
"""A first fetch or push may be large."""


class PushRefused(GitError):
    """The remote or the pre-push hook did not take a commit, although the branch has not moved."""


@dataclass(frozen=True)
class Push:
    """A commit on its way to a remote's ref."""

    repo: Repository
    remote: str
    branch: str
    """The local name under which a pre-push hook sees the commit."""
    commit: str
    ref: str
    old: str | None
    """Where the remote's ref stands, if it exists."""

    @property
    def line(self) -> str:
        """What git tells a pre-push hook of it."""
        return f"refs/heads/{self.branch} {self.commit} {self.ref} {self.old or '0' * len(self.commit)}\n"

    def urls(self) -> list[str]:
        return self.repo.git("remote", "get-url", "--push", "--all", "--", self.remote).split("\n")

    def send(self, permit: Permit, *options: str) -> Output:
        """Push without the pre-push hook, which the caller has run on the commit's own files."""
        assert permit.kind in ("push", "propose") and permit.new == self.commit
        repo = self.repo
        if repo.config.get("filter.lfs.clean") and uses_filter(repo.git, self.commit, "lfs"):
            # Its part of the hook uploads the files, which takes the user's login.
            for url in self.urls():
                upload = ("lfs", "pre-push", self.remote, url)
                done = repo.git.run(*upload, stdin=self.line.encode(), ok=range(256), timeout=NETWORK_TIMEOUT)
                if done.status:
                    return done
        options += ("--no-verify", "--no-follow-tags", f"--recurse-submodules={_submodules(repo)}")
        words = ("push", *options, "--", self.remote, f"{self.commit}:{self.ref}")
        return repo.git.run(*words, ok=range(-64, 256), timeout=NETWORK_TIMEOUT)


def _submodules(repo: Repository) -> str:
    """Return "check" where the user's git would not push a commit whose submodules' commits are unpushed."""
    wanted = repo.config.get("push.recursesubmodules")
    if wanted is None:
        return "check" if repo.enabled("submodule.recurse") else "no"
    return "check" if wanted in ("check", "on-demand", "only") else "no"


def mapped(refspecs: list[str], *names: str) -> str | None:
    """Return the ref to which the first fitting refspec sends a source that goes by these names."""
    for refspec in refspecs:
        if refspec.startswith("^") and any(_starred(refspec[1:], name) is not None for name in names):
            return None
    for refspec in refspecs:
        source, _, target = refspec.removeprefix("+").partition(":")
        if not (source or target):  # A lone colon sends each branch to the one of its name.
            return names[0]
        for name in names:
            if (middle := _starred(source, name)) is not None:
                target = target.replace("*", middle) or names[0]
                return target if target.startswith("refs/") else f"refs/heads/{target.removeprefix('heads/')}"
    return None


def _starred(pattern: str, name: str) -> str | None:
    """Return what the pattern's star matches in a name, or None if they do not match."""
    start, star, end = pattern.partition("*")
    if not star:
        return "" if pattern == name else None
    if name.startswith("refs/") and name.startswith(start) and name[len(start) :].endswith(end):
        return name[len(start) : len(name) - len(end)]
    return None


def destination(repo: Repository, branch: str, remote: str, upstream_ref: str) -> tuple[str, str]:
    """Return the remote and the ref that a plain `git push` on a branch updates. Raise where git refuses.

    `remote` and `upstream_ref` are the branch's upstream.
    """
    config, ref = repo.config, f"refs/heads/{branch}"
    to = config.get(f"branch.{branch}.pushremote") or config.get("remote.pushdefault") or remote
    if refspecs := repo.config_values(f"remote.{to}.push"):
        if target := mapped(refspecs, ref, branch, f"heads/{branch}", "HEAD", "@"):
            return to, target
        raise _refusal(
            branch, f"remote.{to}.push does not name it", "config", "--add", f"remote.{to}.push", ref
        )
    mode = "matching" if repo.enabled(f"remote.{to}.mirror") else config.get("push.default", "simple")
    if mode == "nothing":
        raise _refusal(branch, "push.default is `nothing`", "config", "push.default", "simple")
    if mode in ("upstream", "tracking"):
        if to == remote:
            return to, upstream_ref
        cause = f"it is pushed to {to}, but push.default is `{mode}` and its upstream is on {remote}"
        raise _refusal(branch, cause, "config", "push.default", "current")
    if mode == "simple" and to == remote and upstream_ref != ref:
        other = upstream_ref.removeprefix("refs/heads/")
        raise HarnessError(
            f"`git push` would not push {branch}, so --push does not: its upstream, {remote}/{other}, has "
            "another name.",
            f"To push to a branch of its own name, run: {shlex.join(['git', 'push', '-u', to, branch])}\n"
            f"To push to {remote}/{other}, run: git config push.default upstream",
        )
    return to, ref


def _refusal(branch: str, cause: str, *fix: str) -> HarnessError:
    return HarnessError(
        f"`git push` would not push {branch}, so --push does not: {cause}.",
        f"Leave out --push and push by hand, or run: {shlex.join(['git', *fix])}",
    )
