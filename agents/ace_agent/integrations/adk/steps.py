"""ADK's events as lines that a Reflector can read."""

from collections.abc import Iterator
from dataclasses import dataclass

from google.adk.events import Event
from google.genai import types

from ace_agent.learning.trace import as_text, is_failure
from ace_agent.schemas.text import ERROR


@dataclass(frozen=True)
class TraceStep:
    time: float
    agent: str
    label: str
    detail: object  # turned into text only when it is recorded, off the event loop

    def __str__(self) -> str:
        return f"{self.label} {as_text(self.detail)}"


def text_of(content: types.Content | None) -> str:
    """Without the model's thoughts."""
    parts = (content.parts if content else None) or []
    return "".join(part.text or "" for part in parts if not part.thought).strip()


def steps_of(event: Event) -> Iterator[TraceStep]:
    def step(label: str, detail: object, *, failed: object = False) -> TraceStep:
        return TraceStep(
            event.timestamp, event.author, f"{ERROR} {label}" if failed else label, detail
        )

    if said := text_of(event.content):
        yield step(f"{event.author} says:", said)
    for part in (event.content.parts if event.content else None) or []:
        if _is_about_confirmation(part, event):
            continue
        if call := part.function_call:
            yield step(f"{event.author} calls {call.name}:", call.args or {})
        elif reply := part.function_response:
            result = reply.response or {}
            yield step(f"{reply.name} returns:", result, failed=is_failure(result))
        elif part.executable_code:
            yield step(f"{event.author} runs:", part.executable_code.code or "")
        elif ran := part.code_execution_result:
            yield step("The code prints:", ran.output or "", failed=ran.outcome != "OUTCOME_OK")
    if event.error_code:
        yield step(f"{event.author}, {event.error_code}:", event.error_message or "", failed=True)


def _is_about_confirmation(part: types.Part, event: Event) -> bool:
    """ADK words its request as an error. Only the tool's later result says what happened."""
    named = part.function_call or part.function_response
    asked = event.actions.requested_tool_confirmations if part.function_response else {}
    return bool(named and (named.name == "adk_request_confirmation" or named.id in asked))
