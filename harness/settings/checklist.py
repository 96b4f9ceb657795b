"""A Markdown checklist as a plan: a task for each unchecked item."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from harness.core.errors import HarnessError
from harness.core.tasks import Task
from harness.settings.documents import MAX_NESTING, too_deep
from harness.settings.plans import FreshIds

MAX_LINES = 20_000
BOX = re.compile(r"\[\s*([xX]?)\s*\](?![(\[])\s*")
# To Markdown "-[ ]" starts no item, nor does a no-break space there, and the task would go missing.
CRAMPED = re.compile(r"^([ \t]*[-*+])\xa0?(?=\[\s?[xX]?\]\s)", re.MULTILINE)


@dataclass
class _Item:
    text: str
    parts: list["_Item"] = field(default_factory=list)


def checklist_tasks(text: str, source: str) -> list[Task]:
    """An item's text and plain sub-items are its prompt. It comes after the unchecked items below it."""
    if text.count("\n") > MAX_LINES:
        raise HarnessError(f"{source} is past the limit of {MAX_LINES:,} lines.", "Split the checklist.")
    text = CRAMPED.sub(r"\1 ", text)
    # A list and its item are two levels. Past its own limit the parser drops text without a word.
    parser = MarkdownIt("commonmark", {"maxNesting": 2 * MAX_NESTING + 4}).disable(["inline", "lheading"])
    tokens = parser.parse(text)
    if any(token.level > 2 * MAX_NESTING + 1 for token in tokens):
        raise too_deep(source)
    items = _open_items(SyntaxTreeNode(tokens), text.split("\n"))
    ids = FreshIds([])
    return [task for item in items for task in _tasks(item, "", ids)]


def _tasks(item: _Item, whole: str, ids: FreshIds) -> list[Task]:
    name = ids.make(item.text)
    parts = [_tasks(part, item.text.partition("\n")[0], ids) for part in item.parts]
    prompt = f"{item.text}\n\nThis is one part of: {whole}" if whole else item.text
    own = Task(id=name, prompt=prompt, after=[tasks[0].id for tasks in parts])
    return [own, *(task for tasks in parts for task in tasks)]


def _open_items(node: SyntaxTreeNode, lines: list[str]) -> list[_Item]:
    items = []
    for child, box in _boxes(node):
        parts = _open_items(child, lines)
        if not box[1] and (text := _own_text(child, box, lines)):
            items.append(_Item(text, parts))
        else:
            items += parts
    return items


def _boxes(node: SyntaxTreeNode) -> Iterator[tuple[SyntaxTreeNode, re.Match[str]]]:
    """The outermost list items below a node that start with a box."""
    for child in node.children:
        starts_with_text = child.type == "list_item" and child.children and child[0].type == "paragraph"
        if starts_with_text and (box := BOX.match(child[0][0].content)):
            yield child, box
        else:
            yield from _boxes(child)


def _own_text(item: SyntaxTreeNode, box: re.Match[str], lines: list[str]) -> str:
    first, *rest = range(_lines(item[0]).start, _lines(item).stop)
    others = {number for inner, _ in _boxes(item) for number in _lines(inner)}
    indent = lines[first].index("[")
    below = [re.sub(rf"^[\s>]{{0,{indent}}}", "", lines[number]) for number in rest if number not in others]
    title = box.string[box.end() :].partition("\n")[0] if "\n" not in box[0] else ""
    return "\n".join(line.rstrip() for line in [title, *below]).strip()


def _lines(node: SyntaxTreeNode) -> range:
    return range(*node.map) if node.map else range(0)
