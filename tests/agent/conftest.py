import pytest

from tests.support.scripted_agent import ScriptedAgent


@pytest.fixture
def agent(project):
    return ScriptedAgent(project)
