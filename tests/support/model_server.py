"""A scripted model on loopback, speaking all three protocols as strictly as a real one.

with ModelServer() as server:
    server.script(Reply(calls=[call("read", path="a.txt")]), Reply("Done."))
    ...  # point the product at server.url
    assert not server.violations
"""

import itertools
import json
import select
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message as Headers
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from tests.support.claude import CHARS_PER_TOKEN, Claude

Json = dict[str, Any]
MODEL = "scripted"
PATIENCE = 20.0  # seconds before a wait fails its test

_serials = itertools.count(1)


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    id: str | None = None  # None: a fresh one each time it is sent


def call(tool_name: str, /, **arguments: object) -> Call:
    return Call(tool_name, json.dumps(arguments))


def raw_call(tool_name: str, arguments: str) -> Call:
    """A call whose arguments go out as given, JSON or not."""
    return Call(tool_name, arguments)


@dataclass
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    chunks: Sequence[str] | None = None  # the text piece by piece, in place of `text`
    stall: threading.Event | None = None  # send nothing, not even headers, until this is set
    hold: threading.Event | None = None  # send the text, then wait for this before the rest
    drop: bool = False  # close the connection in place of finishing
    cut_off: bool = False  # finish as if the output limit was reached
    status: int = 200
    body: object = None  # answer with this JSON (or these bytes) in place of a stream
    raw: bytes | None = None  # the whole event stream, verbatim
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def pieces(self) -> Sequence[str]:
        if self.chunks is not None:
            return self.chunks
        return [self.text] if self.text else []


def refusal(status: int, message: str, **details: object) -> Reply:
    return Reply(status=status, body={"error": {"message": message, **details}})


def sse(*events: object) -> bytes:
    return b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in events)


def violations(body: Json) -> list[str]:
    """What a real server would refuse in this request's history."""
    found: list[str] = []
    unanswered: list[str] = []
    for message in body["messages"] if "messages" in body else _as_chat(body["input"]):
        if message["role"] == "tool":
            if message["tool_call_id"] in unanswered:
                unanswered.remove(message["tool_call_id"])
            else:
                found.append(f"the result for {message['tool_call_id']} has no call")
            continue
        found += [f"call {call_id} has no result" for call_id in unanswered]
        calls = message.get("tool_calls", [])
        unanswered = [made["id"] for made in calls]
        if message["role"] == "assistant" and not calls and not message.get("content"):
            found.append("an assistant message is empty")
        for made in calls:
            try:
                json.loads(made["function"]["arguments"])
            except ValueError:
                found.append(f"the arguments of call {made['id']} are not JSON")
    return found + [f"call {call_id} has no result" for call_id in unanswered]


def _as_chat(items: list[Json]) -> list[Json]:
    messages: list[Json] = []
    for item in items:
        kind = item.get("type", "message")
        if kind == "message":
            messages.append(item)
        elif kind == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"]})
        elif kind == "function_call":
            if not messages or "tool_calls" not in messages[-1]:
                messages.append({"role": "assistant", "tool_calls": []})
            messages[-1]["tool_calls"].append({"id": item["call_id"], "function": item})
    return messages


# A stream's parts, with None where `hold` and `drop` take effect.
Parts = Iterator[bytes | None]


def _call_id(made: Call) -> str:
    return f"call{next(_serials):05}" if made.id is None else made.id


def _chat_parts(reply: Reply, tokens_in: int, tokens_out: int) -> Parts:
    def chunk(finish: str | None = None, **delta: object) -> bytes:
        return sse({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    yield chunk(role="assistant", content=None)
    if reply.reasoning:
        yield chunk(reasoning_content=reply.reasoning)
    for piece in reply.pieces:
        yield chunk(content=piece)
    yield None
    for index, made in enumerate(reply.calls):
        opening = {"id": _call_id(made), "type": "function", "function": {"name": made.name}}
        yield chunk(tool_calls=[{"index": index, **opening}])
        yield chunk(tool_calls=[{"index": index, "function": {"arguments": made.arguments}}])
    yield chunk("length" if reply.cut_off else "tool_calls" if reply.calls else "stop")
    usage = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out}
    yield sse({"choices": [], "usage": usage}) + b"data: [DONE]\n\n"


def _responses_parts(reply: Reply, tokens_in: int, tokens_out: int) -> Parts:
    def event(kind: str, **fields: object) -> bytes:
        return f"event: response.{kind}\n".encode() + sse({"type": f"response.{kind}", **fields})

    yield event("created", response={"status": "in_progress"})
    if reply.reasoning:
        yield event("reasoning_summary_text.delta", delta=reply.reasoning)
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        thought = {"id": f"rs_{next(_serials)}", "summary": summary, "encrypted_content": "sealed"}
        yield event("output_item.done", item={"type": "reasoning", **thought})
    for piece in reply.pieces:
        yield event("output_text.delta", delta=piece)
    yield None
    if reply.pieces:
        content = [{"type": "output_text", "text": "".join(reply.pieces)}]
        item: Json = {"type": "message", "role": "assistant", "content": content}
        yield event("output_item.done", item=item)
    for made in reply.calls:
        item = {"call_id": _call_id(made), "name": made.name, "arguments": made.arguments}
        item |= {"type": "function_call", "id": f"fc_{next(_serials)}"}
        yield event("output_item.added", item=item | {"arguments": ""})
        yield event("function_call_arguments.delta", item_id=item["id"], delta=made.arguments)
        yield event("output_item.done", item=item)
    response: Json = {"usage": {"input_tokens": tokens_in, "output_tokens": tokens_out}}
    if reply.cut_off:
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    yield event("incomplete" if reply.cut_off else "completed", response=response)


def _anthropic_parts(reply: Reply, usage: Json, signature: str, tokens_out: int) -> Parts:
    indexes = itertools.count()

    def event(kind: str, **fields: object) -> bytes:
        return f"event: {kind}\n".encode() + sse({"type": kind, **fields})

    def block(start: Json, *deltas: Json) -> Parts:
        index = next(indexes)
        yield event("content_block_start", index=index, content_block=start)
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)

    message = {"id": "msg", "type": "message", "role": "assistant", "model": MODEL, "content": []}
    yield event("message_start", message=message | {"usage": usage | {"output_tokens": 1}})
    if reply.reasoning:
        yield from block(
            {"type": "thinking", "thinking": "", "signature": ""},
            {"type": "thinking_delta", "thinking": reply.reasoning},
            {"type": "signature_delta", "signature": signature},
        )
    if reply.pieces:
        deltas = ({"type": "text_delta", "text": piece} for piece in reply.pieces)
        yield from block({"type": "text", "text": ""}, *deltas)
    yield None
    for made in reply.calls:
        yield from block(
            {"type": "tool_use", "id": _call_id(made), "name": made.name, "input": {}},
            {"type": "input_json_delta", "partial_json": made.arguments},
        )
    reason = "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"
    yield event("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": tokens_out})
    yield event("message_stop")


