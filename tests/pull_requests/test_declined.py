"""Work whose pull request was closed does not return inside another pull request."""

# ruff: noqa: F811

import pytest

from tests.support.github_server import hub  # noqa: F401
from tests.support.outcomes import refused


@pytest.mark.slow
def test_a_task_on_declined_work_is_proposed_only_together_with_that_work(project, crew, hub):
    crew.run("a", {"id": "b", "after": "a"}, pr=True, no_review=True)
    hub.change(1, state="closed")
    hub.change(2, state="closed")
    hub.git("branch", "-D", hub.pulls[0]["head"])
    assert hub.pulls[0]["url"] in refused(project, "merge", "--pr", "b") and len(hub.pulls) == 2
    project.harness("sync")  # It drops a.
    assert hub.pulls[0]["url"] in refused(project, "merge", "--pr", "b") and len(hub.pulls) == 2
    project.harness("merge", "--pr", "a", "b")
    assert [pull["base"] for pull in hub.pulls[2:]] == ["main", hub.pulls[0]["head"]]
