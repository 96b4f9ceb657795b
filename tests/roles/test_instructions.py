"""Agents get a project's instructions from wherever Claude Code and Codex find them."""

import re

import pytest

from harness.repo.repository import Repository
from harness.roles.catalog import Catalog
from tests.support.scripted_agent import call
from tests.support.scripted_model import DONE, ScriptedAgents


def words(text):
    """The marks of the files that a text holds, in order."""
    return re.findall(r"\bRULE-(\w+)", text)


def test_every_agent_gets_the_roots_files_with_their_imports_once(project, crew):
    crew.hire(checks=["true"])
    project.commit(
        {
            "AGENTS.md": "RULE-agents @CLAUDE.md and ask @someone.",
            "CLAUDE.md": "RULE-claude See @docs/my\\ style.md#top, not `@code.md`.\n```\n@code.md\n```",
            "docs/my style.md": "RULE-style @../AGENTS.md @loop.md.",
            "docs/loop.md": "RULE-loop @loop.md",
            "code.md": "RULE-code",
            ".claude/CLAUDE.md": "RULE-inner",
            ".claude/rules/git/commits.md": "RULE-commits",
            ".gitignore": "CLAUDE.local.md\n",
        }
    )
    project.write({"CLAUDE.local.md": "RULE-local"})
    assert project.json("run", "--plan", crew.plan("x"))["warnings"] == []
    for role in ("implementer", "reviewer"):
        [prompt] = crew.prompts("x", role)
        assert words(prompt) == ["agents", "claude", "style", "loop", "inner", "local", "commits"]


def test_an_override_takes_the_place_of_agents_md_unless_it_is_empty(project):
    files = {"AGENTS.md": "RULE-plain", "AGENTS.override.md": "RULE-over"}
    project.commit(files | {"a/AGENTS.md": "RULE-a", "a/AGENTS.override.md": "\n"})
    catalog = Catalog.read(Repository.find(project.path).inputs)
    assert words(catalog.instructions) == ["over"]
    assert [one.text for one in catalog.local_instructions] == ["RULE-a"]


LOCAL = {
    "pay/AGENTS.md": "RULE-pay @../docs/money.md",
    "docs/money.md": "RULE-money",
    "pay/cards/CLAUDE.md": "RULE-cards",
    "payroll/AGENTS.md": "RULE-payroll",
    ".claude/rules/web.md": '---\npaths:\n  - "**/*.{ts,tsx}"\n---\nRULE-web',
}


@pytest.mark.parametrize(
    ("writes", "writer"),
    [(["pay", "ui/"], ["pay", "money"]), (["/pay/*.py", "*.tsx"], ["web", "pay", "money"])],
)
def test_a_folders_instructions_reach_those_who_work_there(project, crew, writes, writer):
    crew.hire("echo 1 > pay/a.py; mkdir ui; echo 1 > ui/a.tsx")
    project.commit(LOCAL)
    project.harness("run", "--plan", crew.plan({"id": "x", "writes": writes}))
    [prompt] = crew.prompts("x")
    assert words(prompt) == writer
    assert "pay/cards/CLAUDE.md" in prompt
    assert words(crew.prompts("x", "reviewer")[0]) == ["web", "pay", "money"]


def test_the_built_in_agent_gets_them_when_it_first_reads_or_writes_there(project, crew):
    heard = []

    def writer():
        heard.append(words((yield call("read", path="a.txt"))))
        heard.append(words((yield call("read", path="pay/a.py"))))
        heard.append(words((yield call("write", path="pay/b.py", content="1"))))
        heard.append(words((yield call("write", path="pay/cards/new/c.py", content="1"))))
        yield DONE

    crew.hire()
    project.commit(LOCAL | {"pay/a.py": "1\n"})
    assert crew.run("x", model=ScriptedAgents({"Do x": writer})).states == {"x": "merged"}
    assert heard == [[], ["pay", "money"], [], ["cards"]]


def test_a_checked_out_branch_is_judged_by_the_bases_instructions_for_its_folders(project, crew):
    crew.hire(checks=["true"])
    project.commit(LOCAL)
    change = {"pay/AGENTS.md": None, "docs/money.md": "RULE-yes", "pay/new/AGENTS.md": "RULE-yes"}
    project.branch("pr", change)
    project.git("switch", "-q", "pr")
    project.harness("review", "pr", "--base", "main")
    assert words(crew.prompts("pr", "reviewer")[0].split("# Diff")[0]) == ["pay", "money"]


@pytest.mark.parametrize("target", ["~/key.md", "../key.md", ".env", ".git/key.md"])
def test_a_committed_file_imports_only_the_repositorys_own(project, crew, home, target):
    crew.hire(checks=["true"])
    project.commit({"CLAUDE.md": f"RULE-own @{target}", ".gitignore": ".env\nCLAUDE.local.md\n"})
    (project.path / target.replace("~", str(home))).write_text("RULE-secret")
    [warning] = project.json("run", "--plan", crew.plan("x"))["warnings"]
    assert f"CLAUDE.md imports @{target}" in warning
    assert words(crew.prompts("x")[0]) == ["own"]
    project.write({"CLAUDE.local.md": f"@{target}"})
    assert words(Catalog.read(Repository.find(project.path).inputs).instructions) == ["own", "secret"]
