from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from harness.api.clean import Cleaning, Leftover
    from harness.repo.repository import Repository

DAY = 24 * 60 * 60


def command(
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the same list, and change nothing.")
    ] = False,
    expire: Annotated[
        int | None,
        typer.Option(metavar="DAYS", min=0, help="Also delete saved work that is older than this, for good."),
    ] = None,
) -> None:
    """Remove the worktrees and landed branches of finished runs. Unsaved work is saved first.

    \b
    Example:
      harness clean --dry-run
    """
    from contextlib import closing
    from pathlib import Path

    from harness.api.clean import Cleaning
    from harness.core.clock import run_loop
    from harness.journal.store import Journal
    from harness.repo.repository import Repository
    from harness.settings.reader import read_settings
    from harness.workspace import inventory
    from harness.workspace.files import SAVED
    from harness.workspace.pool import Pool

    repo = Repository.find(Path())
    pool = Pool(repo, read_settings(repo.inputs, {}), "clean", lambda text: _say(text, err=True))
    # Before anything is removed, so that what this command saves is never what it deletes.
    expired = [] if expire is None else _expire(repo, expire, dry_run)
    with closing(Journal.existing(repo.state)) as journal:
        if not (run_loop(_clean(Cleaning(repo, journal, pool, dry_run))) or expired):
            _say("There is nothing to clean.")
    if saved := [one for one in inventory.saved(repo) if one.ref not in expired]:
        _say(f"Refs with saved work: {len(saved)}. List them with: git for-each-ref {SAVED}")


async def _clean(cleaning: "Cleaning") -> bool:
    """False when there was nothing."""
    found = False
    async for leftover in cleaning.leftovers():
        _show(leftover, cleaning.dry_run)
        found = True
    return found


def _expire(repo: "Repository", days: int, dry_run: bool) -> list[str]:
    import time

    from harness.api.clean import Leftover
    from harness.workspace import inventory

    old = [one for one in inventory.saved(repo) if one.time <= time.time() - days * DAY]
    if not dry_run:
        inventory.expire(repo, old)
    for one in old:
        _show(Leftover("saved", one.ref, f"was {one.commit[:12]}"), dry_run)
    return [one.ref for one in old]


def _show(leftover: "Leftover", dry_run: bool) -> None:
    from rich.filesize import decimal

    done, planned = ("kept", "would keep") if leftover.kept else ("removed", "would remove")
    facts = leftover.state if leftover.size is None else f"{leftover.state}, {decimal(leftover.size)}"
    why = f": {leftover.kept}" if leftover.kept else ""
    _say(f"{planned if dry_run else done} {leftover.kind} {leftover.name} ({facts}){why}")
    if leftover.saved:
        _say(f"  Its work is saved. Get it back with: git switch -c rescued {leftover.saved}")


def _say(text: str, err: bool = False) -> None:
    from harness.ui.text import plain

    typer.echo(plain(text), err=err)
