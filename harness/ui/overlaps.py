"""The table of `harness overlap`."""

from harness.parent.comparing import Survey
from harness.ui.page import Page


def print_survey(found: Survey) -> None:
    with Page() as page:
        if not found.compared:
            page.command("There is no unlanded task or other worktree. Name some", "harness overlap REF...")
            return
        width = min(max((len(one.path) for one in found.overlaps), default=0), 50)
        for one in sorted(found.overlaps, key=lambda one: one.path):
            verdict, style = ("conflict", "red") if one.conflict else ("clean", "green")
            page.line(
                (one.path.ljust(width), "bold"),
                (f"  {verdict:8}  ", "yellow" if one.rule else style),
                f"{one.one} and {one.other}",
                (f" (under the rule `{one.rule}`)" if one.rule else "", "dim"),
            )
        page.gap()
        outcome = "." if found.overlaps else ": no file is changed twice."
        page.line(f"Compared {', '.join(found.compared)} and the tip of {found.onto}{outcome}")
        if any(one.conflict for one in found.overlaps):
            page.command(
                "These are git's conflicts. See what would still land", "harness merge --dry-run REF..."
            )
