"""Reading an agent's request, and putting lessons into it."""

from google.adk.models.llm_request import LlmRequest
from google.genai import types

from ace_agent.integrations.adk.run import text_of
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
    items = own.parts if isinstance(own, types.Content) else own if isinstance(own, list) else [own]
    parts = [types.Part(text=item) if isinstance(item, str) else item for item in items or []]
    request.config.system_instruction = types.Content.model_validate(
        {"parts": [*parts, types.Part(text=text)]}
    )
