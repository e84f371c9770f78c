"""Reads an ADK request: its text, whether it is a conversation, and its JSON Schema."""

import json
from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.genai import types
from pydantic import TypeAdapter


def prompt_text(request: LlmRequest) -> str:
    """Returns roughly what the model reads, for counting tokens."""
    texts = [str(request.config.system_instruction or "")]
    others: list[Any] = [t for t in request.config.tools or [] if isinstance(t, types.Tool)]
    for part in (part for content in request.contents for part in content.parts or []):
        texts.append("" if part.thought else part.text or "")
        others += filter(None, (part.function_call, part.function_response))
    texts += (json.dumps(each.model_dump(exclude_none=True), default=str) for each in others)
    return "\n".join(texts)


def is_conversation(request: LlmRequest) -> bool:
    """Tells whether the next request will start with the whole of this one.

    Otherwise it will share the instruction, and the message's first part if there are two.
    """
    return bool(request.config.tools) or len(request.contents) > 1


def as_json_schema(schema: Any) -> dict[str, Any]:
    if isinstance(schema, types.Schema):
        return schema.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    return schema if isinstance(schema, dict) else TypeAdapter(schema).json_schema()
