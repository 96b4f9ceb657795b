"""Memory follows what is shown, however large the change."""

import resource
import sys

import pytest

from tests.support.terminal import Terminal

CAP = 250 * 2**20


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts all allocations against the limit")
@pytest.mark.slow
def test_the_report_of_a_huge_diff_is_small_and_needs_little_memory(project, crew, tmp_path):
    project.branch("p", {"wide.txt": "w" * 3_000_000 + "\nend\n", "z.txt": "123456789\n" * 1_000_000})
    crew.hire()
    project.harness("merge", "p", "--no-review")
    project.harness("report", "--output", tmp_path / "page.html", preexec_fn=capped)
    page = (tmp_path / "page.html").read_text()
    assert len(page) < 500_000 and "+1000000<" in page and "<td>2</td><td>end</td>" in page


def test_a_terminal_shows_a_diff_in_colour_with_the_text_that_git_calls_binary(project, crew):
    crew.hire(r"printf 'echo hidden\n\0' > run.sh")
    crew.run("t", no_merge=True, no_review=True)
    with Terminal(project, "diff", "t") as terminal:
        terminal.finish()
        assert "\x1b[32m+echo hidden" in terminal.raw
