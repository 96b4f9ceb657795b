"""Keeping both sides' new parameters moves some along. A call that fills one by position must follow."""

from collections.abc import Iterator

from harness.landing.finer.language import Form
from harness.landing.finer.names import names_of
from harness.landing.finer.nodes import WORD, Node
from harness.landing.finer.threeway import Conflict

CONSTRUCTORS = (b"__init__", b"constructor")
RECEIVERS = ((b"self",), (b"cls",))

Signature = list[tuple[bytes, ...]]


def refuse_shifted_arguments(merged: Node, *sides: Node) -> None:
    """Raises if a side's call, in this file, would now give its argument to the other side's parameter."""
    for name, after in _signatures(merged, None):
        for side in sides:
            for other, before in _signatures(side, name):
                if other != name or not set(before) <= set(after):
                    continue
                for old, parameter in enumerate(before):
                    if (new := after.index(parameter)) > old and (
                        _calls_filling(merged, name, new) < _calls_filling(side, name, old)
                    ):
                        raise Conflict(f"a call of {name!r} would fill the wrong parameter")


def _signatures(node: Node, wanted: bytes | None, name: bytes = b"") -> Iterator[tuple[bytes, Signature]]:
    """Those of functions that may be called `wanted`, or else those that both sides changed."""
    name = next((part.text for part in node.parts("name") if part.text not in CONSTRUCTORS), name)
    for item in node.items:
        if not (item.node.is_merged if wanted is None else wanted == name or wanted in item.node.text):
            continue
        if item.role == "parameters":
            names = (names_of(parameter.node, item.node) for parameter in item.node.items)
            yield name, [names for names in names if names and names not in RECEIVERS]
        else:
            yield from _signatures(item.node, wanted, name)


def _calls_filling(node: Node, name: bytes, position: int) -> int:
    count = 0
    for index, item in enumerate(node.items):
        if item.node.form is Form.ARGUMENTS and WORD.findall(node.items[index - 1].node.text)[-1:] == [name]:
            given = [a for a in item.node.items if not a.is_note and a.node.kind != "keyword_argument"]
            count += len(given) > position
        if name in item.node.text:
            count += _calls_filling(item.node, name, position)
    return count
