"""A scripted model on loopback. It proves plumbing, never learning."""

import json
import re
import threading
import zlib
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.providers import rules_for
from tests.support.streams import as_bytes, events_of
from tests.support.wire import Http, format_at

_ROLE_BY_FIELD = {
    "final_answer": "generator",
    "key_insight": "reflector",
    "operations": "curator",
    "correct": "judge",
}


@dataclass
class Call:
    role: str
    api: str
    path: str
    headers: dict
    body: dict
    system: str
    prompt: str
    schema: dict | None

    def quoted(self, tag):
        found = re.search(f"<{tag}>(.*?)</{tag}>", self.prompt, re.DOTALL)
        return found and found[1]

    @property
    def question(self):
        return self.quoted("question") or self.prompt.rpartition("Question: ")[2]

    @property
    def bullets(self):
        """The bullets in the prompt, as {id: first line}."""
        return dict(re.findall(r"^\[([\w-]+)\] (.*)$", self.prompt, re.MULTILINE))


@dataclass
class Ended:
    """A reply that was "cut", "blocked" by a filter, or "refused" in words."""

    ending: str
    text: str = ""


@dataclass
class ToolCall:
    name: str
    arguments: dict
    is_cut: bool = False


def answer(text, *cited):
    return {"reasoning": ["Thought it over."], "bullet_ids": list(cited), "final_answer": text}


def reflection(insight="", tags=None, error=""):
    return {
        "reasoning": "Checked the attempt.",
        "error_identification": error,
        "root_cause_analysis": "",
        "correct_approach": "",
        "key_insight": insight,
        "bullet_tags": [{"id": id_, "tag": tag} for id_, tag in (tags or {}).items()],
    }


def delta(*operations):
    return {"reasoning": "The smallest useful change.", "operations": list(operations)}


def add(content, section="general", bullet_id=None):
    return {"type": "ADD", "section": section, "content": content, "bullet_id": bullet_id}


def update(bullet_id, content):
    return {"type": "UPDATE", "section": "", "content": content, "bullet_id": bullet_id}


def remove(bullet_id, **more):
    return {"type": "REMOVE", "section": "", "content": None, "bullet_id": bullet_id, **more}


def lesson(question, right_answer):
    return f"When asked '{question}', answer {right_answer}"


def _pupil(call):
    """Knows only what a bullet in its prompt says about this very question."""
    for bullet_id, content in call.bullets.items():
        if content.startswith(start := lesson(call.question, "")):
            return answer(content.removeprefix(start), bullet_id)
    return answer("I do not know.")


def _reviewer(call):
    right = call.quoted("correct_answer")
    if right is None or right == call.quoted("attempt"):
        return reflection()
    return reflection(lesson(call.question, right), error="The answer was wrong.")


def _reviewer_with_news(call):
    """The Curator is called only if there is an insight, and a test has scripted its reply."""
    reply = _reviewer(call)
    return reply | {"key_insight": reply["key_insight"] or call.question[:200]}


def _scribe(call):
    insight = call.quoted("insight")
    return delta(add(insight)) if insight else delta()


def _judge(call):
    """Takes a text for right if it ends in the right answer."""
    return {"correct": call.quoted("attempt").rstrip(".").endswith(call.quoted("correct_answer"))}


def _assistant(call):
    """Calls the tool that `ace doctor` offers, once."""
    is_asked = "find_order" in call.prompt and "shipped" not in json.dumps(call.body)
    return ToolCall("find_order", {"order_id": "A-17"}) if is_asked else "Done."


def bag_of_words(text):
    """An embedding that knows one thing which keywords do not: a hound is a dog."""
    vector = [0.0] * 512
    for word in re.findall(r"\w+", text.lower().replace("hound", "dog")):
        vector[zlib.crc32(word.encode()) % len(vector)] += 1
    return vector


