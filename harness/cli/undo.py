from typing import Annotated

import typer


def command(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="Default: the latest run or merge.")
    ] = None,
) -> None:
    """Take back what a run landed. The work can be merged again.

    The branch is moved back when nothing came after and nothing was pushed. Otherwise each landing is
    reverted.

    \b
    Example:
      harness undo
    """
    import shlex
    from contextlib import closing
    from pathlib import Path

    from harness.core.clock import run_loop
    from harness.journal.store import Journal
    from harness.landing.undo import NotUndone, undo_run
    from harness.repo.repository import Repository
    from harness.ui.text import plain

    repo = Repository.find(Path())
    with closing(Journal.existing(repo.state)) as journal:
        try:
            done = run_loop(undo_run(repo, journal, run))
        except NotUndone as error:
            typer.echo(plain(str(error)), err=True)
            raise typer.Exit(1) from None
    if done.new == done.old:
        how = f"{done.branch} no longer had them, and stays at {done.old[:12]}"
    elif done.why_reverted:
        how = f"Reverted on {done.branch}, as {done.why_reverted}"
    else:
        how = f"Moved {done.branch} back to {done.new[:12]}"
    onto = [] if repo.current_branch() == done.branch else ["--onto", done.branch]
    typer.echo(plain(f"Undid the landings of run {done.run}: {', '.join(done.tasks)}. {how}."))
    typer.echo(f"The old tip is kept as {done.saved}")
    typer.echo(plain(f"To land them again: harness merge {shlex.join([*done.tasks, *onto])}"))
