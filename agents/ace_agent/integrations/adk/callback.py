"""Serving lessons from an agent's own callback, for runners that leave out an app's plugins."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.models.llm_request import LlmRequest

from ace_agent.integrations.adk.observer import Observer


@dataclass(frozen=True)
class LessonCallback:
    plugin: Observer

    async def __call__(self, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        plugins = callback_context.get_invocation_context().plugin_manager.plugins
        # Where a plugin of ours runs, that one decides what is served.
        if not any(isinstance(plugin, Observer) for plugin in plugins):
            await self.plugin.before_model_callback(
                callback_context=callback_context, llm_request=llm_request
            )


def users_own(callbacks: Any) -> list[Any]:
    """What a field of an agent holds, as a list and without our callbacks."""
    listed = callbacks if isinstance(callbacks, list) else [callbacks] if callbacks else []
    return [callback for callback in listed if not isinstance(callback, LessonCallback)]


def llm_agents(root: BaseAgent) -> Iterator[LlmAgent]:
    if isinstance(root, LlmAgent):
        yield root
    for agent in root.sub_agents:
        yield from llm_agents(agent)
