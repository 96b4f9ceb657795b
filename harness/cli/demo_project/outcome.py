"""What the demo's run caught and left, read from its journal and its repository."""

from collections.abc import Iterable, Iterator
from contextlib import closing

from harness.api.doctor import check_head
from harness.core import events
from harness.core.clock import run_loop
from harness.journal.store import Journal
from harness.parent.request import RunRequest
from harness.ui.page import Page


def show_outcome(request: RunRequest) -> bool:
    """True when the final tree passes its tests."""
    repo = request.repo
    with closing(Journal(repo.state)) as journal:
        caught = list(_caught(event for _, event in journal.events(request.state.id)))
    checks = run_loop(check_head(repo, request.settings))
    sections = {
        "Caught on the way": "\n".join(caught),
        "The history of main": repo.git("log", "--format=%h %s"),
        "Its migrations": repo.git("ls-tree", "--name-only", "HEAD:migrations").replace("\n", "  "),
        **{f"Its tests: {check.command}": check.output for check in checks},
    }
    with Page() as page:
        for title, text in sections.items():
            if text:
                page.line()
                page.line((title, "bold"))
            for line in text.split("\n"):
                if line.strip("-=. "):
                    page.line(line, indent=2)
    return all(check.passed for check in checks)


def _caught(story: Iterable[events.Event]) -> Iterator[str]:
    claims = {}
    for event in story:
        match event:
            case events.Answered():
                claims[event.task] = event.result.summary.partition("\n")[0][:80]
            case events.Checked():
                for check in (check for check in event.checks if not check.passed):
                    cause = next(
                        (line for line in check.output.split("\n") if "Error: " in line), "a failure"
                    )
                    yield f'{event.task} said "{claims[event.task]}" The check said: {cause}'
            case events.Reviewed():
                for finding in (finding for review in event.reviews for finding in review.findings):
                    yield f"{event.task}'s reviewer, at {finding.place}: {finding.message}"
