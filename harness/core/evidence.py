"""What the project's own checks have shown about a change and its tests. See docs/evidence.md."""

from harness.core.model import Model
from harness.core.results import CheckResult, EvidenceReport


class Trial(Model):
    """The result of the checks on one tree that mixes a change with its base."""

    passed: bool | None = None
    """None where it was not measured."""
    needed: bool = True
    """False where the change raises no such question, as when it leaves the existing tests alone."""
    why_not: str = ""
    """Why it was not measured or not needed. It completes "not measured: ..."."""
    command: str = ""
    """The check that failed."""
    output: str = ""
    """The end of that check's output."""
    also_failed: list["Trial"] = []
    """The later checks that failed too."""


class LineRange(Model):
    """Lines of a file, as the change leaves it."""

    path: str
    first: int
    last: int
    removed: bool = False
    """The change only removes lines here, after `first`, or removes the whole file."""

    def __str__(self) -> str:
        return f"{self.path}:{self.first}" + (f"-{self.last}" if self.last > self.first else "")


class Untested(Model):
    """The parts of a change that can be taken back while every check still passes."""

    ranges: list[LineRange] | None = None
    """None where it was not measured."""
    why_not: str = ""
    tried: int = 0
    parts: int = 0
    """How many parts of code the change has. `tried` is less where the time ran out."""


class Evidence(Model):
    """The three kinds of evidence about the change from `base` to `commit`."""

    commit: str
    base: str
    checks: list[str] = []
    """The commands that it was gathered with."""
    own_checks: list[CheckResult] = []
    """How those ended on the commit itself, if they ran there. This is no permission to land."""
    tests_changed: list[str] = []
    """The existing test files that were edited, moved or deleted."""
    tests_added: list[str] = []
    removes_assertions: bool = False
    weakened_by_others: list[str] = []
    """Where the old tests fail: the test files that other changes have weakened since `base`, hiding that."""
    old_tests: Trial = Trial()
    """The change, with the base's test files. A failure needs an explicit yes."""
    new_tests: Trial = Trial()
    """The base, with the change's test files. A failure is good: it shows that they can fail."""
    untested: Untested = Untested()

    @property
    def old_tests_fail(self) -> bool:
        return self.old_tests.passed is False

    def report(self) -> EvidenceReport:
        before, ranges = self.new_tests.passed, self.untested.ranges
        return EvidenceReport(
            tests_changed=self.tests_changed,
            old_tests_pass=self.old_tests.passed,
            new_tests_fail_before=None if before is None else not before,
            untested=None if ranges is None else [str(one) for one in ranges],
        )
