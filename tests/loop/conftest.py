import pytest

from tests.scripted_agent import ScriptedAgent


@pytest.fixture
def agent(project):
    return ScriptedAgent(project)
