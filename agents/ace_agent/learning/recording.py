"""What `record` is told of a turn: an answer, or messages in OpenAI's chat form."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from ace_agent.base.redact import redact_and_clip
from ace_agent.base.text import one_line, storable
from ace_agent.errors import InputError
from ace_agent.learning.trace import Trace, as_text, is_failure
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.served import StoredSelection
from ace_agent.schemas.text import ERROR, HISTORY_CHARS, STEP_CHARS, TEXT_CHARS, USER
from ace_agent.selection.quotes import without_blocks

MAX_MESSAGES = 10_000
_AGENT = "assistant"
_FORM = "Give messages in OpenAI's chat form, such as {'role': 'user', 'content': 'Hello'}."
_TASK_START_CHARS = 200


class RecordReceipt(BaseModel):
    """The turn is kept, and a worker learns from it."""

    id: str
    duplicate: bool = Field(
        description="It had been recorded already, and the first record stands."
    )


class Line(NamedTuple):
    kind: Literal["user", "assistant", "step"]
    text: str


class Recording(BaseModel):
    """A turn's messages. It becomes an experience once its selection has been found."""

    selection_id: str
    playbook: str | None  # that the selection must belong to
    lines: list[Line]
    answer: str | None
    error: str | None

    @staticmethod
    def of(
        selection_id: object, playbook: str | None, answer: object, messages: object, error: object
    ) -> "Recording":
        """Raises `InputError` for arguments that cannot be used."""
        if not isinstance(selection_id, str) or not selection_id:
            raise InputError("The id must be the text that `select` gave as `id`.")
        if answer is None and messages is None and not error:
            raise InputError("Give at least one of answer, messages and error.")
        if not isinstance(answer, str | int | float | None):
            raise InputError("The answer must be text. Give a whole reply among the messages.")
        if isinstance(error, BaseException):
            error = f"{type(error).__name__}: {error}"
        return Recording.model_construct(
            selection_id=storable(selection_id),
            playbook=playbook,
            lines=[] if messages is None else list(_lines(messages)),
            answer=None if answer is None else str(answer),
            error=str(error) if error else None,
        )

    def redacted(self) -> "Recording":
        """Fit to wait on disk."""
        limits = {"user": TEXT_CHARS, "assistant": TEXT_CHARS, "step": 2 * STEP_CHARS}
        lines = [Line(kind, _redacted(text, limits[kind])) for kind, text in self.lines]
        answer = self.answer and _redacted(self.answer, TEXT_CHARS)
        error = self.error and _redacted(self.error, STEP_CHARS)
        return self.model_copy(update={"lines": lines, "answer": answer, "error": error})

    def experience(self, selection: StoredSelection, served: list[Bullet]) -> Experience:
        """Of the messages since the task. Those before it give the previous exchange."""
        start = self._start(selection.task)
        earlier, turn, answer = self.lines[: max(start, 0)], self.lines[start + 1 :], self.answer
        if turn and turn[-1].kind == "assistant" and answer in (None, turn[-1].text):
            answer = turn.pop().text
        asked, answered = (
            next((line.text for line in reversed(earlier) if line.kind == kind), "")
            for kind in ("user", "assistant")
        )
        labels = {"user": f"{USER} ", "assistant": f"{_AGENT} says: ", "step": ""}
        steps = [labels[kind] + text for kind, text in turn]
        history = [(asked, answered)] if asked else selection.history
        experience = Trace(selection.task, answer or "", steps, history, self.error).experience(
            served,
            id=selection.id,
            agent=_AGENT,
            session_id=selection.session_id,
            user_id=selection.user_id,
        )
        # As they were served: one that has been rewritten since is not for this turn to judge.
        revisions = {i: revision for i, revision in selection.served.items() if revision > 1}
        return experience.model_copy(update={"served": [*selection.served], "revisions": revisions})

    def _start(self, task: str) -> int:
        """The index of the last user's message that holds the task, or else of their last."""
        asked = [n for n in reversed(range(len(self.lines))) if self.lines[n].kind == "user"]
        start = task.strip()[:_TASK_START_CHARS]
        holding = (n for n in asked if start in _redacted(self.lines[n].text, 2 * HISTORY_CHARS))
        return next(holding, asked[0] if asked else -1)


def _lines(messages: object) -> Iterator[Line]:
    if isinstance(messages, str | bytes | Mapping | BaseModel) or not isinstance(
        messages, Iterable
    ):
        raise InputError(f"The messages must be a list. {_FORM}")
    tools: dict[str, str] = {}  # names, by the id of the call
    for number, message in enumerate(messages, 1):
        if number > MAX_MESSAGES:
            raise InputError(f"There are too many messages: the limit is {MAX_MESSAGES:,}.")
        try:
            yield from _lines_of(_fields(message), tools)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else one_line(error, 80)
            raise InputError(f"Message {number:,} cannot be read: {problem}. {_FORM}") from None


def _lines_of(message: Mapping[str, Any], tools: dict[str, str]) -> Iterator[Line]:
    role, text = message["role"], _text(message.get("content"))
    if role == "user":
        yield Line("user", without_blocks(text))
    elif role == "assistant":
        if said := text or _text(message.get("refusal")):
            yield Line("assistant", said)
        older = [{"function": call}] if (call := message.get("function_call")) else []
        for call in map(_fields, message.get("tool_calls") or older):
            tool = _fields(call.get("custom") or call["function"])
            tools[str(call.get("id"))] = tool["name"]
            arguments = _parsed(tool.get("arguments") or tool.get("input") or {})
            yield Line("step", f"{_AGENT} calls {tool['name']}: {as_text(arguments)}")
    elif role in ("tool", "function"):
        name = tools.get(str(message.get("tool_call_id"))) or message.get("name") or "The tool"
        result = _parsed(text)
        fields = result if isinstance(result, dict) else {"result": result}
        mark = f"{ERROR} " if is_failure(fields) or is_failure(message) else ""
        yield Line("step", f"{mark}{name} returns: {as_text(result)}")
    elif role not in ("system", "developer"):
        raise ValueError(f"its role is {role!r}")


def _fields(value: object) -> Mapping[str, Any]:
    """A dict, or one of the objects that OpenAI's SDK returns."""
    if isinstance(value, BaseModel):
        return dict(value)
    if not isinstance(value, Mapping):
        raise TypeError(f"{type(value).__name__} is given in place of a dict")
    return value


def _text(content: object) -> str:
    if not isinstance(content, list | tuple):
        return "" if content is None else as_text(content).strip()
    texts = []
    for part in content:
        fields = {"text": part} if isinstance(part, str) else _fields(part)
        kind = fields.get("type")
        if kind in ("tool_use", "tool_result"):
            raise ValueError(f"{kind} is a block of Anthropic's form")
        if kind not in ("thinking", "redacted_thinking", "reasoning"):
            text = fields.get("text", fields.get("refusal"))
            other = f"[attachment: {kind}]" if kind else fields
            texts.append(as_text(other if text is None else text))
    return "\n".join(texts).strip()


def _parsed(value: object) -> object:
    """JSON in a string is read, so that its escapes do not hide a secret from redaction."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _redacted(text: str, limit: int) -> str:
    return redact_and_clip(storable(text), limit)
