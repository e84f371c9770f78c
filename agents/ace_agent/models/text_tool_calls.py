"""Writes and reads tool calls as text, for models whose server does not handle them.

The profile's `tool_calls` chooses the form. With `grammar`, a reply schema makes the model name one
tool in JSON. With `tagged`, the model writes its calls between <tool_call> tags.
"""

import ast
import json
import uuid
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from ace_agent.models.endings import as_malformed, is_finished, reply_text
from ace_agent.models.requests import as_json_schema

_ANSWER_TOOL = "final_answer"
_GRAMMAR_INSTRUCTION = f"""Reply with one JSON object that names one tool. You then get its \
result. When the request is done, reply with the tool {_ANSWER_TOOL}.

Tools:"""
CALL_TAG, _CALL_END = "<tool_call>", "</tool_call>"


def to_grammar_request(request: LlmRequest) -> LlmRequest:
    """Replaces the request's tools with a reply schema. Optional arguments are left out."""
    tools = {_ANSWER_TOOL: ("Tell the user the result.", {"text": {"type": "string"}})}
    shared: dict[str, Any] = {}
    for tool in request.config.tools or []:
        for declared in getattr(tool, "function_declarations", None) or []:
            schema = declared.parameters_json_schema or as_json_schema(declared.parameters or {})
            required = {name: schema["properties"][name] for name in schema.get("required", [])}
            tools[declared.name] = (declared.description, required)
            shared |= schema.get("$defs", {})
    listing = [f"- {name}({', '.join(given)}): {about}" for name, (about, given) in tools.items()]
    options = [_object({"tool": {"enum": [name]}, **given}) for name, (_, given) in tools.items()]
    instruction = "\n".join(
        [f"{request.config.system_instruction or ''}\n", _GRAMMAR_INSTRUCTION, *listing]
    )
    changes = {
        "system_instruction": instruction.strip(),
        "response_mime_type": "application/json",
        "response_schema": {"anyOf": options} | ({"$defs": shared} if shared else {}),
        "tools": None,
        "tool_config": None,
    }
    config = request.config.model_copy(update=changes)
    return LlmRequest(contents=list(map(_as_text, request.contents)), config=config)


def from_grammar_reply(response: LlmResponse) -> LlmResponse:
    """Turns the JSON reply to a grammar request into a tool call or a plain answer."""
    if not is_finished(response):
        return response
    try:
        arguments = json.loads(reply_text(response))
        name = arguments.pop("tool")
        call = types.FunctionCall(id=uuid.uuid4().hex, name=name, args=arguments)
        part = types.Part(text=arguments["text"]) if name == _ANSWER_TOOL else None
    except (ValueError, LookupError, AttributeError, TypeError):
        return as_malformed(response)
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
            lines.append(json.dumps({"tool": _ANSWER_TOOL, "text": part.text}))
        else:
            lines.append(part.text or "")
    return types.Content(role=content.role, parts=[types.Part(text="\n".join(lines))])


def require_call(body: dict[str, Any], names: Collection[str] | None) -> None:
    """A server that leaves calls unread ignores `tool_choice`, but keeps to a reply schema."""
    options = [
        _object({"name": {"enum": [each["name"]]}, "arguments": each["parameters"]})
        for each in (tool["function"] for tool in body["tools"])
        if not names or each["name"] in names
    ]
    schema = {"name": "call", "schema": {"anyOf": options}}
    body |= {
        "tool_choice": "auto",
        "response_format": {"type": "json_schema", "json_schema": schema},
    }


def read_tagged_calls(message: dict[str, Any], untagged: Collection[str]) -> bool:
    """Moves the calls from the message's text to `tool_calls`. Returns False if one is broken.

    A call of one of the `untagged` tools needs no tags if it is the whole text.
    """
    text, is_found, rest = _with_tags(message["content"], untagged).partition(CALL_TAG)
    calls = []
    while is_found:
        try:
            call, rest = _leading_object(rest.lstrip())
            function = {"name": str(call["name"]), "arguments": call.get("arguments") or {}}
        except (ValueError, LookupError, TypeError):
            return False
        is_closed = rest.lstrip().startswith(_CALL_END) or not rest.strip()
        if not (is_closed and isinstance(function["arguments"], dict | str)):
            return False
        calls.append({"type": "function", "function": function})
        # Text after a call is the model's guess at its result.
        _, is_found, rest = rest.partition(CALL_TAG)
    message |= {"content": text.strip(), "tool_calls": calls or message.get("tool_calls")}
    return True


def _with_tags(text: str, tools: Collection[str]) -> str:
    """SmolLM3 may write a call in JSON or Python that has no tag, or one after it."""
    bare = text.strip().removesuffix(CALL_TAG)
    for parse in (json.loads, ast.literal_eval) if tools and bare.startswith("{") else ():
        with suppress(ValueError, SyntaxError, TypeError, AttributeError, RecursionError):
            written = parse(bare)
            call = written.get("function", written)
            if call.keys() == {"name", "arguments"} and call["name"] in tools:
                return CALL_TAG + json.dumps(call)
    return text


def _leading_object(text: str) -> tuple[Any, str]:
    """Returns the JSON object that starts the text, and the text after it.

    It looks for the end of the JSON and not for the closing tag, which an argument may contain.
    """
    decoder = json.JSONDecoder(strict=False)
    try:
        call, end = decoder.raw_decode(text)
    except json.JSONDecodeError as error:
        # SmolLM3 often closes the arguments and the tag, but not the object around them.
        if not text.startswith(_CALL_END, error.pos):
            raise
        call, end = decoder.decode(text[: error.pos] + "}"), error.pos
    return call, text[end:]


def write_tagged_calls(messages: list[dict[str, Any]]) -> None:
    """Writes earlier calls and results into the text, since the chat template would drop them."""
    for message in messages:
        lines = [message.get("content")]
        for call in message.pop("tool_calls", []):
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            written = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
            lines += [CALL_TAG, written, _CALL_END]
        if message["role"] == "assistant":
            message["content"] = "\n".join(filter(None, lines))
        elif message["role"] == "tool":
            message["content"] = f"<tool_response>\n{message['content']}\n</tool_response>"
