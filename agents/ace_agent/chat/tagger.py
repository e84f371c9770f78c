"""The step after the Reflector."""

from collections.abc import AsyncGenerator

from google.adk.agents import InvocationContext
from google.adk.events import Event

from ace_agent.chat.step import Step
from ace_agent.learning.report import describe_tags
from ace_agent.sub_agents.turn import Turn


class BulletTagger(Step):
    """Counts the Reflector's verdicts on bullets."""

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        if changes := await self.learner.tag(Turn.of(ctx.session)):
            yield self.say(ctx, describe_tags(changes))
