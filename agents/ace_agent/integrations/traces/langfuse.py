"""Langfuse's traces, observations and scores, from its UI, its API or a blob storage export."""

from collections.abc import Iterator
from typing import Any, Literal

from ace_agent.integrations.traces.found import (
    Fields,
    Found,
    Json,
    Moment,
    Score,
    Span,
    first,
    first_text,
    mapping,
    parsed,
    run_id,
    seconds,
    targets_of,
)
from ace_agent.integrations.traces.messages import messages_in, tool_messages, tools_in
from ace_agent.integrations.traces.scores import score_fields, session_target

NAME = "Langfuse"
_KINDS: dict[str, Literal["agent", "model", "tool"]] = {
    "AGENT": "agent",
    "GENERATION": "model",
    "TOOL": "tool",
    "RETRIEVER": "tool",
}
# Any other column that lists plain values is a score, since the UI's export gives each its own.
_NOT_SCORES = {"tags", "traceTags", "input", "output", "metadata", "observations", "scores"}
_NOT_SCORES |= {"comments", "toolCalls", "toolCallNames", "toolDefinitions", "corrections"}


class _Step(Fields):
    """A trace or an observation."""

    id: str
    trace_id: str | None = None
    parent_observation_id: str | None = None
    type: str | None = None
    name: str | None = None
    timestamp: Moment | None = None
    start_time: Moment | None = None
    input: Any = None
    output: Any = None
    level: str | None = None
    status_message: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    observations: list[Json | str] | None = None  # a list of traces has only their ids
    scores: list[Json | str] | Json | None = None


class _Score(Fields):
    id: str | None = None
    name: str
    value: bool | float | str | None = None
    string_value: str | None = None
    long_string_value: str | None = None
    data_type: str | None = None
    comment: str | None = None
    source: str | None = None
    trace_id: str | None = None
    observation_id: str | None = None
    session_id: str | None = None
    subject: Json | None = None
    timestamp: Moment | None = None
    updated_at: Moment | None = None


def recognises(row: Json) -> bool:
    return _is_download(row) or _is_score(row) or _is_observation(row) or _is_trace(row)


def read(row: Json) -> Iterator[Found]:
    if _is_score(row):
        yield _score(row, [])
    elif not _is_download(row):
        yield from _step(row, None)
    elif trace := mapping(row.get("trace")):
        yield from _step(
            trace | {k: row[k] for k in ("observations", "scores") if row.get(k)}, None
        )
    else:
        for part in (*(row.get("observations") or ()), *(row.get("scores") or ())):
            yield from read(part)


def _is_download(row: Json) -> bool:
    lists = (row.get(name) for name in ("observations", "scores"))
    has_rows = any(isinstance(rows, list) and rows and isinstance(rows[0], dict) for rows in lists)
    return (
        "id" not in row
        and "messages" not in row
        and (has_rows or _is_trace(mapping(row.get("trace"))))
    )


def _is_score(row: Json) -> bool:
    has_value = row.keys() & {"value", "stringValue", "string_value"}
    marks = row.keys() & {"traceId", "trace_id", "dataType", "data_type", "subject"}
    return bool("name" in row and has_value and marks) and not _is_observation(row)


def _is_observation(row: Json) -> bool:
    return bool({"id", "type"} <= row.keys() and row.keys() & {"traceId", "trace_id"})


def _is_trace(row: Json) -> bool:
    marks = row.keys() & {"timestamp", "observations", "htmlPath", "scores", "sessionId", "userId"}
    return bool("id" in row and marks and row.keys() & {"input", "observations"})


def _step(row: Json, within: str | None) -> Iterator[Found]:
    step = _Step.model_validate(row)
    is_trace = not (within or step.trace_id)
    trace = step.trace_id or within or step.id
    span = Span(run_id(trace), "" if is_trace else step.id, name=step.name or "")
    # The trace's own row stands above its observations, as the span with an empty id.
    span.parent = None if is_trace else step.parent_observation_id or ""
    span.time = seconds(step.start_time, step.timestamp)
    span.kind = _KINDS.get((step.type or "").upper(), "other")
    span.session_id, span.user_id = step.session_id, step.user_id
    # A trace's level is that of its worst observation, from which it may have recovered.
    if step.level == "ERROR" and not (is_trace and step.output):
        span.error = step.status_message or "The observation failed."
    if span.kind == "tool":
        span.output = tool_messages(span.name, step.input, step.output, span.error)
    elif (step.type or "").upper() not in ("EVENT", "EMBEDDING", "EVALUATOR"):
        given = parsed(step.input)
        span.input, span.output = messages_in(given, "user"), messages_in(step.output, "assistant")
        span.tools = tools_in(given.get("tools") if isinstance(given, dict) else given)
    yield span
    for observation in step.observations or ():
        if isinstance(observation, dict):
            yield from _step(observation, trace)
    targets = targets_of(trace, span.id)
    for score in step.scores if isinstance(step.scores, list) else ():
        if isinstance(score, dict):
            yield _score(score, targets)
    columns = {k: v for k, v in row.items() if isinstance(v, list) and k not in _NOT_SCORES}
    for name, values in (score_fields(row) | columns | mapping(step.scores)).items():
        if name.endswith(("_tags", "_calls", "_names")):
            continue
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, str | int | float):
                yield Score.of(targets, name, value, is_average=True)


def _score(row: Json, within: list[str]) -> Score:
    given = _Score.model_validate(row)
    trace, span, session = given.trace_id, given.observation_id, given.session_id
    subject = given.subject or {}
    match subject.get("kind"), first_text(subject, "id"):
        case "trace", trace_id:
            trace = trace_id
        case "observation", span_id:
            trace, span = first(subject, "traceId", "trace_id"), span_id
        case "session", session_id:
            session = session_id
    targets = (trace and targets_of(trace, span)) or within or targets_of(None, span)
    kind, text = given.data_type, given.long_string_value or given.string_value
    value = text if kind != "NUMERIC" and text else given.value
    if kind == "BOOLEAN" and given.value in (0, 1):
        value = bool(given.value)
    return Score.of(
        targets or ([session_target(session)] if session else []),
        given.name,
        None if kind in ("TEXT", "CORRECTION") else value,
        comment=str(value) if kind == "TEXT" and value else given.comment,
        correction=str(value) if kind == "CORRECTION" and value else None,
        by_judge=given.source == "EVAL",
        id=given.id,
        time=seconds(given.updated_at, given.timestamp),
    )
