"""The pytest plugin of scripts/test: it defines `-m quick`, and ends the output with what was left out."""

from collections import Counter

import pytest

KINDS = {"slow": "slow", "real": "needing other programs", "quick": "quick"}
left_out = Counter()


def kind_of(item):
    for marker in ("real", "slow"):
        if item.get_closest_marker(marker):
            return marker
    return "quick"


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: is neither slow nor real, or its file is named")


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses.
def pytest_collection_modifyitems(config, items):
    named = {(config.invocation_params.dir / arg.partition("::")[0]).resolve() for arg in config.args}
    for item in items:
        if kind_of(item) == "quick" or item.path.resolve() in named:
            item.add_marker("quick")


def pytest_deselected(items):
    left_out.update(map(kind_of, items))


def pytest_sessionfinish(session):
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["left_out"] = dict(left_out)


def pytest_testnodedown(node):
    """Take the counts from an xdist worker. Every worker collects all tests, so they do not add up."""
    for kind, count in getattr(node, "workeroutput", {}).get("left_out", {}).items():
        left_out[kind] = count


def pytest_unconfigure(config):
    if left_out and not hasattr(config, "workerinput"):
        counts = ", ".join(f"{left_out[kind]} {words}" for kind, words in KINDS.items() if left_out[kind])
        print(f'Tests left out: {counts}. To run every test: scripts/test -m ""')
