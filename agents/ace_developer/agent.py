"""The app that ADK loads."""

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from ace_agent import AceError
from ace_agent.base.text import plain
from ace_agent.settings import load_settings
from ace_developer.developer import NAME, Developer


def _declining(reason: str) -> App:
    """Answers every message with the reason, and calls no model. ADK would hide an exception."""
    reply = LlmResponse(
        content=types.ModelContent(plain(reason)), error_code="NO_ANSWER", error_message=reason
    )
    agent = LlmAgent(name=NAME, description=reason, before_model_callback=lambda **_: reply)
    return App(name=NAME, root_agent=agent)


try:
    settings = load_settings()
    if settings.workspace_dir is None:
        raise AceError(
            "This agent changes files and runs commands, so it works only in a folder that you "
            "name. Set ACE_WORKSPACE_DIR and restart, or run `ace dev`."
        )
    app = Developer(settings, settings.workspace_dir).app
except AceError as error:
    app = _declining(str(error))
root_agent = app.root_agent
