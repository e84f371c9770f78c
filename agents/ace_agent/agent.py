"""The app that ADK loads: the cycle of StateInitializer, Generator, Reflector and Curator."""

import logging
import warnings

from google.adk.agents import BaseAgent, SequentialAgent
from google.adk.apps import App

from ace_agent.chat.gate import MessageGate
from ace_agent.core import Core
from ace_agent.errors import SettingsError
from ace_agent.settings import load_settings
from ace_agent.sub_agents.curator import Curator, DeltaApplier
from ace_agent.sub_agents.generator import Generator
from ace_agent.sub_agents.initializer import StateInitializer, Unavailable
from ace_agent.sub_agents.reflector import BulletTagger, Reflector

root_agent: BaseAgent
app: App  # what ADK's stock commands load


def build_cycle(core: Core, page: str | None = None) -> SequentialAgent:
    """`page` is the address of the playbook page, if that is served."""
    with warnings.catch_warnings():
        # Users can do nothing about that, and we require ADK below 3.
        warnings.filterwarnings("ignore", "SequentialAgent is deprecated")
        return SequentialAgent(
            name="ace_agent",
            description="Answers questions, and improves its playbook from each one.",
            sub_agents=[
                StateInitializer(core=core, page=page),
                Generator(core=core),
                SequentialAgent(
                    name="Reflection",
                    description="Judges the answer.",
                    sub_agents=[Reflector(core=core), BulletTagger(core=core)],
                ),
                SequentialAgent(
                    name="Curation",
                    description="Keeps the lesson.",
                    sub_agents=[Curator(core=core), DeltaApplier(core=core, page=page)],
                ),
            ],
        )


def as_app(cycle: BaseAgent) -> App:
    return App(name=cycle.name, root_agent=cycle, plugins=[MessageGate()])


def __getattr__(name: str) -> BaseAgent | App:
    """Builds `root_agent` on first use: `ace serve` and `ace ask` build theirs from flags."""
    global root_agent, app
    if name not in ("root_agent", "app"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        root_agent = build_cycle(core := Core(load_settings()))
        core.warm_up()
    except SettingsError as error:
        logging.getLogger(__name__).error("%s", error)
        root_agent = Unavailable(name="ace_agent", description=str(error))
    app = as_app(root_agent)
    return app if name == "app" else root_agent
