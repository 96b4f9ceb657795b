"""One round of the queue: the candidates that are built on one tip, and what their checks said."""

from dataclasses import dataclass, field
from functools import partial

from harness.core.errors import GitError, HarnessError
from harness.core.events import LandingPart
from harness.core.results import CheckResult, first_failure
from harness.landing.outcomes import Entry
from harness.landing.queue import Names
from harness.landing.stacking import Layer, Refusal, Stacker
from harness.workspace.checks import Checker


@dataclass
class Round:
    stacker: Stacker
    checker: Checker
    tip: str
    landed_checks: list[str]
    """The checks of the tasks that this command has landed. They are in every candidate too."""
    entries: dict[str, Entry]
    checks: dict[Names, list[CheckResult]] = field(default_factory=dict)
    _layers: dict[Names, Layer] = field(default_factory=dict)

    async def stack(self) -> tuple[Names, dict[str, Refusal | HarnessError]]:
        """The longest run of entries that combine, and those before it that cannot meet the tip itself.

        An entry that only meets trouble in one ahead of it waits for the next round, as that one may fail.
        """
        batch: Names = ()
        refused: dict[str, Refusal | HarnessError] = {}
        for name in self.entries:
            refusal = await self._extend(batch, name)
            if refusal is None:
                batch += (name,)
            elif batch:
                break
            else:
                refused[name] = refusal
        return batch, refused

    async def test(self, names: Names) -> bool:
        if names and names not in self._layers and await self._extend(names[:-1], names[-1]):
            return False
        own = [command for name in names for command in self.entries[name].task.checks]
        commands = self.checker.commands(*self.landed_checks, *own)
        self.checks[names] = await self.checker.check(self.commit(names), commands, self.tip)
        return not first_failure(self.checks[names])

    def commit(self, names: Names) -> str:
        return self._layers[names].after if names else self.tip

    def layers(self, names: Names) -> list[Layer]:
        return [self._layers[names[: index + 1]] for index in range(len(names))]

    def parts(self, names: Names) -> list[LandingPart]:
        return [
            LandingPart(
                task=name, base=one.entry.base, commit=one.entry.commit, before=one.before, after=one.after
            )
            for name, one in zip(names, self.layers(names), strict=True)
        ]

    async def _extend(self, names: Names, name: str) -> Refusal | HarnessError | None:
        stack = partial(self.stacker.stack, self.commit(names), self.entries[name], may_review=not names)
        try:
            try:
                layer = await stack()
            except GitError:  # `git gc` may have taken an object between two of its steps.
                layer = await stack()
        except HarnessError as error:
            return error
        if not isinstance(layer, Layer):
            return layer
        self._layers[(*names, name)] = layer
        return None
