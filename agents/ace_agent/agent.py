"""The app that ADK loads: StateInitializer, Generator, Reflector, Curator."""

import logging

from google.adk.agents import BaseAgent

from ace_agent.chat.cycle import build_cycle
from ace_agent.chat.unavailable import Unavailable
from ace_agent.errors import SettingsError
from ace_agent.settings import load_settings

root_agent: BaseAgent
try:
    root_agent = build_cycle(load_settings())
except SettingsError as error:
    logging.getLogger(__name__).error("%s", error)
    root_agent = Unavailable(name="ace_agent", description=str(error))
