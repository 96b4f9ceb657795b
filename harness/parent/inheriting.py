"""The flags of a run still hold when its tasks are reviewed or merged later, unless the call has its own."""

from collections.abc import Mapping
from dataclasses import replace

from harness.core.options import Options
from harness.parent.sources import Work

STAFF = ("backend", "review_backend", "model", "review_model")


def inherit(
    works: list[Work], options: Options, flags: Mapping[str, object]
) -> tuple[list[Work], Options, Mapping[str, object]]:
    runs = [work.earlier[0] for work in works if work.earlier]
    inherited = {name: run.settings[name] for run in runs for name in STAFF if name in run.options.flags}
    reviewers = [run.options.reviewer for run in runs]
    if not options.reviewer and len(runs) == len(works) and all(one == reviewers[0] for one in reviewers):
        options = options.model_copy(update={"reviewer": reviewers[0]})
    if options.command == "merge" and "checks" not in flags:
        checks = [_checks_of(work) for work in works]
        # `--check` replaces the repository's checks, which it must not do for work that it was not given for.
        if checks[0] is not None and all(one == checks[0] for one in checks):
            inherited["checks"] = checks[0]
        else:
            works = [replace(work, checks=own or ()) for work, own in zip(works, checks, strict=True)]
    return works, options, {**inherited, **flags}


def _checks_of(work: Work) -> list[str] | None:
    run = work.earlier and work.earlier[0]
    checks = run.settings["checks"] if run and "checks" in run.options.flags else None
    return checks if isinstance(checks, list) else None
