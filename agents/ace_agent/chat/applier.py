"""The last step of every turn."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from google.adk.agents import InvocationContext
from google.adk.events import Event

from ace_agent.chat.step import Step
from ace_agent.chat.view import view_update
from ace_agent.learning.report import describe_outcome
from ace_agent.models.waiting import Notice, with_notices
from ace_agent.sub_agents.turn import Turn


class DeltaApplier(Step):
    """Commits the Curator's change, and shows it."""

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        turn = Turn.of(ctx.session)
        if self.learner.resources.settings.learn == "background":
            self.service.background.wake()
        if turn.experience is None and turn.failure is None:
            return
        proposed = turn.delta
        try:
            async with aclosing(with_notices(self.learner.settle(turn))) as news:
                async for item in news:
                    if isinstance(item, Notice):
                        yield self.show_wait(ctx, item)
                    else:
                        outcome = item
        except (asyncio.CancelledError, GeneratorExit):
            self.learner.abandon(turn)
            raise
        message = describe_outcome(outcome)
        if self.service.page and (outcome.changes or outcome.held):
            message += f"\n\n[Open the playbook]({self.service.page})"
        if outcome.failure and turn.experience:
            message += " The experience is kept: `/retry` or `ace retry` learns from it."
        state = await view_update(self.learner.resources.playbook, ctx.session)
        if turn.delta and turn.delta is not proposed:
            state["curator_output"] = turn.delta.model_dump(mode="json")
        event = self.say(ctx, message, state)
        if outcome.failure:
            event.custom_metadata = {"learning_failed": outcome.failure}
        yield event
