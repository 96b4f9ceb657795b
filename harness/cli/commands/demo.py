import typer

from harness.cli import options

SCRIPTED = "The model's replies are scripted; all else is real. For a real agent, add --model or --backend."


def command(backend: options.Backend = None, model: options.Model = None) -> None:
    """Build four features at once in a throwaway project.

    It needs no key: without --model or --backend, the model's replies are scripted.

    \b
    Example:
      harness demo --backend claude
    """
    from harness.api.runs import prepare
    from harness.cli.demo import ScriptedModel, features, show_outcome, temporary_project
    from harness.cli.runner import run_foreground
    from harness.process.sandbox import unavailable

    wanted = features()
    agents: dict[str, object] = {"backend": backend, "model": model}
    if scripted := backend is None and model is None:
        # Both roles, so that a reviewer in the user's own settings is not called and paid.
        agents = dict.fromkeys(("backend", "review_backend"), ScriptedModel(wanted))
        typer.echo(SCRIPTED)
    typer.echo("Four agents add to a small expense ledger at once, in a temporary folder.\n")
    with temporary_project() as repo:
        call = {"repo": repo.root, "strategy": "squash", **agents}
        request = prepare("run", [feature.task for feature in wanted], call)
        if scripted and request.settings.sandbox == "auto" and unavailable():
            request.settings.sandbox = "off"  # All that it runs comes with this package.
        try:
            run_foreground(request)
        except typer.Exit as end:
            status = end.exit_code
        if status in (0, 1) and not show_outcome(request):
            status = 1
    moot = ", so the commands above do not apply" if status else ""
    typer.echo(f"\nThat project is now deleted{moot}. In one of your own, start with: harness init")
    raise typer.Exit(status)
