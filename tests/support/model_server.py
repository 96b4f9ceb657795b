"""A scripted model on loopback. It speaks Chat Completions, Responses and Anthropic Messages.

    with ModelServer([call("read", path="a.txt"), Fail(529), "All done."]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url + "/v1")    # ANTHROPIC_BASE_URL is server.url
        ...
        assert "alpha" in server.requests[-1].results[0]

The script is a list of replies or a function from a `Seen` to a reply. A reply is a str, `Say`, `Fail`
or `Raw`, and in a list also such a function. Functions run in the request's thread, so they may wait on
a gate. The request's path picks the format.
"""

import contextlib
import itertools
import json
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_numbers = itertools.count(1)


@dataclass
class Call:
    name: str
    arguments: dict | str
    """A str is sent as it is, so it may be broken JSON."""
    id: str = field(default_factory=lambda: f"call_{next(_numbers)}")
    custom: bool = False
    """Responses only: a free-form tool such as Codex's apply_patch, whose input is `arguments`."""

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Say:
    """A turn of the model."""

    text: str = ""
    calls: list[Call] = field(default_factory=list)
    input_tokens: int = 10
    """Including the cached ones."""
    output_tokens: int = 5
    cached_tokens: int = 0
    cut: bool = False
    """It ends at the output limit."""
    thinking: list[dict] = field(default_factory=list)
    """Messages blocks or Responses items that come before the text."""


@dataclass
class Fail:
    """An HTTP error. `error` has further fields of the error object; `body` replaces the whole."""

    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    error: dict = field(default_factory=dict)
    body: dict | str | None = None


@dataclass
class Raw:
    """A stream as given: a dict is a JSON event, a str an event's data, and bytes go out as they are."""

    events: Iterable[dict | str | bytes]
    content_type: str = "text/event-stream"


def call(name, /, **arguments):
    """A turn with one tool call."""
    return Say(calls=[Call(name, arguments)])


@dataclass
class Seen:
    """A request, with views that read the same in all three formats."""

    path: str
    headers: dict
    """With lower-case names."""
    body: dict

    @property
    def api(self):
        """One of "completions", "responses" and "messages"."""
        return self.path.partition("?")[0].rpartition("/")[2]

    @property
    def messages(self):
        found = self.body.get("messages", self.body.get("input", []))
        return [{"role": "user", "content": found}] if isinstance(found, str) else found

    @property
    def tools(self):
        """The names of the tools on offer."""
        return [
            tool.get("function", tool).get("name", tool.get("type")) for tool in self.body.get("tools", [])
        ]

    @property
    def system(self):
        inline = [m.get("content") for m in self.messages if m.get("role") in ("system", "developer")]
        return _text([self.body.get("system"), self.body.get("instructions"), *inline])

    @property
    def prompt(self):
        """All that the user said, without tool results."""
        return _text([m.get("content") for m in self.messages if m.get("role") == "user"])

    @property
    def results(self):
        """The text of each tool result so far, oldest first."""
        blocks = [m["content"] if isinstance(m.get("content"), list) else [] for m in self.messages]
        parts = [part for message, own in zip(self.messages, blocks, strict=True) for part in (message, *own)]
        kinds = ("tool", "tool_result", "function_call_output", "custom_tool_call_output")
        found = [part for part in parts if part.get("role", part.get("type")) in kinds]
        return [_text(part.get("content", part.get("output"))) for part in found]

    @property
    def text(self):
        """The whole body, for asking whether something was sent at all."""
        return json.dumps(self.body, ensure_ascii=False)


def _text(content):
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    return content.get("text", "") if isinstance(content, dict) else content or ""


