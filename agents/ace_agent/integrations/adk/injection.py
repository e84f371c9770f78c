"""Putting bullets into an agent's request."""

from collections.abc import Sequence

from google.adk.models.llm_request import LlmRequest
from google.genai import types

from ace_agent.models.profile import token_budget
from ace_agent.prompts import Prompts
from ace_agent.schemas.bullet import Bullet
from ace_agent.settings import Settings

# Less than the chat's: an agent with tools sends its bullets again with every step.
_BUDGET = 2_000


def for_host(settings: Settings) -> Settings:
    # The trial model's tiny budget says nothing of the model that the user's agent runs on.
    is_chosen = settings.generator_model or settings.model
    usual = min(token_budget(settings), _BUDGET) if is_chosen else _BUDGET
    return settings.model_copy(update={"token_budget": settings.token_budget or usual})


def inject(request: LlmRequest, bullets: Sequence[Bullet], prompts: Prompts) -> None:
    """After the agent's own instruction, so that its cached prefix stays."""
    if not bullets:
        return
    block, own = prompts.task("plugin", bullets=bullets), request.config.system_instruction
    if isinstance(own, str | None):
        request.append_instructions([block])
        return
    # Another plugin has made it structured, which `append_instructions` would skip.
    items = own.parts if isinstance(own, types.Content) else own if isinstance(own, list) else [own]
    parts = [types.Part(text=item) if isinstance(item, str) else item for item in items or []]
    request.config.system_instruction = types.Content.model_validate(
        {"parts": [*parts, types.Part(text=block)]}
    )
