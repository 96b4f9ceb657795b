"""A remote's pull requests, through GitHub's `gh`. All of it blocks."""

import json
import os
import subprocess
from dataclasses import dataclass

from pydantic import Field

from harness.core.clock import run_timed
from harness.core.errors import HarnessError
from harness.core.gitenv import LOCATING_VARIABLES
from harness.core.model import Model
from harness.pull_requests.push import TIMEOUT, Remote

OPENING, CLOSING = "<!-- worktree-harness -->", "<!-- /worktree-harness -->"
"""The part of a description that the harness keeps up to date. What people write around it stays."""
NOT_LOGGED_IN = 4
_FIELDS = "url,state,body,baseRefName,headRefOid,isCrossRepository"
_COLOURING = ("CLICOLOR_FORCE", "GH_FORCE_TTY")


class PullRequest(Model):
    url: str
    state: str
    body: str
    base: str = Field(alias="baseRefName")
    commit: str = Field(alias="headRefOid")
    from_fork: bool = Field(alias="isCrossRepository")


@dataclass(frozen=True)
class PullRequests:
    remote: Remote

    def of(self, branch: str) -> list[PullRequest]:
        """Open or not. `--head` also matches the branches of that name in forks, which are strangers'."""
        text = self._gh("list", f"--head={branch}", "--state=all", f"--json={_FIELDS}")
        try:
            listed = [PullRequest.model_validate(fields) for fields in json.loads(text)]
        except ValueError:
            raise HarnessError(f"gh did not list pull requests, but said: {text[:200]}") from None
        return [one for one in listed if not one.from_fork]

    def open(self, branch: str, base: str, title: str, description: str) -> str:
        """Gives the new one's address."""
        options = (f"--head={branch}", f"--base={base}", f"--title={title}", "--body-file=-")
        return self._gh("create", *options, stdin=_marked(description)).rpartition("\n")[2]

    def update(self, found: PullRequest, base: str, description: str) -> None:
        """One that has no part by the harness is a person's, and is left as it is."""
        before, _, rest = found.body.partition(OPENING)
        _, closed, after = rest.rpartition(CLOSING)
        body = before + _marked(description) + after
        if closed and (body, base) != (found.body, found.base):
            moved = [f"--base={base}"] if base != found.base else []
            self._gh("edit", found.url, *moved, "--body-file=-", stdin=body)

    def _gh(self, *args: str, stdin: str = "") -> str:
        kept = {name: os.environ[name] for name in os.environ.keys() - {*LOCATING_VARIABLES, *_COLOURING}}
        try:
            done = run_timed(
                ["gh", "pr", *args],
                cwd=self.remote.repo.root,
                # Left to itself, gh prefers a remote named `upstream` to the one that was pushed to.
                env={"GH_REPO": self.remote.url, **kept, "GH_PROMPT_DISABLED": "1"},
                stdin=stdin.encode(errors="replace"),
                timeout=TIMEOUT,
            )
        except FileNotFoundError:
            raise HarnessError(
                "--pr needs GitHub's gh, which is not on your PATH.", "Install it: https://cli.github.com"
            ) from None
        except subprocess.TimeoutExpired:
            raise HarnessError(f"gh pr {args[0]} gave no answer in {TIMEOUT} s.") from None
        if done.returncode == NOT_LOGGED_IN:
            raise HarnessError("--pr needs gh to be logged in.", "Run `gh auth login`, or set GH_TOKEN.")
        if done.returncode:
            raise HarnessError(
                f"gh pr {args[0]} failed: {done.stderr.decode(errors='replace').strip()}",
                f"See that {self.remote.name} is on GitHub, and what `gh auth status` says.",
            )
        return done.stdout.decode(errors="replace").strip()


def _marked(description: str) -> str:
    return f"{OPENING}\n\n{description}\n{CLOSING}"
