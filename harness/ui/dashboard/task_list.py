"""The list of tasks.

Textual's DataTable draws every visible cell again when one changes, and here a clock changes every second.
This draws only the lines that differ.
"""

from rich.text import Text
from textual.binding import Binding
from textual.events import Click
from textual.geometry import Region, Size
from textual.reactive import reactive
from textual.scroll_view import ScrollView
from textual.strip import Strip


class TaskList(ScrollView, can_focus=True):
    COMPONENT_CLASSES = {"task-list--cursor"}
    BINDINGS = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("home", "move(-1000000)", show=False),
        Binding("end", "move(1000000)", show=False),
    ]

    cursor = reactive(0)

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[Text] = []

    def show(self, rows: list[Text]) -> None:
        before, self._rows = self._rows, rows
        if len(rows) != len(before):
            self.virtual_size = Size(0, len(rows))
            self.styles.height = max(1, len(rows))
            self.refresh()
        for index, (old, new) in enumerate(zip(before, rows, strict=False)):
            if old != new and 0 <= index - self.scroll_offset.y < self.size.height:
                self.refresh_line(index)

    def render_line(self, y: int) -> Strip:
        index = y + self.scroll_offset.y
        style = (
            self.get_component_rich_style("task-list--cursor") if index == self.cursor else self.rich_style
        )
        if index >= len(self._rows):
            return Strip.blank(self.size.width, self.rich_style)
        # The mark shows the cursor where there is no colour.
        row = Text("> " if index == self.cursor else "  ") + self._rows[index]
        return Strip(row.render(self.app.console)).adjust_cell_length(self.size.width).apply_style(style)

    def action_move(self, by: int) -> None:
        self.cursor = max(0, min(len(self._rows) - 1, self.cursor + by))
        self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False)

    def on_click(self, event: Click) -> None:
        self.action_move(event.y + self.scroll_offset.y - self.cursor)
