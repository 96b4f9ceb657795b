"""The built-in agent: ask the model, run its calls, and go on until it hands back a result."""

from collections.abc import Callable, Sequence

from harness.core.agents import TaskEnvelope
from harness.core.contract import parse_result
from harness.core.conversation import Message, Request, ToolCall
from harness.core.errors import HarnessError, KeyRefused, UsageLimit
from harness.core.events import ToolCalled, ToolReturned
from harness.core.protocols import Parent, Provider, Tool
from harness.core.results import AgentResult
from harness.core.threads import in_thread
from harness.loop.asking import ask
from harness.loop.conversation import Conversation, Record
from harness.loop.output import MAX_BYTES, Output
from harness.loop.patience import REPEATED, GaveUp, Patience
from harness.loop.prose import CUT, REMINDER, result_in, without_finish
from harness.loop.starting import pick_up, system_prompt
from harness.loop.toolbox import FINISH, SMALLER, Toolbox, arguments_of
from harness.loop.window import Window
from harness.loop.workplace import Workplace


class Agent:
    """One start of one agent."""

    def __init__(
        self,
        envelope: TaskEnvelope,
        parent: Parent,
        provider: Provider,
        tools: Sequence[Tool],
        redact: Callable[[str], str],
    ) -> None:
        self.envelope, self.parent, self.provider = envelope, parent, provider
        self.toolbox = Toolbox(envelope, tools)
        self.patience = Patience()
        self.conversation = Conversation(envelope.memory / "conversation.jsonl", redact)
        self.output = Output(envelope.memory.resolve() / "output", redact)
        system = self.output.clean(system_prompt(envelope))
        self.request = Request(system=system, messages=[], tools=self.toolbox.specs)
        window = Window(provider, self.request)
        self.place = Workplace(envelope, parent, self.conversation, self.output, window)

    async def run(self) -> AgentResult:
        await in_thread(self.conversation.load)
        unheard = pick_up(self.place)
        try:
            result = await self._act() if unheard else self.conversation.last.result
            while not result:
                if self.patience.turn == self.envelope.max_turns:
                    raise GaveUp(f"It used all of its {self.envelope.max_turns} turns (max_turns).")
                self.patience.turn += 1
                await ask(self.provider, self.request, self.place)
                result = await self._act()
        except GaveUp as reason:
            return AgentResult(status="failed", summary=self.output.clean(str(reason)))
        return result

    async def _act(self) -> AgentResult | None:
        """Deal with the model's last turn."""
        turn = self.conversation.turns[-1][0]
        if not turn.calls:
            return await self._hear(turn.text)
        # One result may take about a quarter of the window.
        self.output.limit = min(MAX_BYTES, max(self.place.window.tokens, 2000))
        for call in self.conversation.dangling:
            self.parent.emit(ToolCalled(name=call.name, arguments=self.output.clean(call.arguments)))
            try:
                if self.conversation.cut and call is turn.calls[-1]:
                    raise HarnessError("The call was not run: your reply reached its length limit.", SMALLER)
                if call.name == FINISH:
                    return self._finish(call)
                text, failed = await self.toolbox.call(call, self.place), False
            except (KeyRefused, UsageLimit):
                raise
            except HarnessError as error:
                text, failed = str(error).lstrip("\n"), True
            await self._answer(call, self.output.fit(text), failed)
        return None

    async def _answer(self, call: ToolCall, text: str, failed: bool) -> None:
        notices: list[str] = []
        try:
            if self.patience.repeats(call, text):
                text += f"\n\n{REPEATED}"
            notices = await self._notices()
        finally:  # The tool has run, so its result is kept even if the agent is stopped here.
            message = Message(role="tool", call_id=call.id, text="\n\n".join([text, *notices]), failed=failed)
            self.conversation.add(Record(messages=[message], asked=notices, seen=self.place.shown))
            self.place.shown = {}
            self.parent.emit(ToolReturned(name=call.name, text=message.text, failed=failed))

    def _finish(self, call: ToolCall) -> AgentResult:
        try:
            result = parse_result(self.envelope.role, arguments_of(call))
        except HarnessError as error:
            raise self.patience.misfit(error) from error
        turn, *answers = self.conversation.turns[-1]
        if call is not turn.calls[-1] or any(answer.failed for answer in answers):
            raise HarnessError("Not finished: read the other results of this turn first, then call finish.")
        self.parent.emit(ToolReturned(name=FINISH, text="Received."))
        return self._end(result, Message(role="tool", call_id=call.id, text="Received."))

    async def _hear(self, text: str) -> AgentResult | None:
        """A turn with no call."""
        cut = self.conversation.cut
        try:
            if not cut and (result := result_in(text, self.envelope)):
                return self._end(result)
            if self.patience.spent("cut" if cut else "prose"):
                return self._end(without_finish(text, self.envelope.role, self.conversation))
            reminder = CUT if cut else REMINDER
        except HarnessError as error:
            reminder = str(self.patience.misfit(error))
        notices = await self._notices()
        message = Message(role="user", text="\n\n".join([reminder, *notices]))
        self.conversation.add(Record(messages=[message], asked=notices))
        return None

    def _end(self, result: AgentResult, *messages: Message) -> AgentResult:
        self.conversation.add(Record(messages=list(messages), result=result))
        return result

    async def _notices(self) -> list[str]:
        return [self.output.fit(f"[From the harness] {text}") for text in await self.parent.notices()]
