"""A remote's pull requests: finding, fetching, opening and updating them. All of it blocks."""

import re
from dataclasses import dataclass
from functools import cached_property

from pydantic import AliasPath, Field

from harness.core.errors import HarnessError
from harness.core.model import Model
from harness.pull_requests.gh import Api, Refused
from harness.pull_requests.push import Remote
from harness.repo.history import CONTROL, FETCHED
from harness.repo.repository import Repository
from harness.repo.trees import merge_commits

OPENING, CLOSING = "<!-- worktree-harness -->", "<!-- /worktree-harness -->"
"""The part of a description that the harness keeps up to date. What people write around it stays."""


class PullRequest(Model):
    """The fields of GitHub's pull request object that the harness reads."""

    number: int
    url: str = Field(validation_alias="html_url")
    state: str
    merged_at: str | None = None
    closed_at: str | None = None
    mergeable: bool | None = None
    """None in a list, and while GitHub is still finding out."""
    title: str
    body: str | None = None
    base: str = Field(validation_alias=AliasPath("base", "ref"))
    base_commit: str = Field(validation_alias=AliasPath("base", "sha"))
    branch: str = Field(validation_alias=AliasPath("head", "ref"))
    commit: str = Field(validation_alias=AliasPath("head", "sha"))

    @property
    def is_open(self) -> bool:
        return self.state == "open"

    @property
    def intent(self) -> str:
        return f"{visible(self.title)}\n\n{visible(self.body)}".strip()


@dataclass(frozen=True)
class FetchedPull:
    """A pull request whose commits have been fetched."""

    pull: PullRequest
    commit: str
    base_tip: str


