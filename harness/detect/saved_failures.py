"""Finds where a script saves a failure in a variable and goes on, as in `pytest || failed=1`.

Only the script's last lines then make it fail. So such a line can never fail when it is run by itself.
"""

import re
from collections.abc import Iterable, Iterator

from harness.process.shell_syntax import Block, Chain, Command, Pipeline

_SAVES = re.compile(r"\w+(\[.*\])?\+?=|\(\(|(let|export|local|declare|touch)$")


def tried(chain: Chain) -> Block | None:
    """Return the commands whose failure a chain saves, if it does nothing else."""
    first = chain.pipelines[0].commands[0]
    if chain.operators[-1:] == ["||"] and "||" not in chain.operators[:-1]:
        found, handler = Chain(chain.start, chain.pipelines[:-1], chain.operators[:-1]), chain.pipelines[-1]
        return Block("plain", [found]) if _saves(handler.commands) and not _is_question(found) else None
    if chain.operators or first.words[0] != "if" or len(first.blocks[0].chains) != 1:
        return None
    (condition,), *branches = (block.chains for block in first.blocks)
    pipeline, *others = condition.pipelines
    if others or len(branches) > 2 or _is_question(condition):
        return None
    handlers = branches[:1] if pipeline.negated else branches[1:]
    if not _saves(command for branch in handlers for one in branch for command in _commands(one)):
        return None
    plain = Chain(pipeline.commands[0].start, [Pipeline(False, pipeline.commands)], [])
    return Block("plain", [plain])


def holds_one(chain: Chain) -> bool:
    """Return whether a chain saves a failure anywhere, as in the body of a loop."""
    blocks = [block for command in _commands(chain) for block in command.blocks]
    handlers = (
        one.commands for joint, one in zip(chain.operators, chain.pipelines[1:], strict=True) if joint == "||"
    )
    if not _is_question(chain) and any(map(_saves, handlers)):
        return True
    return bool(tried(chain)) or any(holds_one(inner) for block in blocks for inner in block.chains)


def _commands(chain: Chain) -> list[Command]:
    return [command for pipeline in chain.pipelines for command in pipeline.commands]


def _first_words(commands: Iterable[Command]) -> Iterator[str]:
    for command in commands:
        # `CI=true npm test` saves nothing.
        yield next((word for word in command.words if not re.match(r"\w+=", word)), command.words[0])
        for chain in (chain for block in command.blocks for chain in block.chains):
            yield from _first_words(_commands(chain))


def _saves(handler: Iterable[Command]) -> bool:
    words = list(_first_words(handler))
    return any(map(_SAVES.match, words)) and {"exit", "return", "false"}.isdisjoint(words)


def _is_question(chain: Chain) -> bool:
    return _commands(chain)[0].words[0] in ("[", "[[", "test", "command", "which", "type")
