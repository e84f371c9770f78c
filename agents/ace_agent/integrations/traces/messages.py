"""Messages as each framework logs them, turned into OpenAI's chat form."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from ace_agent.integrations.traces.found import Json, Message, first, mapping, parsed
from ace_agent.learning.trace import as_text
from ace_agent.schemas.text import ATTACHMENT
from ace_agent.selection.quotes import without_blocks

Speaker = Literal["user", "assistant"]
_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "bot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_CONVERSATIONS = ("messages", "contents", "message", "new_message")
_ALTERNATIVES = ("choices", "generations", "candidates")  # of which the first was used
_SAID = {
    "user": ("input", "question", "query", "prompt", "user_input", "message", "text", "content"),
    "assistant": (
        *("output", "answer", "response", "result", "completion", "generation", "reply"),
        *("message", "text", "content"),
    ),
}
_EARLIER = ("chat_history", "history")
_INSTRUCTIONS = ("system", "instructions", "system_instruction", "systemInstruction")
_NOT_GIVEN = {
    *(*_EARLIER, *_INSTRUCTIONS, "config", "tools", "agent_scratchpad", "intermediate_steps"),
    *("user", "user_id", "session_id", "thread_id", "conversation_id"),
}
_CALLS = ("tool_call", "tool_use", "function_call", "server_tool_call")
_RESULTS = ("tool_call_response", "tool_result", "function_call_output")
_GEMINI_RESULTS = ("function_response", "functionResponse")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
# ADK passes on what other agents did in the user's name.
_FROM_OTHER_AGENT = re.compile(r"For context:\s*(?:\[|below is a transcript)")


def messages_in(value: Any, speaker: Speaker) -> list[Message]:
    """The input or output of a step. What is no message is taken as said by `speaker`."""
    value = parsed(value)
    if value in (None, "", [], {}):
        return []
    if isinstance(value, list):
        if len(value) == 1 and not _is_message(value[0]):
            return messages_in(value[0], speaker)
        if any(map(_is_message, value)):
            return [m for item in value for m in messages_in(item, speaker)]
    if _is_message(value):
        return list(converted(value))
    if isinstance(value, dict):
        if value.keys() == {"args", "kwargs"}:  # of a traced function
            named = mapping(value["kwargs"])
            name = "args" if first(named, *_SAID["user"], *_CONVERSATIONS) else "input"
            value = named | ({name: value["args"]} if value["args"] else {})
        if speaker == "assistant" and (options := first(value, *_ALTERNATIVES)):
            chosen = options[0] if isinstance(options, list) else None
            if isinstance(chosen, dict | list):
                return messages_in(chosen, speaker)
        if isinstance(conversation := parsed(first(value, *_CONVERSATIONS)), dict | list):
            return [*_instruction(value), *messages_in(conversation, speaker)]
        filled = [name for name in value if first(value, name) is not None]
        names = (*_SAID[speaker], *_CONVERSATIONS, *filled[: len(filled) == 1])
        if said := next((name for name in names if name in filled), None):
            before = _given_with(value, said) if speaker == "user" else []
            return [*before, *messages_in(value[said], speaker)]
    return [{"role": speaker, "content": as_text(value)}] if value != {} else []


def _given_with(request: Json, question: str) -> list[Message]:
    """The other fields, such as a context or choices, without which the answer makes no sense."""
    names = [] if "model" in request else [n for n in request if n not in (question, *_NOT_GIVEN)]
    texts = {n: without_blocks(as_text(request[n])) for n in names if first(request, n) is not None}
    given = [given_message(name, text) for name, text in texts.items() if text]
    return [*_instruction(request), *given, *messages_in(first(request, *_EARLIER), "user")]


def given_message(name: str, text: str) -> Message:
    return {
        "role": "system",
        "content": f"Given with the question, as {name}: {text}",
        "given": True,
    }


def converted(message: Any) -> Iterator[Message]:
    """One message may be several in OpenAI's form, in which each tool's result stands alone."""
    fields = _fields(message)
    if fields.get("type") in (*_CALLS, *_RESULTS, *_THOUGHTS):  # an item of the Responses API
        fields = {"role": "assistant", "content": [fields]}
    given = str(first(fields, "role", "type"))
    role, content = role_of(given) or given, first(fields, "parts", "content")
    parts = content if isinstance(content, list) else [content]
    texts, calls, results = _split_parts(parts)
    if role == "tool" and not results:
        if not _is_tool_definition(content):
            kept = {key: fields.get(key) for key in ("tool_call_id", "name", "status")}
            text = as_text(content) if isinstance(content, dict) else "\n".join(texts)
            yield {"role": role, "content": text, **kept}
        return
    yield from results
    extra = mapping(fields.get("additional_kwargs"))
    listed = first(fields, "tool_calls", "toolCalls") or extra.get("tool_calls")
    older = first(fields, "function_call") or extra.get("function_call")
    calls = [*map(_call, parsed(listed) or ([older] if older else []))] or calls
    text = "\n".join(texts) or as_text(fields.get("refusal") or "")
    if role == "user" and _FROM_OTHER_AGENT.match(text):
        role = "assistant"
    if text or calls:
        yield {"role": role, "content": text, "tool_calls": calls}


def tool_messages(name: str, given: Any, result: Any, error: str | None) -> list[Message]:
    """A tool's call and its result, for a log that has them as a step and not as messages."""
    said = messages_in(result, "assistant") if _is_message(_output(result)) else []
    text = error or (said[-1]["content"] if said else as_text(_output(result) or ""))
    call = _call({"name": name, "arguments": parsed(given)})
    status = "error" if error else said and said[-1].get("status")
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "name": name, "content": text, "status": status},
    ]


