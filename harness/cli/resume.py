from typing import Annotated

from typer import Argument

from harness.cli import options


def command(
    run: Annotated[str | None, Argument(metavar="[RUN]", help="Default: the latest.")] = None,
    json: options.Json = False,
) -> None:
    """Go on with a run that was stopped or died. Finished steps are not repeated.

    \b
    Example:
      harness resume
    """
    from harness.api.calls import prepare_resume
    from harness.cli.attending import attend

    attend(prepare_resume(run), as_json=json)
