"""Words in a commit message on which GitHub or GitLab act: those that close an issue, and those that skip CI.

Reviewers do not see a writer's commit message, so it may contain only the directives that the user's own
prompt asks for.
"""

import re

_ISSUE = r"(?:[\w.-]+(?:/[\w.-]+)*)?#\d+|GH-\d+|https?://\S+/(?:issues|pull)/\d+"
_CLOSING = re.compile(
    r"\b(?:(?:clos|resolv)(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|implement(?:s|ed|ing)?):?\s+(?:issues?\s+)?"
    rf"(?P<issues>(?:{_ISSUE})(?:(?:,? +and +|, *| +)(?:{_ISSUE}))*)",
    re.IGNORECASE,
)
_NAMED = re.compile(r"(?:#|\bGH-|\bissues?[ /]|/pull/)(\d+)", re.IGNORECASE)
_SKIP = re.compile(
    r"\[(skip[ -]ci|ci[ -]skip|no ci|skip actions|actions skip)\]|^(skip-checks: ?true)", re.I | re.MULTILINE
)


def without_directives(message: str, asked: str) -> str:
    """Disable the directives that are not in the user's text `asked`, by putting them in parentheses."""

    def closing(found: re.Match[str]) -> str:
        if set(_NAMED.findall(found["issues"])) <= set(_NAMED.findall(asked)):
            return found[0]
        return f"{found[0].removesuffix(found['issues'])}({found['issues']})"

    message = _CLOSING.sub(closing, message)
    return message if _SKIP.search(asked) else _SKIP.sub(lambda found: f"({found[1] or found[2]})", message)
