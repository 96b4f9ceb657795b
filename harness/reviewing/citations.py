"""Verifying the files, lines and quotes that an agent cites."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePosixPath

from harness.core.results import AgentResult, Fact, Finding
from harness.core.text import decode
from harness.repo.git import Git
from harness.repo.trees import read_file


def _relative_path(path: str, root: Path) -> str:
    """Return a cited path as git names it. Agents cite `./a`, and absolute paths in their own worktree."""
    cited = PurePosixPath(path.strip())
    return str(cited.relative_to(root) if cited.is_relative_to(root) else cited) if path.strip() else ""


def verify_citations(result: AgentResult, git: Git, commit: str, root: Path) -> AgentResult:
    """Mark each fact and finding as verified or not, by the commit and never by the agent's files.

    A fact's line number is corrected to where its quote is.
    """

    @cache
    def lines(path: str) -> list[str] | None:
        content = read_file(git, commit, path)
        return None if content is None else [decode(line) for line in content.splitlines()]

    def fact(cited: Fact) -> Fact:
        path = _relative_path(cited.path, root)
        line = _line_of_quote(lines(path) or [], cited)
        return cited.model_copy(update={"path": path, "line": line or cited.line, "verified": bool(line)})

    def finding(cited: Finding) -> Finding:
        path = _relative_path(cited.path, root)
        there = (text := lines(path)) is not None and (cited.line is None or 1 <= cited.line <= len(text))
        return cited.model_copy(update={"path": path, "verified": there})

    update = {"facts": [*map(fact, result.facts)], "findings": [*map(finding, result.findings)]}
    return result.model_copy(update=update)


def _line_of_quote(lines: list[str], fact: Fact) -> int | None:
    """Return the line nearest to the cited one on which the quote starts, white space aside."""
    quote, height = " ".join(fact.quote.split()), fact.quote.strip().count("\n") + 1
    if not quote:
        return None
    nearest_first = sorted(range(1, len(lines) + 1), key=lambda line: abs(line - (fact.line or 1)))
    for line in nearest_first:
        if quote in " ".join(" ".join(lines[line - 1 : line - 1 + height]).split()):
            return line
    return None


def missing_artifacts(artifacts: Iterable[str], changed: list[str], root: Path) -> list[str]:
    """Return the artifacts that a writer names and its diff does not have."""
    names = (_relative_path(artifact, root) for artifact in artifacts)
    return [name for name in names if not any(f"{path}/".startswith(f"{name}/") for path in changed)]
