import json
import os
import re
import sys

import pytest

from tests.support.terminal import Terminal


def test_showing_needs_no_run_and_makes_no_journal(project):
    assert "harness run" in project.harness("status").stdout
    assert project.json("status")["tasks"] == []
    assert project.json("overlap")["overlaps"] == []
    assert not (project.path / ".git/harness/journal.sqlite").exists()


def test_an_unknown_task_or_run_lists_the_near_ones(project, crew):
    crew.hire()
    run = crew.run("invoice").report.run
    for verb in ("diff", "log", "path", "stop", "approve"):
        assert "Did you mean 'invoice'?" in project.harness(verb, "invoce", status=2).stderr
    assert run in project.harness("status", run[:-1], status=2).stderr
    assert re.search(r"harness diff \w+/invoice", project.harness("path", "invoice", status=2).stderr)


@pytest.mark.slow
def test_an_agents_escapes_reach_no_terminal_and_any_locale_shows_the_rest(project, crew):
    crew.hire(r"printf 'caf\303\251 \033]0;title\007\n' | tee t.txt", reviewer="reject 'café'", max_rework=0)
    crew.run("t")
    for verb in ("diff", "log"):
        with Terminal(project, verb, "t") as terminal:
            assert r"\x1b]0;title\x07" in terminal.finish() and "\x07" not in terminal.raw
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert r"caf\xe9" in project.harness("status", env=ascii_only).stdout
    report = json.loads(project.harness("status", "--json", env=ascii_only).stdout)
    assert report["tasks"][0]["reviews"][0]["findings"][0]["message"] == "café"


def test_overlap_compares_tasks_worktrees_and_the_tip(project, crew, tmp_path):
    crew.hire({"t": "echo T > a.txt", "u": "echo U > b.txt"})
    crew.run("t", "u", no_merge=True, no_review=True)
    project.git("worktree", "add", "-q", "-b", "side", tmp_path / "side")
    (tmp_path / "side/a.txt").write_text("uncommitted\n")
    project.commit({"b.txt": "moved\n"})
    found = {
        (one["path"], one["one"], one["other"], one["conflict"])
        for one in project.json("overlap")["overlaps"]
    }
    assert found == {("a.txt", "side", "t", True), ("b.txt", "u", "main", True)}
    text = project.harness("overlap", "t", "u").stdout
    assert re.search(r"b.txt +conflict +u and main", text) and "a.txt" not in text


def test_agents_lists_sources_effective_tools_overrides_and_problems(project):
    project.write(
        {
            ".harness/agents/reviewer.md": "---\nrole: reviewer\ntools: [read, write]\n---\nBe strict.",
            ".harness/agents/broken.md": "---\ntools: [raed]\n---\nText.",
        }
    )
    text = project.harness("agents").stdout
    assert re.search(r"source: .*\.harness/agents/reviewer.md\n +overrides: built-in\n +tools: read\n", text)
    assert re.search(r"problem: .*broken.md.*raed", text) and "implementer" in text


def test_review_prints_its_findings_for_ci(project, crew):
    crew.hire(reviewer="reject 'Not so'")
    project.write({"a.txt": "uncommitted\n"})
    assert "file=a.txt,line=1" in project.harness("review", "--format", "github", status=1).stdout
    sarif = json.loads(project.harness("review", "--format", "sarif", status=1).stdout)
    assert "Not so" in sarif["runs"][0]["results"][0]["message"]["text"]
    assert "harness approve" not in project.harness("status").stdout  # It would cover another commit.


@pytest.mark.slow
def test_a_diff_into_a_pipe_applies_whatever_its_bytes(project, crew, tmp_path):
    crew.hire(r"printf 'caf\351\r\n' > a.txt; printf '\0\1\377' > image")
    commit = crew.run("t", no_merge=True, no_review=True)["t"].commit
    with (tmp_path / "patch").open("wb") as file:
        assert project.start("diff", "t", stdout=file, stderr=None).wait() == 0
    project.git("apply", "--index", "--whitespace=nowarn", tmp_path / "patch")
    assert project.git("write-tree") == project.git("rev-parse", f"{commit}^{{tree}}")


@pytest.mark.skipif(sys.platform == "darwin", reason="its file systems refuse such a name")
def test_a_name_that_is_not_utf8_is_refused_with_the_cause(project, crew):
    crew.hire()
    name = os.fsdecode(b"caf\xe9")
    assert "no task" in project.harness("diff", name, status=2).stderr
    project.branch(name, {"new.txt": ""})
    for call in (["merge", name], ["run", "t", "--onto", name]):
        assert "not UTF-8" in project.harness(*call, status=2).stderr
