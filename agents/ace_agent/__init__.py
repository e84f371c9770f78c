"""Agentic Context Engineering on Google ADK. The names in `__all__` are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ace_agent.agent import root_agent
    from ace_agent.api import Ace, feedback
    from ace_agent.errors import AceError
    from ace_agent.integrations.adk.plugin import AcePlugin
    from ace_agent.models.reliable import AceLlm
    from ace_agent.playbook.playbook import Playbook
    from ace_agent.schemas.bullet import Bullet
    from ace_agent.schemas.replies import DeltaBatch, DeltaOperation, GeneratorOutput, Reflection
    from ace_agent.schemas.served import Selection
    from ace_agent.training.evaluate import evaluate
    from ace_agent.training.optimizer import AceOptimizer
    from ace_agent.training.train import train

__all__ = [
    "Ace",
    "AceError",
    "AceLlm",
    "AceOptimizer",
    "AcePlugin",
    "Bullet",
    "DeltaBatch",
    "DeltaOperation",
    "GeneratorOutput",
    "Playbook",
    "Reflection",
    "Selection",
    "evaluate",
    "feedback",
    "root_agent",
    "train",
]

# Imported on first use: ADK takes a second to load, and most commands never need it.
_HOMES = {
    "Ace": "api",
    "AceError": "errors",
    "AceLlm": "models.reliable",
    "AceOptimizer": "training.optimizer",
    "AcePlugin": "integrations.adk.plugin",
    "Bullet": "schemas.bullet",
    "DeltaBatch": "schemas.replies",
    "DeltaOperation": "schemas.replies",
    "GeneratorOutput": "schemas.replies",
    "Playbook": "playbook.playbook",
    "Reflection": "schemas.replies",
    "Selection": "schemas.served",
    "app": "agent",  # for ADK's loader alone
    "evaluate": "training.evaluate",
    "feedback": "api",
    "root_agent": "agent",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
