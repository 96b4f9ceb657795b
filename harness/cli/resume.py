from harness.cli import options


def command(run: options.Run = None, detach: options.Detach = False, json: options.Json = False) -> None:
    """Go on with a run that was stopped or died.

    Finished steps are not repeated, and the run keeps its options. A finished run prints its report.

    \b
    Example:
      harness resume
    """
    from harness.cli.starting import resume

    resume(run, detached=detach, form="json" if json else "text")
