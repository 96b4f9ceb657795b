"""Where the user's own `git push` sends a branch, and the one push that sends a commit. All of it blocks."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.core.errors import GitError, HarnessError
from harness.core.permit import Permit
from harness.repo.git import Output
from harness.repo.leaks import tag_holds_secret
from harness.repo.repository import Repository
from harness.repo.trees import uses_filter

NETWORK_TIMEOUT = 1800
"""A first fetch or push may be large."""
_WAY_TO_CONNECT = ("receivepack", "proxy", "proxyauthmethod", "vcs")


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
    is_proposal: bool = False
    """It is a pull request's branch, which takes no tags along."""

    @property
    def lines(self) -> str:
        """What git tells a pre-push hook of it."""
        missing = "0" * len(self.commit)
        ids = self.repo.git("rev-parse", *self.tags).split() if self.tags else []
        tags = (f"{tag} {one} {tag} {missing}\n" for tag, one in zip(self.tags, ids, strict=True))
        return "".join([f"refs/heads/{self.branch} {self.commit} {self.ref} {self.old or missing}\n", *tags])

    @cached_property
    def tags(self) -> list[str]:
        """The tags that the user's git would send along, under push.followTags."""
        if self.is_proposal or not self.repo.enabled("push.followtags"):
            return []
        git, fields = self.repo.git, "--format=%(objecttype) %(refname)"
        rows = git("for-each-ref", f"--merged={self.commit}", fields, "refs/tags").split("\n")
        annotated = {row.removeprefix("tag ") for row in rows if row.startswith("tag ")}
        missing: set[str] = set()
        for url in self.urls() if annotated else []:
            listed = git.run("ls-remote", "--tags", "--", url, ok=range(256), timeout=NETWORK_TIMEOUT)
            if not listed.status:  # Otherwise the push itself says what is wrong.
                missing |= annotated.difference(os.fsdecode(listed.stdout).split())
        return sorted(missing)

    def urls(self) -> list[str]:
        return self.repo.git("remote", "get-url", "--push", "--all", "--", self.remote).split("\n")

    def send(self, permit: Permit, *options: str) -> Output:
        """Push without the pre-push hook, which the caller has run on the commit's own files.

        Git sends each ref to each URL even if another is refused. So the branch goes to the main URL first,
        and tags and other URLs get nothing unless the work has landed there.
        """
        assert permit.kind in ("push", "propose") and permit.new == self.commit
        repo = self.repo
        for tag in self.tags:
            if tag_holds_secret(repo.git, tag):
                name = tag.removeprefix("refs/tags/")
                raise PushRefused(
                    f"push.followTags would send the tag {name}, which holds a secret",
                    f"Delete it with `{shlex.join(['git', 'tag', '-d', name])}`, or rewrite its message",
                )
        if repo.config.get("filter.lfs.clean") and uses_filter(repo.git, self.commit, "lfs"):
            # Its part of the hook uploads the files, which takes the user's login.
            for url in self.urls():
                upload = ("lfs", "pre-push", self.remote, url)
                done = repo.git.run(
                    *upload, stdin=os.fsencode(self.lines), ok=range(256), timeout=NETWORK_TIMEOUT
                )
                if done.status:
                    return done
        options += ("--no-follow-tags",)
        main_url = None if self.is_proposal else self._main_of_several_urls()
        if (main_url or self.tags) and (done := _git_push(self, permit, *options, only_to=main_url)).status:
            return done
        return _git_push(self, permit, *options, tags=self.tags)

    def _main_of_several_urls(self) -> str | None:
        """Return the push URL of the repository that is fetched from, or else the first."""
        key, values = f"remote.{self.remote}", self.repo.config_values
        if len(values(f"{key}.pushurl") or values(f"{key}.url")) < 2:
            return None
        fetched, urls = _place(self.repo.git("remote", "get-url", "--", self.remote)), self.urls()
        return next((url for url in urls if _place(url) == fetched), urls[0])


def _git_push(
    push: Push, permit: Permit, *options: str, only_to: str | None = None, tags: Sequence[str] = ()
) -> Output:
    remote, settings = push.remote, list[str]()
    if only_to:  # Git has no option for one URL of a remote, so this call gets a remote of its own.
        remote, config = "harness-main-url", push.repo.config
        values = {key: config.get(f"remote.{push.remote}.{key}") for key in _WAY_TO_CONNECT}
        for key, value in (values | {"url": only_to, "pushurl": only_to}).items():
            settings += [] if value is None else ["-c", f"remote.{remote}.{key}={value}"]
    options += ("--no-verify", f"--recurse-submodules={_submodules(push.repo)}")
    refspecs = (f"{permit.new}:{push.ref}", *(f"{tag}:{tag}" for tag in tags))
    words = (*settings, "push", *options, "--", remote, *refspecs)
    return push.repo.git.run(*words, ok=range(-64, 256), timeout=NETWORK_TIMEOUT)


def _place(url: str) -> str:
    """Return a URL's host and path, which are the same over SSH and HTTPS."""
    return re.sub(r"^\w+://|[^/@]*@|(\.git)?/*$", "", url).replace(":", "/")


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
