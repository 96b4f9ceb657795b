"""The dashboard's two questions."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Label

from harness.ui.text import plain


class Confirmation(ModalScreen[bool]):
    BINDINGS = [("y", "dismiss(True)"), ("n,escape", "dismiss(False)")]

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = Text(plain(question))

    def compose(self) -> ComposeResult:
        yield Vertical(Label(self._question), Label("y yes    n no", classes="keys"))


class Composer(ModalScreen[str]):
    BINDINGS = [("escape", "dismiss('')")]

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = Text(plain(title))

    def compose(self) -> ComposeResult:
        yield Vertical(Label(self._title), Input(), Label("enter send    esc cancel", classes="keys"))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)
