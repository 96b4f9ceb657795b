from pathlib import Path

import typer

from harness.cli.output import print_note


def command() -> None:
    """Write a harness.toml from what this project holds.

    It finds setup, linters, type checks and tests for Python, Node, Go, Rust, Maven, Gradle and make, and
    rules for changelogs, lock files and migrations. It asks nothing and overwrites nothing.

    \b
    Example:
      harness init && harness doctor
    """
    from harness.api.init import draft_settings, save_draft
    from harness.repo.fast_forward import uncommitted
    from harness.repo.repository import Repository

    repo = Repository.find(Path())
    draft = draft_settings(repo)
    typer.echo(draft.text())
    path = save_draft(repo, draft)
    kinds = ", ".join(found.name for found in draft.toolchains if found.name)
    lines = [f"Wrote {path}{f' for {kinds}' if kinds else ''}."]
    if not draft.checks:
        lines.append("No tests that run here were found, so nothing is checked until you set `checks` there.")
    if any(found.doubtful for found in draft.toolchains):
        lines.append(
            "Checks that are slow or may not pass here stand there as comments, each with its reason."
        )
    if not repo.resolve("HEAD") or set(uncommitted(repo.git, untracked=True)) - {path.name}:
        lines.append("Agents start from your last commit, so commit what they should see.")
    lines.append('Next: harness doctor, then: harness run "a task"')
    print_note("\n".join(lines))