@dataclass(frozen=True)
class PullRequests:
    """The pull requests into one remote's repository."""

    remote: Remote
    fork: Remote | None = None
    """Where the harness's branches are pushed, if that is another remote."""

    @classmethod
    def here(cls, repo: Repository) -> "PullRequests":
        """Return the pull requests that `pr:N` refers to. As in gh: its default, or else `upstream`."""
        if chosen := _chosen_in_gh(repo):
            return cls(chosen)
        if "remote.upstream.url" in repo.config:
            return cls(Remote(repo, "upstream"))
        if "remote.origin.url" in repo.config:
            return cls(Remote(repo, "origin"))
        return cls(Remote.of(repo, repo.current_branch() or "HEAD"))

    @classmethod
    def into(
        cls, repo: Repository, onto: str, branch: str | None = None, url: str | None = None
    ) -> "PullRequests":
        """Return the pull requests into a target. One that exists, at `url`, stays where it is."""
        remote = tracked = Remote.of(repo, onto)
        if (chosen := _chosen_in_gh(repo)) and chosen.name != tracked.name:
            is_in_fork = url and f"/{Api.of(tracked).name}/pull/".casefold() in url.casefold()
            remote = tracked if is_in_fork else chosen
        return cls(remote, remote.fork(branch or onto, onto, default=tracked))

    @cached_property
    def api(self) -> Api:
        return Api.for_pulls(self.remote)

    @property
    def source(self) -> Remote:
        return self.fork or self.remote

    @cached_property
    def _source_name(self) -> str:
        """The current OWNER/REPO. After a rename the old URL works, but the filter by owner does not."""
        return str((Api.of(self.fork) if self.fork else self.api).get("")["full_name"])

    def _head(self, branch: str) -> str:
        return f"{self._source_name.partition('/')[0]}:{branch}"

    def of(self, branch: str) -> list[PullRequest]:
        """Return the pull requests from one of our branches, open or not, but none from a stranger's fork."""
        listed = self.api.pages("pulls", head=self._head(branch), state="all")
        return [PullRequest.model_validate(fields) for fields in listed]

    def reached(self, pull: PullRequest, onto: str) -> bool:
        """Say whether a pull request was merged into a branch, by itself or inside those merged after it."""
        if not pull.merged_at:
            return False
        if pull.base == onto or not (carriers := self.of(pull.base)):
            return True
        later = (one for one in carriers if one.merged_at and one.merged_at > pull.merged_at)
        return any(self.reached(one, onto) for one in later) or self.holds(onto, pull)

    def holds(self, branch: str, pull: PullRequest) -> bool:
        """Say whether a branch has a pull request's change, however it got there."""
        repo, tip = self.remote.repo, self.remote.tip(branch)
        if not (tip and (head := self.remote.fetch(f"refs/pull/{pull.number}/head"))):
            return False
        start = repo.merge_base(pull.base_commit, head) if repo.resolve(pull.base_commit) else None
        merge = merge_commits(repo, tip, head, start)
        return repo.contains(tip, head) or (not merge.conflicts and merge.tree == repo.tree(tip))

    def conflicting_base(self, pull: PullRequest) -> str | None:
        """Return the tip of an open pull request's base, if the two conflict. GitHub then starts no CI."""
        if pull.mergeable or not pull.is_open:
            return None
        repo, tip, head = self.remote.repo, self.remote.tip(pull.base), self.source.tip(pull.branch)
        if not (tip and head) or repo.contains(head, tip):  # GitHub's answer may be from before a push.
            return None
        return tip if pull.mergeable is False or merge_commits(repo, tip, head).conflicts else None

    def closed_with_its_base(self, pull: PullRequest) -> bool:
        """Say whether GitHub closed a stacked pull request, as it does when the branch below is deleted."""
        if pull.is_open or pull.merged_at or self.remote.tip(pull.base):
            return False
        ends = [one.closed_at for one in self.of(pull.base)]
        return any(not (end and pull.closed_at) or end <= pull.closed_at for end in ends)

    def builds_on_declined(self, pull: PullRequest, onto: str, commit: str) -> bool:
        """Say whether the base's own pull request was closed, and `commit` would bring that work along."""
        below = [] if pull.base == onto else self.of(pull.base)
        if not below or any(one.is_open or one.merged_at for one in below):
            return False
        repo, base, target = self.remote.repo, self.remote.tip(pull.base), self.remote.tip(onto)
        shared = repo.merge_base(commit, base) if base else None
        return bool(shared and target and not repo.contains(target, shared))

    def numbered(self, number: int) -> PullRequest:
        try:
            return PullRequest.model_validate(self.api.get(f"pulls/{number}"))
        except Refused as error:
            if error.status != 404:
                raise
            raise HarnessError(
                f"{self.api.name} has no pull request {number}, or gh may not see it.",
                "See them with `gh pr list`, and your login with `gh auth status`.",
            ) from None

    def fetch(self, number: int) -> FetchedPull:
        """Fetch a pull request's commits and its base, also from a fork. No local branch moves."""
        pull, repo = self.numbered(number), self.remote.repo
        commit, base_tip = self.remote.fetch(f"refs/pull/{number}/head"), self.remote.tip(pull.base)
        if not pull.is_open:  # Its base may hold it by now, or be gone.
            base_tip = repo.resolve(pull.base_commit) or base_tip
        if not (commit and commit == pull.commit and base_tip):
            raise HarnessError(
                f"The remote {self.remote.name} does not have {pull.url} as GitHub describes it.",
                f"If it was just pushed to, try again. Otherwise check that the remote is {self.api.name}.",
            )
        repo.set_own_ref(f"{FETCHED}{number}", commit)
        return FetchedPull(pull, commit, base_tip)

    def open(self, branch: str, base: str, title: str, description: str) -> str:
        """Open a pull request, and return its URL."""
        fields = {"head": self._head(branch), "base": base, "title": title, "body": _marked(description)}
        if self.fork:  # Needed where one organization owns both.
            fields["head_repo"] = self._source_name
        return str(self.api.request("POST", "pulls", fields).json()["html_url"])

    def update(self, found: PullRequest, base: str, description: str) -> None:
        """Update a pull request's base and our part of its description. One without that is left alone."""
        before, _, rest = (found.body or "").partition(OPENING)
        _, closed, after = rest.rpartition(CLOSING)
        body = before + _marked(description) + after
        if closed and (body, base) != (found.body, found.base):
            moved = {"base": base} if base != found.base else {}
            self.api.request("PATCH", f"pulls/{found.number}", {"body": body, **moved})


def _chosen_in_gh(repo: Repository) -> Remote | None:
    """Return the remote that `gh repo set-default`, or `gh repo clone` of a fork, has marked."""
    for key, value in repo.config.items():
        if found := re.fullmatch(r"remote\.(.+)\.gh-resolved", key):
            if value == "base":
                return Remote(repo, found[1])
            # Otherwise it is the OWNER/REPO of a repository that had no remote then.
            for name in repo.git("remote").split():
                api = Api.named(repo.root, repo.config.get(f"remote.{name}.url", ""))
                if api and f"/{value}".casefold().endswith(f"/{api.name}".casefold()):
                    return Remote(repo, name)
            raise HarnessError(
                f"gh's default repository is {value}, and no remote names it.",
                "Add one with `git remote add upstream URL`, or choose another with `gh repo set-default`.",
            )
    return None


def visible(text: str | None) -> str:
    """Return a text from GitHub without HTML comments, which no reader there sees, and control characters."""
    return CONTROL.sub("", re.sub(r"(?s)<!--.*?(-->|\Z)", "", text or "")).strip()


def _marked(description: str) -> str:
    return f"{OPENING}\n\n{description}\n{CLOSING}"
