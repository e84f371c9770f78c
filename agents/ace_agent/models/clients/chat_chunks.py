"""Joins the chunks of a streamed Chat Completions reply into the reply that they stand for.

The SDK's own joiner needs OpenAI's exact form, which many compatible servers do not keep to.
"""

import json
from collections.abc import AsyncIterable
from typing import Any

from openai.types.chat import ChatCompletionChunk

from ace_agent.models.streaming import BrokenStream, Draft, with_whole_pairs

Json = dict[str, Any]


async def joined(chunks: AsyncIterable[ChatCompletionChunk], draft: Draft) -> Json:
    reply: Json = {}
    choice: Json = {}
    message: Json = {"role": "assistant"}
    async for each in chunks:
        chunk: Json = each.to_dict(warnings=False)
        first = (chunk.get("choices") or [{}])[0]
        delta = first.pop("delta", None) or {}
        reply |= {name: value for name, value in chunk.items() if value}
        choice |= {name: value for name, value in first.items() if value}
        delta["content"] = text_in(delta.get("content"))
        _extend(message, delta, "content", "refusal", "reasoning_content")
        for piece in delta.get("tool_calls") or []:
            _add_to_call(message.setdefault("tool_calls", []), piece)
        for piece in delta.get("reasoning_details") or []:
            _add_to_reasoning(message.setdefault("reasoning_details", []), piece)
        draft.add(delta["content"])
    if not (choice.get("finish_reason") or choice.get("error")):
        raise BrokenStream
    for call in message.get("tool_calls", []):
        del call["index"]
    message = json.loads(with_whole_pairs(json.dumps(message, ensure_ascii=False)))
    return reply | {"choices": [choice | {"message": message}]}


def text_in(content: str | list[Json] | None) -> str:
    if isinstance(content, list):  # Mistral's, with its thoughts among the parts
        return "".join(part.get("text", "") for part in content if part.get("type") == "text")
    return content or ""


def _extend(whole: Json, piece: Json, *names: str) -> None:
    for name in names:
        if value := piece.get(name):
            whole[name] = whole.get(name, "") + value if isinstance(value, str) else value


def _add_to_call(calls: list[Json], piece: Json) -> None:
    """Some servers give every call the same index, or none, so a new id starts a call too."""
    index, function = piece.get("index"), piece.get("function") or {}
    call = next((call for call in reversed(calls) if call["index"] == index), None)
    if call is None or (piece.get("id") and function.get("name") and piece["id"] != call.get("id")):
        calls.append(call := {"index": index, "type": "function", "function": {"arguments": ""}})
    call |= {name: value for name, value in piece.items() if value and name != "function"}
    call["function"]["name"] = function.get("name") or call["function"].get("name")
    _extend(call["function"], function, "arguments")


def _add_to_reasoning(details: list[Json], piece: Json) -> None:
    """OpenRouter sends a thought in pieces, and wants it back whole, with its signature."""
    last, texts = details[-1] if details else {}, ("text", "summary")
    if "data" in piece or any(last.get(name) != piece.get(name) for name in ("type", "index")):
        details.append(piece)
    elif last:
        _extend(last, piece, *texts)
        last |= {name: value for name, value in piece.items() if value and name not in texts}
