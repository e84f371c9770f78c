"""The model behind a real coding agent: a script, streamed in each vendor's format."""

import json
import threading
import uuid
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Tool:
    name: str
    arguments: dict
    tokens: int = 100  # the context's size, as reported to the agent
    namespace: str | None = None  # Codex groups some tools


@dataclass
class Refused:
    status: int
    body: dict
    headers: dict = field(default_factory=dict)


class AgentModel(ThreadingHTTPServer):
    """A reply is text, a `Tool`, `Refused`, or a function from the request's text to one."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.requests, self.bodies = deque(), [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def reply_to(self, body):
        self.bodies.append(body)
        self.requests.append(request := "\n".join(_texts(body.get("messages") or body["input"])))
        reply = self.script.popleft() if self.script else "Done."
        return reply(request) if callable(reply) else reply


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _messages_events(reply, id_):
    if isinstance(reply, Tool):
        block = {"type": "tool_use", "id": f"toolu_{id_}", "name": reply.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
    usage = {"input_tokens": getattr(reply, "tokens", 100), "output_tokens": 1}
    message = {"id": f"msg_{id_}", "role": "assistant", "model": "scripted", "content": []}
    ending = {"stop_reason": "tool_use" if isinstance(reply, Tool) else "end_turn"}
    yield "message_start", {"message": {**message, "type": "message", "usage": usage}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": ending, "usage": usage}
    yield "message_stop", {}


def _responses_events(reply, id_):
    if isinstance(reply, Tool):
        item = {"type": "function_call", "call_id": f"call_{id_}", "name": reply.name}
        item |= {"arguments": json.dumps(reply.arguments), "namespace": reply.namespace}
    else:
        item = {"type": "message", "id": f"msg_{id_}", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": reply}]
    tokens = getattr(reply, "tokens", 100)
    usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
    yield "response.created", {"response": {"id": id_}}
    yield "response.output_item.done", {"item": item}
    yield "response.completed", {"response": {"id": id_, "usage": usage}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        formats = {"/v1/messages": _messages_events, "/v1/responses": _responses_events}
        if not (events := formats.get(self.path.partition("?")[0])):
            self.send_error(404)
            return
        reply = self.server.reply_to(body)
        if isinstance(reply, Refused):
            self.send_response(reply.status)
            for name, value in {"Content-Type": "application/json", **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(reply.body).encode())
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for name, fields in events(reply, uuid.uuid4().hex):
            self.wfile.write(
                f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n".encode()
            )

    def log_message(self, *_):
        pass
