"""The ACE cycle as one ADK agent."""

import warnings

from google.adk.agents import BaseAgent, SequentialAgent

from ace_agent.chat.applier import DeltaApplier
from ace_agent.chat.initializer import StateInitializer
from ace_agent.chat.step import Service
from ace_agent.chat.tagger import BulletTagger
from ace_agent.learning.background import Background
from ace_agent.learning.learners import Learners
from ace_agent.settings import Settings
from ace_agent.sub_agents.curator import Curator
from ace_agent.sub_agents.generator import Generator
from ace_agent.sub_agents.reflector import Reflector


def build_cycle(settings: Settings, service: Service | None = None) -> SequentialAgent:
    if service is None:
        learners = Learners(settings)
        service = Service(learners, Background.of(learners, learners.main.resources.playbook.queue))
    resources = service.learners.main.resources
    return _sequence(
        "ace_agent",
        "Answers questions, and improves its playbook from each one.",
        StateInitializer(service=service),
        Generator(resources=resources),
        _sequence(
            "Reflection",
            "Judges the answer.",
            Reflector(resources=resources),
            BulletTagger(service=service),
        ),
        _sequence(
            "Curation",
            "Keeps the lesson.",
            Curator(resources=resources),
            DeltaApplier(service=service),
        ),
    )


def _sequence(name: str, description: str, *steps: BaseAgent) -> SequentialAgent:
    # ADK 2 deprecates SequentialAgent. Users can do nothing about that, and we require ADK < 3.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "SequentialAgent is deprecated")
        return SequentialAgent(name=name, description=description, sub_agents=list(steps))
