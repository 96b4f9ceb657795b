"""A goal's plan in the user's hands: shown and edited before it runs, or saved as a file."""

import asyncio
import os
import tempfile
from itertools import count
from pathlib import Path

from harness.cli.asking import choose
from harness.cli.streams import complain
from harness.core.errors import HarnessError
from harness.core.tasks import Task
from harness.journal.run_state import RunState
from harness.repo.repository import Repository
from harness.settings.plans import plan_text, read_plan
from harness.ui.page import Page, open_console
from harness.ui.plans import list_plan
from harness.ui.progress import Progress
from harness.ui.text import counted, plain


async def edit_plan(progress: Progress, tasks: list[Task]) -> list[Task]:
    """The tasks to run: none if the user declines."""
    with progress.paused(), tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "plan.yaml")
        file.write_text(plan_text(tasks), encoding="utf-8")
        answer = await _offer(tasks)
        while answer == "edit":
            try:
                await _open_editor(file)
                tasks = read_plan(file)
            except HarnessError as error:  # The file keeps the edit, to be mended.
                complain(error)
                answer = await choose("Go on with this plan?", ("edit", "no"))
            else:
                answer = await _offer(tasks)
    return tasks if answer == "yes" else []


async def _offer(tasks: list[Task]) -> str | None:
    with Page(open_console(stderr=True)) as page:
        page.line()
        list_plan(page, tasks)
        page.gap()
    return await choose(f"Run {counted(len(tasks), 'task')}?", ("yes", "edit", "no"))


async def _open_editor(file: Path) -> None:
    """As for git, the variable holds a shell command."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    child = await asyncio.create_subprocess_exec("sh", "-c", f'{editor} "$@"', editor, file, stdout=2)
    try:
        status = await child.wait()
    finally:
        if child.returncode is None:
            child.terminate()
    if status:
        raise HarnessError(f"The editor {editor!r} exited with status {status}.", "Set EDITOR to another.")


def save_plan(page: Page, state: RunState, repo: Repository) -> None:
    """Under the first name that is free."""
    assert state.planned
    notes = plain("\n".join([f"Goal: {state.options.goal}", *state.planned.decisions]))
    text = "".join(f"# {line}\n" for line in notes.split("\n")) + plan_text(state.planned.tasks)
    names = (Path("plan.yaml" if number == 1 else f"plan-{number}.yaml") for number in count(1))
    file = next(name for name in names if not os.path.lexists(name))
    with file.open("x", encoding="utf-8") as stream:
        stream.write(text)
    onto = ["--onto", state.onto] if state.onto and state.onto != repo.current_branch() else []
    words = ["harness", "run", "--plan", str(file), *onto, *state.policy.flag_words()]
    words += [word for name in state.options.after for word in ("--after", name)]
    page.command(f"The plan is saved as {file}. Run it", words)
