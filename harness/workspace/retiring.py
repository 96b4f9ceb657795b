"""The end of a worktree's use: save, tear down, and only then shelve or remove it."""

from contextlib import suppress
from dataclasses import dataclass

from harness.core.errors import HarnessError
from harness.core.threads import in_thread
from harness.workspace import shelf
from harness.workspace.checkout import Checkout
from harness.workspace.contents import Snapshot
from harness.workspace.records import write_json
from harness.workspace.worktree import Worktree


@dataclass(frozen=True)
class Retirement:
    saved: str | None = None
    """The ref that has what was unsaved."""
    kept: str | None = None
    """Why the worktree is still there."""


async def retire(worktree: Worktree, reuse: bool) -> Retirement:
    checkout, saved = worktree.checkout, None
    try:
        if checkout.record.holds_work:
            saved, reason = await in_thread(save_all, checkout)
            if reason:
                return Retirement(saved, reason)
        reuse = reuse and checkout.path.is_dir() and not checkout.path.is_symlink()
        if checkout.record.teardown:
            await in_thread(_recreate, checkout)
            with suppress(OSError):  # A full disk must not keep what would free it.
                await worktree.setup.undo()
        await in_thread(_put_away, checkout, reuse)
    except HarnessError as error:
        return Retirement(saved, f"its state is unknown. {error.message}")
    except OSError as error:
        return Retirement(saved, f"its state is unknown. {error}")
    return Retirement(saved)


def save_all(checkout: Checkout) -> tuple[str | None, str | None]:
    """The ref of what was unsaved, and a reason if the worktree must stay even so."""
    if checkout.path.is_dir():
        snapshot = checkout.snapshot()
    elif checkout.linked.git_dir.is_dir():
        snapshot = Snapshot(checkout.repo.tree(checkout.head()), [])  # HEAD may be on no branch.
    else:
        return None, None
    saved = checkout.save(snapshot.tree)
    if checkout.record.branch and checkout.path.is_dir():
        bookmark = checkout.records.bookmark(checkout.record.branch)
        if saved:
            write_json(bookmark, saved, durable=True)
        else:
            bookmark.unlink(missing_ok=True)
    if snapshot.left_out:
        folders = ", ".join(str(checkout.path / folder) for folder in snapshot.left_out)
        return saved, f"no ref can hold the changes in the submodule or nested repository {folders}."
    if checkout.path == checkout.repo.root:
        return saved, "this command was started in it."
    if moved := checkout.linked.moved():
        return saved, f"it was moved to {moved}."
    return saved, None


def _recreate(checkout: Checkout) -> None:
    """Teardown needs a folder to run in, and perhaps its files."""
    if not checkout.path.exists():
        checkout.path.mkdir(parents=True)
        with suppress(HarnessError, OSError):
            checkout.linked.relist()
            checkout.switch("--detach", checkout.head())


def _put_away(checkout: Checkout, reuse: bool) -> None:
    if reuse:
        with suppress(HarnessError, OSError):
            return shelf.shelve(checkout)
    return shelf.discard(checkout)
