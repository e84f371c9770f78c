"""The ACE cycle as one ADK agent."""

import warnings

from google.adk.agents import BaseAgent, SequentialAgent

from ace_agent.learning.learner import Learner
from ace_agent.pipeline.applier import DeltaApplier
from ace_agent.pipeline.initializer import StateInitializer
from ace_agent.pipeline.tagger import BulletTagger
from ace_agent.settings import Settings
from ace_agent.sub_agents.curator import Curator
from ace_agent.sub_agents.generator import Generator
from ace_agent.sub_agents.reflector import Reflector
from ace_agent.sub_agents.resources import Resources


def build_cycle(settings: Settings) -> SequentialAgent:
    resources = Resources(settings)
    learner = Learner(resources)
    return _sequence(
        "ace_agent",
        "Answers questions, and improves its playbook from each one.",
        StateInitializer(learner=learner),
        Generator(resources=resources),
        _sequence(
            "Reflection",
            "Judges the answer.",
            Reflector(resources=resources),
            BulletTagger(learner=learner),
        ),
        _sequence(
            "Curation",
            "Keeps the lesson.",
            Curator(resources=resources),
            DeltaApplier(learner=learner),
        ),
    )


def _sequence(name: str, description: str, *steps: BaseAgent) -> SequentialAgent:
    # ADK 2 deprecates SequentialAgent. Users can do nothing about that, and we require ADK < 3.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "SequentialAgent is deprecated")
        return SequentialAgent(name=name, description=description, sub_agents=list(steps))
