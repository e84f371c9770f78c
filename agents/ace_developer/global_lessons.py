"""Serving the global playbook beside the project's."""

import re

from google.adk.agents.callback_context import CallbackContext
from google.adk.models.llm_request import LlmRequest

from ace_agent import AcePlugin
from ace_agent.base.paths import GLOBAL


class GlobalLessons(AcePlugin):
    """Only the user adds to that playbook, so nothing is learned into it."""

    def __init__(self) -> None:
        super().__init__(GLOBAL, learn="off")

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> None:
        """Both playbooks number their bullets alike, so these are served as `global/ID`."""
        own = str(llm_request.config.system_instruction or "")
        sizes = [len(content.parts or []) for content in llm_request.contents]
        await super().before_model_callback(
            callback_context=callback_context, llm_request=llm_request
        )
        added = str(llm_request.config.system_instruction or "").removeprefix(own)
        llm_request.config.system_instruction = own + _with_scope(added)
        for content, size in zip(llm_request.contents, sizes, strict=True):
            if content.role == "user" and content.parts and len(content.parts) > size:
                content.parts[0].text = _with_scope(content.parts[0].text or "")


def _with_scope(lessons: str) -> str:
    """A bullet's line starts with `[ID]`, and a withdrawal's with `- ID`."""
    return re.sub(r"(?m)^(\[|- )", rf"\g<1>{GLOBAL}/", lessons)
