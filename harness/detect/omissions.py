"""The steps that a draft leaves out, and the later commands that cannot run without them."""

import re
from typing import NamedTuple

from harness.detect.calls import Call
from harness.detect.jobs import IN_BACKGROUND
from harness.detect.tools import CHECKS


class LeftOut(NamedTuple):
    """A step that is not a check."""

    source: str
    what: str
    reason: str


def builds_on(call: Call, earlier: LeftOut) -> bool:
    """Return whether a command depends on an earlier one. With no build, `ctest` passes on nothing."""
    if _tests_its_server(call, earlier):
        return True
    if re.match(r"cmake (?!--install|-E|.*--target install)", earlier.what):
        return call.args[0] in ("cmake", "ctest", "ninja") or (
            call.args[0] == "make" and call.kind != "other"
        )
    in_browser = re.search(r"e2e|browser|playwright", " ".join(call.args))
    is_test = any(one.kind == "test" for one in (call, *call.leaves()))
    return bool(in_browser and "playwright install" in earlier.what and is_test)


def _tests_its_server(call: Call, earlier: LeftOut) -> bool:
    """Return whether a test of an unknown program follows the start of a server, which it then needs."""
    work = [leaf for leaf in call.leaves() if leaf.kind in CHECKS]
    if not (work and all(leaf.guessed and leaf.kind == "test" for leaf in work)):
        return False
    if re.search(r"compose\b.* up\b", earlier.what):  # That may start only a database.
        words = " ".join(word for leaf in work for word in (*leaf.words, *leaf.env.values()))
        return bool(re.search(r"https?://(localhost|127\.0\.0\.1)", words))
    return earlier.reason == IN_BACKGROUND
