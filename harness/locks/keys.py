"""Which lease a path takes."""

from collections.abc import Iterable, Sequence

from harness.core.patterns import matches


def lease_key(locked: Sequence[str], path: str) -> str | None:
    """The folder or file that a `lock` pattern matched, so `migrations/` gives each app one lease."""
    if not locked or not matches(locked, path):
        return None
    folders = (path[: index + 1] for index, letter in enumerate(path) if letter == "/")
    return next((folder for folder in folders if matches(locked, folder)), path)


def lease_keys(locked: Sequence[str], paths: Iterable[str]) -> set[str]:
    return {key for path in paths if (key := lease_key(locked, path))} if locked else set()


def declared_keys(locked: Sequence[str], writes: Sequence[str], tracked: Iterable[str]) -> set[str]:
    """The leases that a task's `writes` covers, whether or not their paths exist yet."""
    named = [pattern.removeprefix("./").lstrip("/") for pattern in (*writes, *locked) if pattern[:1] != "!"]
    # A pattern stands for a path that it would match. Without its slash, a name may still be a folder.
    examples = [name if lease_key(locked, name) else f"{name}/" for name in named]
    keys = lease_keys(locked, (path for path in (*tracked, *examples) if matches(writes, path)))
    return {key for key in keys if not set(key) & set("*?[")}
