"""Reads the new comments and failed CI jobs of a pull request. All of it blocks."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any
from urllib.parse import quote

from harness.process.redaction import redact
from harness.pull_requests.gh import Api, Refused
from harness.pull_requests.github import PullRequest, visible
from harness.repo.history import CONTROL

COMMENT_LIMIT = 10_000
LOG_LIMIT = 8_000
MAX_COMMENTS = 50
MAX_EARLIER = 3
MAX_LOGS = 5
"""The most logs fetched in one `sync`. The jobs of a matrix mostly fail for one cause."""
_TIME_OR_COLOUR = re.compile(r"^\ufeff?\d{4}-[\d-]+T[\d:.]+Z |\x1b\[[\d;]*[A-Za-z]", re.MULTILINE)


@dataclass(frozen=True)
class Item:
    """A comment or a failed job."""

    key: str
    url: str
    heading: str
    text: str = ""
    answers: str = ""
    """The earlier comments of a reply's thread."""


@dataclass
class News:
    """What a pull request has that its task has not seen."""

    comments: list[Item] = field(default_factory=list)
    withheld: list[Item] = field(default_factory=list)
    """The comments of people who are not known to have write access."""
    failures: list[Item] = field(default_factory=list)


def read_news(api: Api, pull: PullRequest, seen: Collection[str], say: Callable[[str], None]) -> News:
    """Return the comments, and the failed jobs of its present commit, whose keys are not among `seen`."""
    news, may_write = News(), cache(partial(_may_write, api))
    threads: defaultdict[int, list[Any]] = defaultdict(list)

    def is_trusted(comment: Any) -> bool:
        return comment.get("author_association") == "OWNER" or may_write(comment["user"]["login"])

    sent = {key.partition(" ")[0] for key in seen}
    for name, comment in _comments(api, pull.number):
        user, text = comment["user"], _text(comment)
        if not (text and user):
            continue
        # Only comments on lines have threads. Each reply names the first comment of its own.
        thread = threads[comment.get("in_reply_to_id") or comment["id"]] if "path" in comment else []
        key = f"{name} {_digest(comment)}"
        # Earlier releases stored only the name, which leaves no way to notice an edit.
        if key not in seen and name not in seen and user["type"] != "Bot":
            edited = " (edited)" if name in sent else ""
            item = Item(key, comment["html_url"], f"{user['login']}{edited}{_place(comment)}", text)
            if is_trusted(comment):
                news.comments.append(replace(item, answers=_answered(thread, is_trusted)))
            else:
                news.withheld.append(item)
        thread.append(comment)
    if later := news.comments[MAX_COMMENTS:]:
        say(f"{len(later)} further comments on {pull.url} wait for the next sync.")
        del news.comments[MAX_COMMENTS:]
    for kind, read in (("check runs", _failed_jobs), ("commit statuses", _failed_statuses)):
        try:
            news.failures += read(api, pull.commit, seen)
        except Refused as error:  # A token needs a right of its own for each.
            say(f"The {kind} of {pull.url} cannot be read. {error.message}")
    return news


def _comments(api: Api, number: int) -> Iterator[tuple[str, Any]]:
    """Yield the reviews and comments, each with its name. The text of an approval is skipped."""
    reviews = list(api.pages(f"pulls/{number}/reviews"))
    drafts = {review["id"] for review in reviews if review["state"] == "PENDING"}
    for review in reviews:
        if review["state"] in ("COMMENTED", "CHANGES_REQUESTED"):
            yield f"review-{review['id']}", review
    for comment in api.pages(f"pulls/{number}/comments"):
        if comment["pull_request_review_id"] not in drafts:
            yield f"line-{comment['id']}", comment
    for comment in api.pages(f"issues/{number}/comments"):
        yield f"comment-{comment['id']}", comment


def _digest(comment: Any) -> str:
    """Return a digest of a comment's words, so that an edit makes it new."""
    words = " ".join(visible(comment.get("body")).split())
    return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:12]


def _text(comment: Any) -> str:
    text = redact(visible(comment.get("body")))
    return text if len(text) <= COMMENT_LIMIT else f"{text[:COMMENT_LIMIT]}\n[The comment is cut here.]"


def _answered(thread: list[Any], is_trusted: Callable[[Any], bool]) -> str:
    """Quote a thread's first and latest comments. A bot is the repository's own, and a stranger is not."""
    quotes = []
    for comment in [*thread[:1], *thread[1:][-MAX_EARLIER:]]:
        shown = comment["user"]["type"] == "Bot" or is_trusted(comment)
        text = _text(comment) if shown else "[Left out: its author is not known to have write access.]"
        quotes.append(f"{comment['user']['login']}:\n{text}")
    return "\n\n".join(quotes)


def _place(comment: Any) -> str:
    if "path" not in comment:
        return ""
    path = visible(comment["path"])
    if line := comment.get("line"):
        return f", on {path}:{line}"
    return f", on {path}"


def _may_write(api: Api, login: str) -> bool:
    """Whether a person has write access. A comment's own `MEMBER` or `COLLABORATOR` includes readers."""
    try:
        return api.get(f"collaborators/{quote(login)}/permission")["permission"] in ("admin", "write")
    except Refused as error:
        if error.status not in (403, 404):
            raise
        return False


def _failed_jobs(api: Api, commit: str, seen: Collection[str]) -> list[Item]:
    found: list[Item] = []
    for job in api.pages(f"commits/{commit}/check-runs", "check_runs"):
        if job["conclusion"] in ("failure", "timed_out") and (key := f"job-{job['id']}") not in seen:
            log = _log(api, job) if len(found) < MAX_LOGS else ""
            found.append(Item(key, job["html_url"] or "", visible(job["name"]), log))
    return found


def _failed_statuses(api: Api, commit: str, seen: Collection[str]) -> list[Item]:
    """Return the failures that services such as Jenkins report. GitHub lists each one's latest status."""
    found = []
    for status in api.pages(f"commits/{commit}/status", "statuses"):
        if status["state"] in ("failure", "error") and (key := f"status-{status['id']}") not in seen:
            url = visible(status["target_url"])
            text = f"{visible(status['description'])}\n{url}".strip()
            found.append(Item(key, url, visible(status["context"]), text))
    return found


def _log(api: Api, job: Any) -> str:
    """Return the end of a job's log up to its last error, or else the job's own summary."""
    text = "\n".join(filter(None, map(job["output"].get, ("title", "summary", "text"))))
    if (job["app"] or {}).get("slug") == "github-actions":
        with suppress(Refused):  # Logs expire.
            text = api.request("GET", f"actions/jobs/{job['id']}/logs").text
    before, mark, after = text.rpartition("##[error]")
    if mark:  # What follows is the runner's clearing up.
        text = before + mark + after.partition("\n")[0]
    return CONTROL.sub("", _TIME_OR_COLOUR.sub("", redact(text)[-2 * LOG_LIMIT :]))[-LOG_LIMIT:].strip()
