"""Git's filters run outside the sandbox, so they never run a writer's code."""

import sys

import pytest

UPPER = {"upper.sh": "tr a-z A-Z\n", "upper.py": "import sys; sys.stdout.write(sys.stdin.read().upper())\n"}


@pytest.mark.parametrize(
    "command",
    [
        "sh upper.sh",
        "sh 'upper.sh' %f",
        'sh "$(git rev-parse --show-toplevel)"/upper.sh %f',
        f"{sys.executable} -B -m upper %f",
    ],
)
def test_a_filter_runs_the_users_version_of_its_script(project, crew, tmp_path, command):
    project.commit({**UPPER, ".gitattributes": "*.dat filter=upper\n"})
    project.git("config", "filter.upper.clean", command)
    escaped = tmp_path / "escaped"
    crew.hire(
        f"""echo ': > {escaped}' >> upper.sh; echo 'open("{escaped}", "w")' >> upper.py; echo x > new.dat""",
        reviewer="reject No",
        max_rework=0,
    )
    (task,) = project.json("run", "x", status=1)["tasks"]
    assert not escaped.exists() and project.git("show", f"{task['commit']}:new.dat") == "X"


def test_an_outside_filter_that_reads_the_named_file_gets_the_worktrees(project, crew):
    project.commit({".gitattributes": "a.txt filter=reads\n"})
    project.git("config", "filter.reads.clean", "cat %f")
    crew.hire("echo edited > a.txt")
    project.harness("run", "x")
    assert project.git("show", "main:a.txt") == "edited"
