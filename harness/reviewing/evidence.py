"""What an agent cites is compared with what is there."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePosixPath

from harness.core.results import AgentResult, Fact, Finding
from harness.repo.git import Git
from harness.repo.trees import read_file


def relative(path: str, root: Path) -> str:
    """A cited path as git names it. Agents cite `./a`, and absolute paths in their own worktree."""
    cited = PurePosixPath(path.strip())
    return str(cited.relative_to(root) if cited.is_relative_to(root) else cited) if path.strip() else ""


def marked(result: AgentResult, git: Git, commit: str, root: Path) -> AgentResult:
    """The result with each fact and finding marked, by the commit and never by the agent's files."""

    @cache
    def lines(path: str) -> list[str] | None:
        content = read_file(git, commit, path)
        return None if content is None else [line.decode(errors="replace") for line in content.splitlines()]

    def fact(cited: Fact) -> Fact:
        path = relative(cited.path, root)
        return cited.model_copy(update={"path": path, "verified": _quoted(lines(path) or [], cited)})

    def finding(cited: Finding) -> Finding:
        path = relative(cited.path, root)
        there = (text := lines(path)) is not None and (cited.line is None or 1 <= cited.line <= len(text))
        return cited.model_copy(update={"path": path, "verified": there})

    update = {"facts": [*map(fact, result.facts)], "findings": [*map(finding, result.findings)]}
    return result.model_copy(update=update)


def _quoted(lines: list[str], fact: Fact) -> bool:
    """Whether the quote starts on the cited line, white space aside."""
    quote = " ".join(fact.quote.split())
    if not (quote and fact.line and 1 <= fact.line <= len(lines)):
        return False
    cited = lines[fact.line - 1 : fact.line + fact.quote.strip().count("\n")]
    return quote in " ".join(" ".join(cited).split())


def unfounded(artifacts: Iterable[str], changed: list[str], root: Path) -> list[str]:
    """The artifacts that a writer names and its diff does not have."""
    names = (relative(artifact, root) for artifact in artifacts)
    return [name for name in names if not any(f"{path}/".startswith(f"{name}/") for path in changed)]
