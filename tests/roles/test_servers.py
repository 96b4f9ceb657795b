"""A role's MCP servers on a CLI that cannot use them."""

import pytest

from harness import HarnessError

ROLE = '---\ndescription: Looks things up.\ntools: ["*", mcp__docs]\n---\nRead the documentation.\n'


def test_gemini_is_refused_before_the_run_if_the_role_grants_a_server(project, crew):
    crew.hire()
    project.commit({".claude/agents/looker.md": ROLE})
    with pytest.raises(HarnessError, match="'looker' grants the MCP server docs, which gemini cannot use"):
        crew.run("x", agent="looker", backend="gemini")
    assert not project.json("list", "--all")["tasks"]
    assert crew.run("x", agent="looker").states == {"x": "merged"}
