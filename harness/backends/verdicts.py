"""Tells a reviewer's own approval from one that it only printed from the change under review."""

from functools import lru_cache
from typing import Any

from harness.core.agents import TaskEnvelope
from harness.core.contract import last_result, parse_result
from harness.core.errors import HarnessError
from harness.core.results import AgentResult
from harness.core.threads import in_thread
from harness.repo.diffs import PIECE
from harness.repo.git import Git


async def own_result(envelope: TaskEnvelope, data: dict[str, Any], output: str) -> AgentResult:
    """Parse the result that was found in `output`. Raises `HarnessError` for a misfit or a quoted approval.

    An approval is not the reviewer's own if the change holds the same line, or if an older file does and the
    reviewer went on after it.
    """
    result = parse_result(envelope.role, data)
    if result.verdict != "approve":
        return result
    last_line = output.strip().removesuffix("```").rstrip().rpartition("\n")[2]
    ends_with_it = last_result(last_line) == data
    if await in_thread(_is_quoted, envelope, data, whole_tree=not ends_with_it):
        raise HarnessError(
            "The approval is a line that also stands in the files or commits under review, so it may be a "
            "quote. Give the result a `summary` of your own, and print it last."
        )
    return result


def _is_quoted(envelope: TaskEnvelope, data: dict[str, Any], *, whole_tree: bool) -> bool:
    site = envelope.site
    if not (site.git_dir and (base := site.env.get("HARNESS_BASE"))):
        return False
    git = Git(site.path, site.git_dir)
    head = git("rev-parse", "HEAD")
    if data in _results_of_change(git, base, head):
        return True
    if not whole_tree:
        return False
    found = git.run(
        "grep", "-h", "--text", "--no-line-number", "--no-column", "-F", '"approve"', head, ok=(0, 1)
    )
    return any(last_result(line) == data for line in found.stdout.decode(errors="replace").split("\n"))


@lru_cache(maxsize=64)
def _results_of_change(git: Git, base: str, head: str) -> list[dict[str, Any]]:
    """Return the results that are a line of these commits' messages, or of a file that they touch."""
    options = ("-p", "--diff-merges=separate", "--text", "--no-ext-diff", "--no-textconv", "--no-renames")
    results = []
    with git.stream("log", *options, "--unified=1000000", "--format=%B", f"{base}..{head}", "--") as output:
        while line := output.readline(16 * PIECE):
            if result := last_result(line.decode(errors="replace").lstrip("+- ")):
                results.append(result)
    return results
