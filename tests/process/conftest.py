import uuid

import pytest

from harness.core.process_spec import ProcessSpec, Sandbox
from tests.support.processes import bwrap, no_sandbox, sandboxed, sleepers, use_sandbox  # noqa: F401


@pytest.fixture
def plain(tmp_path):
    (tmp_path / "worktree").mkdir()
    return ProcessSpec(path=tmp_path / "worktree", run=uuid.uuid4().hex)


@pytest.fixture
def boxed(plain, request):
    request.getfixturevalue("sandboxed")
    return plain.model_copy(update={"sandbox": Sandbox(writable=[plain.path])})


@pytest.fixture(params=["usual", "landlock", "landlock 4"])
def in_each(plain, request, tmp_path_factory, monkeypatch):
    """The same in each sandbox."""
    use_sandbox(request.param, tmp_path_factory, monkeypatch)
    return plain.model_copy(update={"sandbox": Sandbox(writable=[plain.path])})


@pytest.fixture(
    params=["plain", *(pytest.param(name, marks=pytest.mark.real) for name in ("boxed", "landlock"))]
)
def process_spec(request, tmp_path_factory, monkeypatch, plain):
    if request.param == "landlock":
        use_sandbox("landlock", tmp_path_factory, monkeypatch)
        return plain.model_copy(update={"sandbox": Sandbox(writable=[plain.path])})
    return request.getfixturevalue(request.param)
