"""What `harness overlap` prints."""

from itertools import groupby

from harness.core.wording import counted, format_names
from harness.parent.overlap import Overlap, OverlapReport
from harness.ui.page import Page

MOST_PAIRS = 3


def print_overlaps(found: OverlapReport) -> None:
    with Page() as page:
        if not found.compared:
            page.command("There is no unlanded task or other worktree. Name some", "harness overlap REF...")
            return
        width = min(max((len(one.path) for one in found.overlaps), default=0), 50)
        for (conflict, path), group in groupby(sorted(found.overlaps, key=_verdict), key=_verdict):
            pairs = list(group)
            verdict, style = ("conflict", "red") if conflict else ("clean", "green")
            rule = pairs[0].rule
            for names in _pair_names(pairs):
                page.line(
                    (path.ljust(width), "bold"),
                    (f"  {verdict:8}  ", "yellow" if rule else style),
                    names,
                    (f" (under the rule `{rule}`)" if rule else "", "dim"),
                )
        page.gap()
        conflicts = sum(one.conflict for one in found.overlaps)
        outcome = counted(conflicts, "conflict") if found.overlaps else "no file is changed twice"
        page.line(f"Compared {format_names(found.compared)}, and the tip of {found.onto}: {outcome}.")
        if conflicts:
            page.command(
                "These are git's conflicts. See what would still land", "harness merge --dry-run REF..."
            )


def _verdict(overlap: Overlap) -> tuple[bool, str]:
    """Return a row's sort key. Conflicts come last, where they stay on screen."""
    return overlap.conflict, overlap.path


def _pair_names(pairs: list[Overlap]) -> list[str]:
    """Return a row for each pair, or one for all where many share a file and need no manual merge."""
    if len(pairs) <= MOST_PAIRS or (pairs[0].conflict and not pairs[0].rule):
        return [f"{pair.one} and {pair.other}" for pair in pairs]
    names = {name for pair in pairs for name in (pair.one, pair.other)}
    return [f"{counted(len(pairs), 'pair')} among {format_names(names)}"]
