"""OTLP JSON: spans and log records under OpenTelemetry's conventions for generative AI."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from ace_agent.base.files import digest
from ace_agent.integrations.traces.found import (
    Fields,
    Found,
    Json,
    Message,
    Score,
    Span,
    first,
    first_text,
    mapping,
    parsed,
    run_id,
    targets_of,
)
from ace_agent.integrations.traces.messages import (
    Speaker,
    converted,
    messages_in,
    tool_messages,
    tools_in,
)

NAME = "OTLP"
_ADK = "gcp.vertex.agent."
_KINDS: dict[str, Literal["agent", "model", "tool"]] = {
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), "agent"),
    **dict.fromkeys(("chat", "generate_content", "text_completion"), "model"),
    "execute_tool": "tool",
}
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_NUMBERED = re.compile(r"gen_ai\.(prompt|completion)\.(\d+)\.(?:tool_calls\.(\d+)\.)?(\w+)")


class _Record(Fields):
    """A span, one of its events, or a log record."""

    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    name: str = ""
    event_name: str = ""
    start_time_unix_nano: int | None = None
    time_unix_nano: int = 0
    observed_time_unix_nano: int = 0
    attributes: list[Json] | None = None
    body: Json | None = None
    status: Json | None = None
    events: list["_Record"] = Field(default_factory=list)


def recognises(row: Json) -> bool:
    times = ("startTimeUnixNano", "timeUnixNano", "observedTimeUnixNano", "resourceMetrics")
    snake = ("start_time_unix_nano", "time_unix_nano", "observed_time_unix_nano")
    return any(name in row for name in (*times, *snake)) or {"traceId", "spanId"} <= row.keys()


def read(row: Json) -> Iterator[Found]:
    record = _Record.model_validate(row)
    attributes = _pairs(record.attributes)
    is_span = record.start_time_unix_nano is not None or bool(record.name)
    if is_span and not (record.trace_id and record.span_id):
        raise ValueError("the span has no traceId or no spanId")
    nanos = record.start_time_unix_nano or record.time_unix_nano or record.observed_time_unix_nano
    trace = run_id(record.trace_id) if record.trace_id else ""
    span = Span(trace, record.span_id, record.parent_span_id or None, nanos / 1e9)
    span.name, span.is_event = record.name.removeprefix("execute_tool "), not is_span
    if is_span:
        _describe(span, attributes)
        span.error = _error(record, attributes)
    for event in record.events if is_span else [record]:
        yield from _read_event(span, event)
    if is_span and "gen_ai.evaluation.name" in attributes:
        yield _score(span, attributes)
    if span.kind == "tool":
        given = first(attributes, "gen_ai.tool.call.arguments", f"{_ADK}tool_call_args")
        result = first(attributes, "gen_ai.tool.call.result", f"{_ADK}tool_response")
        span.input, span.output = [], tool_messages(span.name, given, result, span.error)
    if not trace and (span.input or span.output):
        if not (span.input and span.output):
            raise ValueError("the message has no traceId, so its call cannot be put together")
        span.trace = digest(json.dumps(row, sort_keys=True))
    if is_span or span.input or span.output:
        yield span


def _describe(span: Span, attributes: Json) -> None:
    """From the attributes of a span, or of the event that holds its details."""
    span.kind = _KINDS.get(str(attributes.get("gen_ai.operation.name")), span.kind)
    request, response = (mapping(attributes.get(f"{_ADK}llm_{n}")) for n in ("request", "response"))
    told = parsed(attributes.get("gen_ai.system_instructions"))
    said = first(attributes, "gen_ai.input.messages", "gen_ai.prompt") or request
    span.input = messages_in(said or _numbered(attributes, "prompt"), "user") or span.input
    span.input[:0] = converted({"role": "system", "content": told})
    replies = parsed(first(attributes, "gen_ai.output.messages", "gen_ai.completion"))
    replies = replies or response.get("content") or _numbered(attributes, "completion")
    span.output = messages_in(replies, "assistant") or span.output
    if span.kind == "other" and (span.input or span.output):
        span.kind = "model"
    config = mapping(request.get("config"))
    offered = attributes.get("gen_ai.tool.definitions") or config.get("tools")
    span.tools = tools_in(offered) or span.tools
    span.agent = first_text(attributes, "gen_ai.agent.name", "gen_ai.workflow.name") or span.agent
    span.name = first_text(attributes, "gen_ai.tool.name") or span.name
    if span.name == "(merged tools)":  # ADK's summary of calls that have spans of their own
        span.kind = "other"
    sessions = ("gen_ai.conversation.id", "session.id", f"{_ADK}session_id")
    span.session_id = first_text(attributes, *sessions) or span.session_id
    span.user_id = first_text(attributes, "user.id", "enduser.id") or span.user_id
    span.invocation_id = first_text(attributes, f"{_ADK}invocation_id") or span.invocation_id
    span.response_id = first_text(attributes, "gen_ai.response.id") or span.response_id


def _read_event(span: Span, event: _Record) -> Iterator[Score]:
    attributes = _pairs(event.attributes)
    name = event.event_name or attributes.get("event.name") or event.name
    body = mapping(_value(event.body) or attributes.get("gen_ai.event.content")) or attributes
    if name == "gen_ai.evaluation.result":
        yield _score(span, body | attributes)
    elif role := _MESSAGE_EVENT.fullmatch(name):
        span.input += _message({"role": role[1], "tool_call_id": body.get("id")}, body, "user")
    elif name == "gen_ai.choice" and not body.get("index"):
        said = body.get("message")
        message = mapping(said) or ({"content": said} if said else body)
        span.output += _message({"role": "assistant"}, message, "assistant")
    elif name.startswith(("gen_ai.client.inference.", "gen_ai.content.")):
        _describe(span, body | attributes)


def _message(known: Json, body: Json, speaker: Speaker) -> list[Message]:
    """ADK's older events hold a whole message of Gemini's as their content."""
    content = body.get("content")
    if isinstance(blocks := parsed(content), list) and all("text" in mapping(b) for b in blocks):
        body = body | {"content": blocks or content}  # an attribute holds them as JSON
    if isinstance(content, dict) and "parts" in content:
        return messages_in(known | content, speaker)
    return [] if content == "<elided>" else list(converted(body | known))


def _numbered(attributes: Json, side: str) -> list[Json]:
    """The messages that older instrumentation spreads out, as in `gen_ai.prompt.0.content`."""
    messages: defaultdict[int, Json] = defaultdict(dict)
    calls: defaultdict[int, defaultdict[str, Json]] = defaultdict(lambda: defaultdict(dict))
    for key, value in attributes.items():
        if (found := _NUMBERED.fullmatch(key)) and found[1] == side:
            message = messages[int(found[2])]
            (calls[int(found[2])][found[3]] if found[3] else message)[found[4]] = value
    role = "user" if side == "prompt" else "assistant"
    return [
        {"role": role, **messages[n], "tool_calls": [*calls[n].values()]} for n in sorted(messages)
    ]


def _error(span: _Record, attributes: Json) -> str | None:
    status = span.status or {}
    if status.get("code") not in (2, "STATUS_CODE_ERROR") and "error.type" not in attributes:
        return None
    raised = (_pairs(event.attributes) for event in span.events if event.name == "exception")
    told = status | next(raised, {}) | attributes
    return first_text(told, "message", "exception.message", "error.type") or "The span failed."


def _score(span: Span, attributes: Json) -> Score:
    response = first_text(attributes, "gen_ai.response.id")
    score = Score.of(
        [*targets_of(None, response)[:1], *targets_of(span.trace, span.id)],
        first_text(attributes, "gen_ai.evaluation.name") or "evaluation",
        attributes.get("gen_ai.evaluation.score.value"),
        comment=first_text(attributes, "gen_ai.evaluation.explanation"),
        by_judge=True,
    )
    score.label = first_text(attributes, "gen_ai.evaluation.score.label") or score.label
    return score


def _pairs(attributes: list[Json] | None) -> Json:
    return {pair["key"]: _value(pair.get("value")) for pair in attributes or ()}


def _value(wrapped: Json | None) -> Any:
    """OTLP wraps each value in an object whose one key is its type."""
    for kind, value in (wrapped or {}).items():
        if kind.startswith("kvlist"):
            return _pairs(value.get("values"))
        if kind.startswith("array"):
            return [_value(item) for item in value.get("values") or ()]
        return int(value) if kind.startswith("int") else value
    return None