class ModelServer(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.respond: Callable[[Json], Reply] = lambda _: refusal(400, "the script ran out")
        self.context_window: int | None = None
        self.pages: dict[str, Reply] = {}  # answers to GET by path, over the default /v1/models
        self.requests: list[Json] = []  # each POST's body
        self.headers: list[Headers] = []  # and its headers, whose names ignore case
        self.paths: list[str] = []  # and its path
        self.gets: list[tuple[str, Headers]] = []
        self.violations: list[str] = []
        self.claude = Claude()  # its rules hold for requests to /messages
        self.overflows = 0
        self.connections: list[socket.socket] = []
        self.hung_up = threading.Event()  # a client left during a `stall` or a `hold`
        self._script: deque[Reply] = deque()
        self._arrival = threading.Condition()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def script(self, *replies: Reply) -> None:
        self._script.extend(replies)

    def wait_for_requests(self, count: int, timeout: float = PATIENCE) -> None:
        with self._arrival:
            arrived = self._arrival.wait_for(lambda: len(self.requests) >= count, timeout)
        assert arrived, f"expected {count} requests, got {len(self.requests)}"

    def answer(self, path: str, headers: Headers, body: Json, tokens: int) -> Reply:
        with self._arrival:
            self.paths.append(path)
            self.headers.append(headers)
            self.requests.append(body)
            self._arrival.notify_all()
            if path.endswith("/messages"):
                broken = self.claude.violations(body, headers["anthropic-version"])
            else:
                broken = violations(body)
            if broken:
                self.violations += broken
                return refusal(400, "; ".join(broken))
            if (window := self.context_window) and tokens > window:
                self.overflows += 1
                message = (
                    f"request ({tokens} tokens) exceeds the available context size "
                    f"({window} tokens), try increasing it"
                )
                return refusal(400, message, type="exceed_context_size_error", n_ctx=window)
            if self._script:
                return self._script.popleft()
        return self.respond(body)

    def page(self, path: str) -> Reply:
        if path in self.pages:
            return self.pages[path]
        if path != "/v1/models":
            return refusal(404, "no such page")
        meta = {"n_ctx": self.context_window} if self.context_window else {}
        return Reply(body={"object": "list", "data": [{"id": MODEL, "meta": meta}]})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ModelServer

    def handle(self) -> None:
        self.server.connections.append(self.connection)
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        self.server.gets.append((self.path, self.headers))
        reply = self.server.page(self.path)
        self._wait(reply.stall)
        self._send_whole(reply)

    def do_POST(self) -> None:
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        tokens_in = len(text) // CHARS_PER_TOKEN
        body = json.loads(text)
        if self.path.startswith("/api/"):  # Ollama is asked about a model by POST
            self.do_GET()
            return
        reply = self.server.answer(self.path, self.headers, body, tokens_in)
        self._wait(reply.stall)
        if reply.status != 200 or reply.body is not None:
            self._send_whole(reply)
        elif reply.raw is not None:
            self._send_stream(reply, iter([reply.raw, None]))
        else:
            written = [reply.reasoning, *reply.pieces, *(made.arguments for made in reply.calls)]
            tokens_out = sum(map(len, written)) // CHARS_PER_TOKEN
            if self.path.endswith("/messages"):
                claude = self.server.claude
                signature = claude.sign(body, reply.reasoning)
                parts = _anthropic_parts(reply, claude.usage(body), signature, tokens_out)
            elif self.path.endswith("/responses"):
                parts = _responses_parts(reply, tokens_in, tokens_out)
            else:
                parts = _chat_parts(reply, tokens_in, tokens_out)
            self._send_stream(reply, parts)

    def _send_head(self, reply: Reply, headers: dict[str, str]) -> None:
        self.send_response(reply.status)
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()

    def _send_whole(self, reply: Reply) -> None:
        body = {"error": {"message": "scripted failure"}} if reply.body is None else reply.body
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        self._send_head(reply, headers)
        self.wfile.write(data)

    def _send_stream(self, reply: Reply, parts: Parts) -> None:
        headers = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        self._send_head(reply, headers)
        for part in parts:
            if part is None:
                self._wait(reply.hold)
                if reply.drop:
                    raise ConnectionAbortedError
            elif part:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
        self.wfile.write(b"0\r\n\r\n")

    def _wait(self, event: threading.Event | None) -> None:
        while event and not event.wait(0.005):
            # A client sends nothing while it waits, so a readable socket is a closed one.
            if select.select([self.connection], [], [], 0)[0]:
                self.server.hung_up.set()
                raise ConnectionAbortedError