def tools_in(value: Any) -> list[Json]:
    """The definitions among these, in OpenAI's form or Gemini's, or as Langfuse lists them."""
    items = value if isinstance(value := parsed(value), list) else []
    tools = []
    for item in map(mapping, items):
        item = item["content"] if _is_tool_definition(item.get("content")) else item
        declared = first(item, "function_declarations", "functionDeclarations")
        for tool in map(mapping, declared or [item.get("function") or item]):
            if tool.get("name") and "role" not in tool and "content" not in tool:
                schema = first(tool, "parameters", "input_schema", "parameters_json_schema")
                names = dict.fromkeys(mapping(mapping(schema).get("properties")))
                described = {"name": tool["name"], "description": tool.get("description")}
                tools.append(described | {"parameters": {"properties": names}})
    return tools


def _output(result: Any) -> Any:
    result = parsed(result)
    return result["output"] if isinstance(result, dict) and set(result) == {"output"} else result


def role_of(name: object) -> str | None:
    """LangChain also names a message by its class, such as AIMessageChunk."""
    return _ROLES.get(str(name).lower().removesuffix("chunk").removesuffix("message"))


def _fields(message: Any) -> Json:
    """Without the wrapping of LangChain's serialisers."""
    if isinstance(message, list):
        return {"role": message[0], "content": message[1]}
    if "lc" in message and isinstance(message.get("id"), list):
        return mapping(message.get("kwargs")) | {"type": message["id"][-1]}
    if "role" not in message and isinstance(message.get("data"), dict):
        return {**message["data"], "type": message.get("type")}
    return dict(message)


def _is_message(value: Any) -> bool:
    if isinstance(value, list):
        return len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES
    if not isinstance(value, dict):
        return False
    fields = _fields(value)
    has_body = fields.keys() & {"content", "parts", "tool_calls", "function_call"}
    is_item = fields.get("type") in ("function_call", "function_call_output", "reasoning")
    return is_item or bool(has_body and role_of(first(fields, "role", "type")))


def _is_tool_definition(content: Any) -> bool:
    """Langfuse lists a model's tools after its messages, as if each were one."""
    return isinstance(content, dict) and (
        (content.get("type") == "function" and "function" in content) or "input_schema" in content
    )


def _instruction(request: Json) -> list[Message]:
    told = first(request, *_INSTRUCTIONS) or first(mapping(request.get("config")), *_INSTRUCTIONS)
    parts = told.get("parts") if isinstance(told, dict) else told
    return list(converted({"role": "system", "content": parts})) if parts else []


def _split_parts(parts: list[Any]) -> tuple[list[str], list[Json], list[Message]]:
    """The texts, the tools' calls and the tools' results."""
    texts, calls, results = [], [], []
    for part in parts:
        if not isinstance(part, dict):
            texts += [] if part is None else [as_text(part)]
            continue
        kind = part.get("type")
        if kind in _THOUGHTS or part.get("thought"):
            continue
        if call := part if kind in _CALLS else first(part, "function_call", "functionCall"):
            calls.append(_call(call))
        elif got := part if kind in _RESULTS else first(part, *_GEMINI_RESULTS):
            results.append(_result(got))
        elif kind in (None, "text", "input_text", "output_text", "refusal"):
            is_file = first(part, "inline_data", "inlineData", "file_data", "fileData")
            text = f"{ATTACHMENT}file]" if is_file else first(part, "text", "content", "refusal")
            texts.append(as_text(text or ("" if kind or "text" in part else part)))
        else:
            texts.append(f"{ATTACHMENT}{kind}]")
    return [text for text in texts if text], calls, results


def _call(call: Json) -> Json:
    tool = first(call, "function", "custom") or call
    arguments = parsed(first(tool, "arguments", "args", "input"))
    function = {"name": tool["name"], "arguments": arguments}
    return {"id": first(call, "call_id", "id"), "function": function}


def _result(part: Json) -> Message:
    result = first(part, "response", "result", "output", "content")
    is_blocks = part.get("type") == "tool_result" and isinstance(result, list)
    return {
        "role": "tool",
        "tool_call_id": first(part, "tool_use_id", "call_id", "id"),
        "name": part.get("name"),
        "content": "\n".join(_split_parts(result)[0]) if is_blocks else as_text(result or ""),
        "status": "error" if part.get("is_error") else None,
    }
