from pathlib import Path

from harness.process.rights import Rights
from harness.process.seatbelt import options


def test_paths_stay_out_of_the_profile_and_later_rules_are_the_deeper_ones():
    odd = Path('/srv/a") (allow default')
    *parameters, _, profile = options(Rights({odd: True, odd / ".git": False}, [], True), Path("/private"))
    assert parameters == [f"-DPATH_0={odd}", f"-DPATH_1={odd}/.git", "-DPATH_2=/private"]
    assert "/work" not in profile
    allowed = profile.index('(allow file-write* (subpath (param "PATH_0")))')
    assert allowed < profile.index('(deny file-write* (subpath (param "PATH_1")))')
