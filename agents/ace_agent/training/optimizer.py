"""`AceOptimizer`."""

import asyncio
from dataclasses import dataclass
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.optimization.agent_optimizer import AgentOptimizer
from google.adk.optimization.data_types import AgentWithScores, OptimizerResult
from google.adk.optimization.sampler import Sampler

from ace_agent.core import agent_settings
from ace_agent.integrations.adk.callback import llm_agents, users_own
from ace_agent.integrations.adk.plugin import AcePlugin
from ace_agent.prompts import Prompts
from ace_agent.training.sampled_agent import SampledAgent
from ace_agent.training.train import train


@dataclass
class AceOptimizer(AgentOptimizer[Any, AgentWithScores]):
    """Trains a playbook on a sampler's examples, where ADK's own optimizers rewrite an instruction.

    Args:
        playbook: Its name. By default `ACE_PLAYBOOK`.
        epochs: Passes over the training examples.
        max_calls: Stop at so many model calls. Each run of the agent counts as one.

    The sampler runs the agent, with its tools, several times for each example. Its scores decide
    which lessons are kept, and which epoch.
    """

    playbook: str | None = None
    epochs: int = 1
    max_calls: int | None = None

    async def optimize(
        self, initial_agent: LlmAgent, sampler: Sampler[Any]
    ) -> OptimizerResult[AgentWithScores]:
        """Gives a copy of the agent that is served the playbook, with its validation score."""
        settings = agent_settings(playbook=self.playbook)
        host = SampledAgent(initial_agent, sampler, Prompts(settings.prompts_dir))
        cases = await host.cases("train", sampler.get_train_example_ids())
        val = await host.cases("validation", sampler.get_validation_example_ids())
        result = await asyncio.to_thread(
            train,
            cases,
            val=val or None,
            playbook=settings.playbook,
            agent=host,
            epochs=self.epochs,
            max_calls=self.max_calls,
            restart=True,
        )
        optimized = initial_agent.clone()
        for agent in llm_agents(optimized):
            agent.before_model_callback = users_own(agent.before_model_callback)
        AcePlugin(result.playbook).attach(optimized)
        score = max(result.val_accuracies, default=None)
        best = AgentWithScores(optimized_agent=optimized, overall_score=score)
        return OptimizerResult(optimized_agents=[best])
