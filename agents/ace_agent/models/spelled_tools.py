"""Tool calls for a model whose chat template has none: a grammar spells them."""

import json
import uuid
from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from ace_agent.models.endings import is_finished, malformed, reply_text
from ace_agent.models.requests import as_json_schema

_ANSWER = "final_answer"
_HOW = f"""Reply with one JSON object that names one tool. You then get its result. When the \
request is done, reply with the tool {_ANSWER}.

Tools:"""


def spelled(request: LlmRequest) -> LlmRequest:
    """The same request with no tools, asking for JSON. Optional arguments are left out."""
    tools = {_ANSWER: ("Tell the user the result.", {"text": {"type": "string"}})}
    shared: dict[str, Any] = {}
    for tool in request.config.tools or []:
        for declared in getattr(tool, "function_declarations", None) or []:
            schema = declared.parameters_json_schema or as_json_schema(declared.parameters or {})
            required = {name: schema["properties"][name] for name in schema.get("required", [])}
            tools[declared.name] = (declared.description, required)
            shared |= schema.get("$defs", {})
    listing = [f"- {name}({', '.join(given)}): {about}" for name, (about, given) in tools.items()]
    options = [_object({"tool": {"enum": [name]}, **given}) for name, (_, given) in tools.items()]
    instruction = "\n".join([f"{request.config.system_instruction or ''}\n", _HOW, *listing])
    changes = {
        "system_instruction": instruction.strip(),
        "response_mime_type": "application/json",
        "response_schema": {"anyOf": options} | ({"$defs": shared} if shared else {}),
        "tools": None,
        "tool_config": None,
    }
    config = request.config.model_copy(update=changes)
    return LlmRequest(contents=list(map(_as_text, request.contents)), config=config)


def unspelled(response: LlmResponse) -> LlmResponse:
    if not is_finished(response):
        return response
    try:
        arguments = json.loads(reply_text(response))
        name = arguments.pop("tool")
        call = types.FunctionCall(id=uuid.uuid4().hex, name=name, args=arguments)
        part = types.Part(text=arguments["text"]) if name == _ANSWER else None
    except (ValueError, LookupError, AttributeError, TypeError):
        return malformed(response)
    content = types.ModelContent([part or types.Part(function_call=call)])
    return response.model_copy(update={"content": content})


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _as_text(content: types.Content) -> types.Content:
    lines = []
    for part in content.parts or []:
        if call := part.function_call:
            lines.append(json.dumps({"tool": call.name, **(call.args or {})}))
        elif result := part.function_response:
            lines.append(f"Result of {result.name}: {json.dumps(result.response, default=str)}")
        elif part.thought:
            continue
        elif part.text and content.role == "model":
            lines.append(json.dumps({"tool": _ANSWER, "text": part.text}))
        else:
            lines.append(part.text or "")
    return types.Content(role=content.role, parts=[types.Part(text="\n".join(lines))])
