"""Reading an agent's request, and putting lessons into it."""

from typing import Any

from google.adk.agents import LlmAgent
from google.adk.models.llm_request import LlmRequest
from google.genai import types

from ace_agent.integrations.adk.run import text_of
from ace_agent.learning.trace import tool_line
from ace_agent.models.requests import drop_stale_thinking
from ace_agent.selection.conversation import Message, Placement
from ace_agent.selection.quotes import without_blocks


def messages_of(request: LlmRequest) -> list[Message]:
    """Without the lessons that another of our plugins has put in."""

    def message(content: types.Content) -> Message:
        if any(part.function_response for part in content.parts or []):
            return Message("tool", "")
        if content.role == "user":
            return Message("user", without_blocks(text_of(content)))
        return Message("model", text_of(content), any(p.thought for p in content.parts or []))

    return [message(content) for content in request.contents]


def instruction_of(request: LlmRequest, agent: object) -> str:
    """Beside a static instruction, ADK sends the agent's other one as a message."""
    texts = [part.text for part in _parts_of(request.config.system_instruction)]
    if isinstance(agent, LlmAgent) and agent.static_instruction:
        texts.append(agent.instruction if isinstance(agent.instruction, str) else "")
    return "\n".join(filter(None, texts))


def tools_of(request: LlmRequest) -> list[str]:
    def line(function: types.FunctionDeclaration) -> str:
        schema = function.parameters_json_schema or dict(function.parameters or {})
        return tool_line(function.name, function.description, schema.get("properties") or ())

    tools = (tool for tool in request.config.tools or [] if isinstance(tool, types.Tool))
    return [line(function) for tool in tools for function in tool.function_declarations or []]


def inject(request: LlmRequest, placement: Placement) -> None:
    """Contents are replaced and never changed, since the session's events may share them."""
    append_instruction(request, placement.system)
    contents = list(request.contents)
    for index, text in placement.before.items():
        parts = [types.Part(text=text), *(contents[index].parts or [])]
        contents[index] = contents[index].model_copy(update={"parts": parts})
    request.contents = contents
    drop_stale_thinking(request, placement.rewritten)


def append_instruction(request: LlmRequest, text: str) -> None:
    """After the agent's own instruction, so that its cached prefix stays."""
    own = request.config.system_instruction
    if not text:
        return
    if isinstance(own, str | None):
        request.append_instructions([text])
        return
    # Another plugin has made it structured, which `append_instructions` would skip.
    request.config.system_instruction = types.Content(
        parts=[*_parts_of(own), types.Part(text=text)]
    )


def _parts_of(instruction: Any) -> list[types.Part]:
    if isinstance(instruction, types.Content):
        return instruction.parts or []
    items = instruction if isinstance(instruction, list) else [instruction] if instruction else []
    return [
        types.Part(text=i) if isinstance(i, str) else types.Part.model_validate(i) for i in items
    ]
