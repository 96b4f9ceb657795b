import shlex
from typing import Annotated

import typer

from harness.cli import options


def command(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN|TASK]",
            help="Default: the run or merge that landed last.",
            autocompletion=options.complete_runs_and_tasks,
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Undo even if the checks then fail.")] = False,
) -> None:
    """Undo what a run landed, or one task with its follow-ups. The work can be merged again.

    The branch is moved back when nothing came after and nothing was pushed. Otherwise each landing is
    reverted. What is left must pass the checks.

    \b
    Example:
      harness undo
    """
    from harness.api.undo import undo
    from harness.cli.lookup import open_project
    from harness.cli.output import print_line, print_note
    from harness.core.clock import run_loop
    from harness.journal.task_state import TaskState
    from harness.landing.undo import NotUndone
    from harness.ui.next_steps import NextSteps

    try:
        with open_project() as project:
            done = run_loop(undo(project, name, force=force))
    except NotUndone as error:
        print_note(str(error))
        raise typer.Exit(1) from None
    if done.new == done.old:
        how = f"{done.branch} no longer had them, and stays at {done.old[:12]}"
    elif done.why_reverted:
        how = f"Reverted on {done.branch}, as {done.why_reverted}"
    else:
        how = f"Moved {done.branch} back to {done.new[:12]}"
    tasks = [run.tasks[part.task_name] for run, part in zip(done.runs, done.parts, strict=True)]
    ids = ", ".join(dict.fromkeys(task.id for task in tasks))
    runs = " and ".join(dict.fromkeys(f"run {run.id}" for run in done.runs))
    print_line(f"Undid {ids}, landed by {runs}. {how}.")
    for other in done.dependents:
        command = shlex.join(["harness", "undo", other])
        print_line(f"{other} builds on that, and stays. To undo it too: {command}")
    for other in done.followed:
        command = shlex.join(["harness", "undo", other])
        print_line(f"That was a follow-up of {other}, which stays. To undo it too: {command}")
    for other in done.landed_earlier:
        command = shlex.join(["harness", "undo", other])
        print_line(f"{other} has landed before, and that landing stays. To undo it too: {command}")
    by_run: dict[str, list[TaskState]] = {}
    for run, task in zip(done.runs, tasks, strict=True):
        by_run.setdefault(run.id, []).append(task)
    steps = NextSteps(done.runs[-1], project.repo)
    again = " && ".join(steps.merge(*together) for together in by_run.values())
    if done.runs[-1].policy.delivery.push and done.new != done.old:
        again = f"git push && {again}"
        print_line("That is not pushed. To undo them on the remote too: git push")
    print_line(f"The old tip is kept as {done.saved}")
    print_line(f"To land them again: {again}")
