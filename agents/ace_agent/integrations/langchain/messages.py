"""Reading LangChain's messages, and putting lessons into a request."""

from collections.abc import Sequence
from typing import Any, TypeVar

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)
from langchain_core.tools import BaseTool

from ace_agent.selection.conversation import Message, Placement

M = TypeVar("M", bound=BaseMessage)
_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")


def text_of(message: BaseMessage) -> str:
    """With a mark in place of each image or file."""
    kinds = (block["type"] for block in message.content_blocks)
    files = [f"[attachment: {k}]" for k in kinds if k in ("image", "audio", "video", "file")]
    return "\n".join([message.text, *files]).strip()


def is_question(message: BaseMessage) -> bool:
    """`SummarizationMiddleware` writes its summary as a message of the user's, which it is not."""
    is_summary = message.additional_kwargs.get("lc_source") == "summarization"
    return isinstance(message, HumanMessage) and not is_summary


def messages_of(request: ModelRequest[Any]) -> list[Message]:
    """All but the system's."""

    def plain(message: BaseMessage) -> Message:
        if isinstance(message, HumanMessage):
            return Message("user", text_of(message))
        if isinstance(message, AIMessage):
            return Message("model", message.text, _has_thinking(message))
        return Message("tool", "")

    return [plain(m) for m in request.messages if not isinstance(m, SystemMessage)]


def in_chat_form(messages: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    """For `Recording`. LangChain's own converter drops the status of a tool that failed."""
    converted: list[dict[str, Any]] = []
    for message in messages:
        fields: dict[str, Any]
        if isinstance(message, AIMessage):
            calls = [*message.tool_calls, *message.invalid_tool_calls]
            fields = {"role": "assistant", "refusal": message.additional_kwargs.get("refusal")}
            fields["tool_calls"] = [
                {"id": call["id"], "function": {"name": call["name"], "arguments": call["args"]}}
                for call in calls
            ]
        elif isinstance(message, ToolMessage):
            fields = {"role": "tool", **message.model_dump(include={"tool_call_id", "status"})}
        else:
            fields = {"role": "user" if is_question(message) else "system"}
        converted.append(fields | {"name": message.name, "content": text_of(message)})
    return converted


def tools_of(request: ModelRequest[Any]) -> list[dict[str, Any]]:
    """For `Recording`: names, descriptions and the names of the parameters."""

    def described(tool: BaseTool) -> dict[str, Any]:
        schema = tool.args_schema
        names = schema.get("properties") if isinstance(schema, dict) else tool.args
        parameters = {"properties": dict.fromkeys(names or ())}
        return {"name": tool.name, "description": tool.description, "parameters": parameters}

    return [described(tool) for tool in request.tools if isinstance(tool, BaseTool)]


def with_lessons(request: ModelRequest[Any], placement: Placement) -> ModelRequest[Any]:
    """Messages are copied and never changed, since the agent's state shares them."""
    system, messages = request.system_message, list(request.messages)
    places = [n for n, message in enumerate(messages) if not isinstance(message, SystemMessage)]
    for index, text in placement.before.items():
        messages[places[index]] = _joined(messages[places[index]], text, at_start=True)
    for place in places[: placement.rewritten]:
        messages[place] = _without_claudes_thinking(messages[place])
    if placement.system and places and places[0] > 0:  # the caller gave an instruction of its own
        messages[places[0] - 1] = _joined(messages[places[0] - 1], placement.system)
    elif placement.system:
        system = _joined(system or SystemMessage(""), placement.system)
    return request.override(system_message=system, messages=messages)


def _joined(message: M, text: str, *, at_start: bool = False) -> M:
    content = message.content
    if isinstance(content, str):
        content = "\n\n".join(filter(None, (text, content) if at_start else (content, text)))
    else:
        block = {"type": "text", "text": text}
        content = [block, *content] if at_start else [*content, block]
    return message.model_copy(update={"content": content})


def _without_claudes_thinking(message: AnyMessage) -> AnyMessage:
    """Claude refuses a thinking block unless all that came before it is as it then was."""
    model_name = str(message.response_metadata.get("model_name"))
    if isinstance(message.content, str) or "claude" not in model_name.lower():
        return message
    blocks = [block for block in message.content if not _is_thinking(block)]
    return message.model_copy(update={"content": blocks or "…"})


def _has_thinking(message: AIMessage) -> bool:
    return isinstance(message.content, list) and any(map(_is_thinking, message.content))


def _is_thinking(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in _THINKING
