"""A whole reply of each API as the server-sent events that would have streamed it."""

import json

_PIECE_CHARS = 3  # so that every tag is split


def _pieces(text):
    return [text[start : start + _PIECE_CHARS] for start in range(0, len(text or ""), _PIECE_CHARS)]


def _openai(reply, body):
    """platform.openai.com/docs/api-reference/chat-streaming"""
    (choice,) = reply["choices"]
    message, deltas = choice["message"], [{"role": "assistant"}]
    for detail in message.get("reasoning_details", []):  # OpenRouter's; the signature comes last
        kind = {"type": detail["type"], "index": detail["index"]}
        deltas += [{"reasoning_details": [kind | {"text": p}]} for p in _pieces(detail["text"])]
        deltas.append({"reasoning_details": [detail | {"text": ""}]})
    for name in ("reasoning_content", "content", "refusal"):
        deltas += [{name: piece} for piece in _pieces(message.get(name))]
    for index, call in enumerate(message.get("tool_calls", [])):
        calls = [call | {"function": call["function"] | {"arguments": ""}}]
        calls += [{"function": {"arguments": p}} for p in _pieces(call["function"]["arguments"])]
        deltas += [{"tool_calls": [each | {"index": index}]} for each in calls]
    head = {"id": reply["id"], "object": "chat.completion.chunk", "model": reply["model"]}
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if body.get("stream_options", {}).get("include_usage"):
        yield head | {"choices": [], "usage": reply["usage"]}
    yield "[DONE]"


def _responses(reply, _body):
    yield {"type": "response.created", "response": reply | {"output": [], "status": "in_progress"}}
    for part in (part for item in reply["output"] for part in item.get("content", [])):
        for piece in _pieces(part.get("text")):
            yield {"type": "response.output_text.delta", "delta": piece}
    yield {"type": f"response.{reply['status']}", "response": reply}


def _gemini(reply, _body):
    candidate = reply.get("candidates", [{}])[0]
    whole = candidate.get("content", {}).get("parts", [])
    parts = [
        p for part in whole for p in [{"text": t} for t in _pieces(part.get("text"))] or [part]
    ]
    for part in parts[:-1]:
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
    last = candidate | {"content": {"role": "model", "parts": parts[-1:]}}
    yield reply | ({"candidates": [last]} if parts else {})


def _anthropic(reply, _body):
    ending = {name: reply[name] for name in ("stop_reason", "stop_details")}
    start = {"content": [], "usage": reply["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": reply | dict.fromkeys(ending) | start}
    for index, block in enumerate(reply["content"]):
        if (kind := block["type"]) == "tool_use":
            empty, pieces = {"input": {}}, _pieces(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        else:
            empty = {kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in _pieces(block[kind])]
        if kind == "thinking":
            empty["signature"] = ""
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": reply["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def events_of(reply, call):
    write = {"openai": _openai, "responses": _responses, "gemini": _gemini, "anthropic": _anthropic}
    return list(write[call.api](reply, call.body))


def as_bytes(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()