class ModelServer(ThreadingHTTPServer):
    """A reply is a dict, raw text, `Http`, `Ended`, or a function from the `Call` to one.

    It refuses what `providers.py` says that the real service refuses. Those calls go to `refused`.
    Unscripted, the three roles play a pupil who learns each corrected answer by heart.
    """

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []
        self.always = {"generator": _pupil, "reflector": _reviewer, "curator": _scribe}
        self.always |= {"judge": _judge, "other": _assistant}
        self.rules, self.refused = [], []  # beyond those of the provider whose API is called
        self.pages = {}  # by path: what the routes that call no model return
        self.edit = lambda reply, call: reply
        self.edit_stream = lambda events, call: events
        self.delay = 0
        self.embed, self.embedded, self.embedding_bodies = bag_of_words, [], []
        self.closing = threading.Event()
        self._next = defaultdict(deque)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def next(self, role, *replies):
        self._next[role].extend(replies)

    def first(self, role, reply):
        self._next[role].appendleft(reply)

    def unscript(self):
        self._next.clear()

    def calls_to(self, role):
        return [call for call in self.calls if call.role == role]

    def hang(self, _call):
        self.closing.wait(60)
        return Http(504)

    def reply_to(self, call):
        for rule in [*rules_for(call), *self.rules]:
            if refusal := rule(call):
                self.refused.append(call)
                return refusal
        self.calls.append(call)
        if self.delay:
            self.closing.wait(self.delay)
        try:
            reply = self._next[call.role].popleft()
        except IndexError:
            reply = self.always[call.role]
            is_scripted = self._next["curator"] or self.always.get("curator") is not _scribe
            if reply is _reviewer and is_scripted:
                reply = _reviewer_with_news
        return reply(call) if callable(reply) else reply


def _written(wire, body, reply):
    if isinstance(reply, ToolCall):
        write = wire.write_cut_call if reply.is_cut else wire.write_call
        return write(body, reply.name, reply.arguments)
    if isinstance(reply, tuple):  # several calls in one reply, in OpenAI's form
        first, *others = (wire.write_call(body, c.name, c.arguments) for c in reply)
        for other in others:
            calls = other["choices"][0]["message"]["tool_calls"]
            first["choices"][0]["message"]["tool_calls"] += calls
        return first
    if isinstance(reply, Ended):
        return wire.write(body, reply.text, reply.ending)
    return wire.write(body, reply if isinstance(reply, str) else json.dumps(reply), "stop")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # tests kill clients
            super().handle()

    def do_GET(self):
        self._send_page(None)

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if len(sent := self.rfile.read(length)) < length:
            raise ConnectionError("The client left between its headers and its body.")
        body = json.loads(sent)
        if self.path.startswith("/api/") and not self.path.startswith("/api/v1/"):
            self._send_page(body)
            return
        wire = format_at(self.path)
        if "embed" in self.path.rpartition("/")[2].lower():
            self._embed(wire, body)
            return
        system, prompt, schema = wire.read(body)
        clues = json.dumps(schema) if schema else system
        role = next((r for name, r in _ROLE_BY_FIELD.items() if f'"{name}"' in clues), "other")
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(role, wire.name, self.path, headers, body, system, prompt, schema)
        reply = self.server.reply_to(call)
        if isinstance(reply, Http):
            self._refuse(reply)
            return
        whole = self.server.edit(_written(wire, body, reply), call)
        if body.get("stream") or ":streamGenerateContent" in self.path:
            self._stream(self.server.edit_stream(events_of(whole, call), call))
        else:
            self._send(200, whole)

    def _stream(self, events):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for event in events:
            self.wfile.write(as_bytes(event))

    def _embed(self, wire, body):
        self.server.embedding_bodies.append(body | {"headers": str(self.headers)})
        texts = wire.read_embeddings(body)
        try:
            vectors = [self.server.embed(text) for text in texts]
        except ConnectionError:
            vectors = [Http(400)]
        if isinstance(vectors[0], Http):
            self._refuse(vectors[0])
            return
        self.server.embedded += texts
        self._send(200, wire.write_embeddings(vectors))

    def _send_page(self, body):
        page = self.server.pages.get(self.path, Http(404, body="404 page not found"))
        page = page(body) if callable(page) else page
        self._refuse(page) if isinstance(page, Http) else self._send(200, page)

    def _refuse(self, reply):
        error = {"code": reply.status, "type": "error", "message": reply.message}
        self._send(reply.status, reply.body or {"error": error}, reply.headers)

    def _send(self, status, payload, headers=None):
        data = json.dumps(payload).encode()
        self.send_response(status)
        headers = {"Content-Type": "application/json", "Content-Length": len(data)} | (
            headers or {}
        )
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
