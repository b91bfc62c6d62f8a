"""A loopback server that answers with exact bytes, and the pieces from which to write them."""

from __future__ import annotations

import asyncio
import json
import select
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message as Headers
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal

from agent_core.models.base import Model, ModelRequest, Reply
from agent_core.support.concurrency import on_loop
from agent_core.values.messages import Message

DONE = b"data: [DONE]\n\n"
BEAT = 0.02


@dataclass
class Answer:
    pieces: list[bytes]
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    gap: float = 0
    """Seconds between pieces."""
    then: Literal["end", "drop", "stall"] = "end"
    """End the body, close the socket without ending it, or hold it open until the client hangs up."""
    filler: bytes = b""
    """Sent over and over during a stall."""


def plain(body: Any, status: int = 200, headers: dict[str, str] | None = None, **options: Any) -> Answer:
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Answer([data], status, {"Content-Type": "application/json", **(headers or {})}, **options)


def event(data: Any) -> bytes:
    return data if isinstance(data, bytes) else b"data: %b\n\n" % json.dumps(data).encode()


def stream(*events: Any, **options: Any) -> Answer:
    return Answer([event(data) for data in events], headers={"Content-Type": "text/event-stream"}, **options)


def completion(reason: str | None = "stop", usage: dict | None = None, **message: Any) -> Answer:
    choice = {"index": 0, "message": {"role": "assistant", "content": None, **message}, "finish_reason": reason}
    return plain({"choices": [choice], "usage": usage})


def delta(**fields: Any) -> dict:
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": None}]}


def finish(reason: str = "stop") -> dict:
    return {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}


def call(name: str | None = None, arguments: Any = None, **fields: Any) -> dict:
    function = {key: value for key, value in {"name": name, "arguments": arguments}.items() if value is not None}
    return {**fields, "function": function}


def fragment(name: str | None = None, arguments: Any = None, **fields: Any) -> dict:
    return delta(tool_calls=[call(name, arguments, **fields)])


@dataclass
class Received:
    path: str
    headers: Headers
    body: dict[str, Any]
    port: int
    """The client's port, which tells its connections apart."""


class Wire(ThreadingHTTPServer):
    """Gives the answers of `script` in order, and the last one from then on."""

    request_queue_size = 512

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[Received] = []
        self.stalls = threading.Semaphore(0)
        """Released when a stall begins."""
        self.hung_up = threading.Event()
        """Set when a client closes a connection."""
        self._answers = deque([completion(content="Hello.")])
        self._lock = threading.Lock()
        self._connections: list[socket.socket] = []

    def script(self, *answers: Answer) -> None:
        self._answers = deque(answers)

    def answer(self, request: Received) -> Answer:
        with self._lock:
            self.requests.append(request)
            return self._answers.popleft() if len(self._answers) > 1 else self._answers[0]

    @property
    def sent(self) -> dict[str, Any]:
        """The body of the latest request."""
        return self.requests[-1].body

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self._connections.append(request)
        return True

    def __enter__(self) -> Wire:
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Wire

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()
        self.server.hung_up.set()

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.answer(Received(self.path, self.headers, body, self.client_address[1]))
        self.send_response_only(answer.status)
        for name, value in {**answer.headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in answer.pieces:
            self._write(piece)
            self._client_left_within(answer.gap)
        if answer.then == "end":
            self.wfile.write(b"0\r\n\r\n")
            return
        if answer.then == "stall":
            self.server.stalls.release()
            while not self._client_left_within(BEAT):
                self._write(answer.filler)
        self.close_connection = True

    def _write(self, piece: bytes) -> None:
        if piece:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))

    def _client_left_within(self, seconds: float) -> bool:
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        return bool(poll.poll(seconds * 1000))


def request(*messages: Message, **fields: Any) -> ModelRequest:
    return ModelRequest(messages=list(messages) or [Message(role="user", content="Hi")], **fields)


def ask(model: Model, *messages: Message, streamed: bool = False, **fields: Any) -> Reply:
    """One reply, with a check that its content is what was streamed."""
    pieces: list[str] = []
    asked = request(*messages, on_text=pieces.append if streamed else None, **fields)
    reply = on_loop(asyncio.wait_for(model.respond(asked), 30)).result()
    assert not streamed or ("".join(pieces) == reply.content and all(pieces))
    return reply


def as_message(reply: Reply) -> Message:
    """The reply as the runtime would store it and read it back, with call ids of its own."""
    calls = [call(c.name, c.arguments, id=f"ours_{n}", type="function") for n, c in enumerate(reply.tool_calls)]
    message = Message(
        role="assistant", content=reply.content or None, tool_calls=calls or None, provider_data=reply.provider_data
    )
    return Message.model_validate_json(message.to_json())
