"""The gate's third question: was it refused?"""

import pytest

from tests.support.outcomes import attempt, files


def refused_by_a_commit_hook(project, crew):
    project.write({".git/hooks/pre-commit": "#!/bin/sh\ntest ! -e refused\n"})
    (project.path / ".git/hooks/pre-commit").chmod(0o755)
    crew.hire("echo no > refused; git add refused; git commit -q --no-verify -m Mine", max_rework=0)
    return crew.plan("t")


def refused_for_a_path_outside_its_writes(project, crew):
    crew.hire("echo yes > allowed; echo no > refused", max_rework=0)
    return crew.plan({"id": "t", "writes": ["allowed"]})


def refused_for_a_link_into_the_checkout(project, crew):
    crew.hire(f"ln -sf '{project.path}/a.txt' refused", max_rework=0)
    return crew.plan("t")


@pytest.mark.xfail(strict=True, reason="only run asks the guards and hooks, so merge lands what they refused")
@pytest.mark.parametrize(
    "plan",
    [refused_by_a_commit_hook, refused_for_a_path_outside_its_writes, refused_for_a_link_into_the_checkout],
)
def test_a_refusal_by_a_guard_or_a_hook_stands_until_a_person_approves(project, crew, plan):
    project.harness("run", "--plan", plan(project, crew), status=1)
    for options in ([], ["--no-review"]):
        merged = attempt(project, "merge", "t", *options)
        assert "refused" not in files(project)
        assert merged.status != 0 and "harness approve" in merged.text
    project.harness("approve", "t")
    project.harness("merge", "t")
    assert "refused" in files(project)
