import os
from importlib.util import find_spec

import pytest


@pytest.fixture(scope="session")
def needs_ray():
    if not find_spec("ray"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Ray is not installed")
