"""What the shell offers for an argument. Outside a repository, that is nothing."""

from harness.core.errors import HarnessError


def tasks() -> list[str]:
    return _known(tasks=True)


def runs() -> list[str]:
    return _known(runs=True)


def runs_and_tasks() -> list[str]:
    return _known(runs=True, tasks=True)


def branches() -> list[str]:
    return _known(branches=True)


def tasks_and_branches() -> list[str]:
    return _known(tasks=True, branches=True)


def _known(*, runs: bool = False, tasks: bool = False, branches: bool = False) -> list[str]:
    from harness.cli.looking import look
    from harness.journal.runs import run_ids
    from harness.journal.tasks import open_names, task_ids

    try:
        with look() as (repo, journal):
            names = [
                *(run_ids(journal) if runs else ()),
            ]
            names += [*task_ids(journal), *open_names(journal)] if tasks else []
            names += repo.branches() if branches else []
    except (HarnessError, OSError):
        return []
    return list(dict.fromkeys(names))
