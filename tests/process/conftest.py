import uuid

import pytest

from harness.core.process_spec import ProcessSpec, Sandbox
from tests.support.processes import bwrap, sandboxed, sleepers  # noqa: F401


@pytest.fixture
def plain(tmp_path):
    (tmp_path / "worktree").mkdir()
    return ProcessSpec(path=tmp_path / "worktree", run=uuid.uuid4().hex)


@pytest.fixture
def boxed(plain, request):
    request.getfixturevalue("sandboxed")
    return plain.model_copy(update={"sandbox": Sandbox(writable=[plain.path])})


@pytest.fixture(params=["plain", pytest.param("boxed", marks=pytest.mark.real)])
def site(request):
    return request.getfixturevalue(request.param)
