"""The app that ADK loads: StateInitializer, Generator, Reflector, Curator."""

from ace_agent.pipeline.cycle import build_cycle
from ace_agent.settings import load_settings

root_agent = build_cycle(load_settings())
