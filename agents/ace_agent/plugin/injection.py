"""Putting bullets into an agent's request, and taking their echoes out of its trace."""

import re
from collections.abc import Sequence

from google.adk.models.llm_request import LlmRequest
from google.genai import types

from ace_agent.models.choice import HOSTED, token_budget
from ace_agent.playbook.render import bullet_line
from ace_agent.prompts import Prompts
from ace_agent.schemas.bullet import Bullet
from ace_agent.settings import Settings

_BLOCK = re.compile(r"(?s)<ace_playbook>.*?(?:</ace_playbook>|\Z)")
_DISTINCTIVE_CHARS = 20  # a shorter text may turn up by chance


def for_host(settings: Settings) -> Settings:
    """The trial model's tiny budget says nothing of the model that the user's agent runs on."""
    is_chosen = settings.token_budget or settings.generator_model or settings.model
    budget = token_budget(settings) if is_chosen else HOSTED.playbook_tokens
    return settings.model_copy(update={"token_budget": budget})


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


class Echoes:
    """The Reflector must not take a served bullet for something that the run found out."""

    def __init__(self, bullets: Sequence[Bullet]) -> None:
        self.cited: dict[str, None] = {}  # the bullets that were quoted or named, in order
        self._lines = [(bullet, bullet_line(bullet)) for bullet in bullets]

    def strip(self, text: str, *, is_answer: bool = False) -> str:
        """An answer may be a bullet's very words, and is still the answer."""
        text = _BLOCK.sub("[playbook]", text)
        for bullet, line in self._lines:
            name = f"[{bullet.id}]"
            is_quoted = len(bullet.content) >= _DISTINCTIVE_CHARS and bullet.content in text
            if is_quoted or name in text:
                self.cited[bullet.id] = None
                text = text.replace(line, name)
            if is_quoted and not is_answer:
                text = text.replace(bullet.content, name)
        return text