def _pieces(text):
    """Two halves, so that every client has to join deltas."""
    return filter(None, (text[: len(text) // 2], text[len(text) // 2 :]))


def completions_events(say, model="scripted"):
    head = {
        "id": f"chatcmpl-{next(_numbers)}",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": model,
    }

    def chunk(finish=None, **delta):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk(role="assistant", content="")
    for piece in _pieces(say.text):
        yield chunk(content=piece)
    for index, one in enumerate(say.calls):
        function = {"name": one.name, "arguments": ""}
        yield chunk(tool_calls=[{"index": index, "id": one.id, "type": "function", "function": function}])
        for piece in _pieces(one.json):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield chunk("length" if say.cut else "tool_calls" if say.calls else "stop")
    usage = {
        "prompt_tokens": say.input_tokens,
        "completion_tokens": say.output_tokens,
        "total_tokens": say.input_tokens + say.output_tokens,
        "prompt_tokens_details": {"cached_tokens": say.cached_tokens},
    }
    yield {**head, "choices": [], "usage": usage}
    yield "[DONE]"


def _responses_items(say):
    """Each output item, with the events that come between its `added` and its `done`."""
    for item in say.thinking:
        yield item, {}, []
    if say.text:
        part = {"type": "output_text", "text": say.text, "annotations": []}
        item = {"type": "message", "id": f"msg_{next(_numbers)}", "role": "assistant", "content": [part]}
        between = [
            {"type": "response.content_part.added", "part": {**part, "text": ""}},
            *({"type": "response.output_text.delta", "delta": piece} for piece in _pieces(say.text)),
            {"type": "response.output_text.done", "text": say.text},
            {"type": "response.content_part.done", "part": part},
        ]
        between = [{**event, "content_index": 0} for event in between]
        yield {**item, "status": "completed"}, {"content": []}, between
    for one in say.calls:
        kind, key = ("custom_tool_call", "input") if one.custom else ("function_call", "arguments")
        item = {"type": kind, "id": f"fc_{one.id}", "call_id": one.id, "name": one.name, key: one.json}
        between = [{"type": f"response.{kind}_{key}.delta", "delta": piece} for piece in _pieces(one.json)]
        yield {**item, "status": "completed"}, {key: ""}, between


def responses_events(say, model="scripted"):
    head = {"id": f"resp_{next(_numbers)}", "object": "response", "created_at": 1, "model": model}
    yield {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}
    output = []
    for index, (item, empty, between) in enumerate(_responses_items(say)):
        yield {"type": "response.output_item.added", "output_index": index, "item": {**item, **empty}}
        for event in between:
            yield {**event, "output_index": index, "item_id": item["id"]}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
        output.append(item)
    usage = {
        "input_tokens": say.input_tokens,
        "input_tokens_details": {"cached_tokens": say.cached_tokens},
        "output_tokens": say.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": say.input_tokens + say.output_tokens,
    }
    status = "incomplete" if say.cut else "completed"
    why = {"reason": "max_output_tokens"} if say.cut else None
    response = {**head, "status": status, "incomplete_details": why, "output": output, "usage": usage}
    yield {"type": f"response.{status}", "response": response}


def _messages_blocks(say):
    """Each content block as it starts, with its deltas."""
    for block in say.thinking:
        if block["type"] == "thinking":
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _pieces(block["thinking"])]
            signature = {"type": "signature_delta", "signature": block["signature"]}
            yield {"type": "thinking", "thinking": "", "signature": ""}, [*deltas, signature]
        else:
            yield block, []
    if say.text:
        yield {"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in _pieces(say.text)]
    for one in say.calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _pieces(one.json)]
        yield {"type": "tool_use", "id": one.id, "name": one.name, "input": {}}, deltas


def messages_events(say, model="scripted"):
    usage = {
        "input_tokens": say.input_tokens - say.cached_tokens,
        "cache_read_input_tokens": say.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": 1,
    }
    message = {"id": f"msg_{next(_numbers)}", "type": "message", "role": "assistant", "model": model}
    unfinished = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}
    yield {"type": "message_start", "message": {**message, **unfinished}}
    yield {"type": "ping"}
    for index, (block, deltas) in enumerate(_messages_blocks(say)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "max_tokens" if say.cut else "tool_use" if say.calls else "end_turn"
    delta = {"stop_reason": reason, "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": say.output_tokens}}
    yield {"type": "message_stop"}


EVENTS = {"completions": completions_events, "responses": responses_events, "messages": messages_events}
ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _framed(event):
    if isinstance(event, bytes):
        return event
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # A client may hang up at any time.
            super().handle()

    def do_GET(self):
        page = self.server.pages.get(self.path.partition("?")[0])
        self._answer(Fail(404, "no such page") if page is None else Fail(200, body=page))

    def do_POST(self):
        body = json.loads(self._body() or "{}")
        seen = Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        if seen.api not in EVENTS:
            self.do_GET()
            return
        reply = self.server.reply_to(seen)
        if isinstance(reply, Say):
            reply = Raw(EVENTS[seen.api](reply, body.get("model", "scripted")))
        (self._answer if isinstance(reply, Fail) else self._stream)(reply)

    def _body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _answer(self, fail):
        error = {"type": ERROR_TYPES.get(fail.status, "api_error"), "message": fail.message, **fail.error}
        body = {"type": "error", "error": error} if fail.body is None else fail.body
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self._start(
            fail.status, {"Content-Type": "application/json", "Content-Length": len(data), **fail.headers}
        )
        self.wfile.write(data)

    def _stream(self, raw):
        self._start(200, {"Content-Type": raw.content_type, "Transfer-Encoding": "chunked"})
        for data in map(_framed, raw.events):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *args):
        pass


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, script=(), *, pages=None, port=0):
        """`pages` maps other paths, such as "/api/tags", to their JSON. The rest are 404."""
        super().__init__(("127.0.0.1", port), _Handler)
        self.script = script if callable(script) else list(script)
        self.pages = pages or {}
        self.requests = []
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._lock = threading.Lock()

    def reply_to(self, seen):
        with self._lock:
            self.requests.append(seen)
            reply = self.script
            if isinstance(reply, list):
                reply = reply.pop(0) if reply else Fail(400, "the script has no reply left")
        reply = reply(seen) if callable(reply) else reply
        return Say(reply) if isinstance(reply, str) else reply

    def server_bind(self):
        # HTTPServer's own looks up this machine's name, which can take seconds.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
