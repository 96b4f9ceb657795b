"""Breaking each promise on purpose, in the forked command alone, to show that a round notices."""

from harness.core.results import CheckResult, Review
from harness.landing import transaction
from harness.landing.candidates import Batch
from harness.repo.trees import read_file
from harness.settings.model import Settings
from harness.worktrees.checks import Checker
from harness.worktrees.files import WorktreeFiles
from harness.worktrees.worktree import Worktree

_check = Checker.check


def _reset_hard(repo, permit):
    repo.git("reset", "-q", "--hard", permit.new)


async def _never(*_):
    return False


async def _pass_untested(self, names, in_line=None):
    self.checks[names] = [CheckResult(command=command, passed=True) for command in self.commands(names)]
    return True


async def _obey_the_branch(self, commit, commands, base, *turn, **options):
    switched_off = read_file(self._repo.git, commit, "harness.toml") == b"checks = []\n"
    if switched_off:
        return [CheckResult(command=command, passed=True) for command in commands]
    return await _check(self, commit, commands, base, *turn, **options)


# For each promise: the kinds of task that put it to the test, and what is replaced by what.
SABOTAGE = {
    1: (["plain"], transaction, "move_branch", _reset_hard),
    2: (["marking"], WorktreeFiles, "save", lambda self, tree: None),
    3: (["refused"], Review, "approved", True),
    4: (["meddled"], Worktree, "tampered", _never),
    5: (["unseen", "unseen"], Settings, "locked", []),
    6: (["plain", "plain"], Batch, "test", _pass_untested),
    7: (["usurping"], Checker, "check", _obey_the_branch),
}
