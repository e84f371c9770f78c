"""The app that ADK loads."""

from google.adk.apps import App

from ace_agent.errors import AceError, SettingsError
from ace_agent.settings import load_settings
from ace_agent.sub_agents.initializer import Unavailable
from ace_developer.developer import NAME, Developer

try:
    settings = load_settings()
    if settings.workspace_dir is None:
        raise SettingsError(
            "This agent changes files and runs commands, so it works only in a folder that you "
            "name. Set ACE_WORKSPACE_DIR and restart, or run `ace dev`."
        )
    app = Developer(settings, settings.workspace_dir).app
except AceError as error:
    app = App(name=NAME, root_agent=Unavailable(name=NAME, description=str(error)))
root_agent = app.root_agent
