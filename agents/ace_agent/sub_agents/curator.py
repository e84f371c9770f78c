"""The steps that turn a reflection into a change to the playbook."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing

from google.adk.agents import InvocationContext
from google.adk.events import Event

from ace_agent.chat.feedback_commands import FeedbackNews
from ace_agent.chat.view import view_update
from ace_agent.errors import AceError
from ace_agent.learning.brief import Brief
from ace_agent.learning.commit import Outcome
from ace_agent.learning.describe import describe_outcome
from ace_agent.learning.lease import Lease
from ace_agent.learning.propose import Proposal, proposal_brief
from ace_agent.learning.roles import RoleModel
from ace_agent.schemas.replies import DeltaBatch, Reflection
from ace_agent.sub_agents.step import CodeStep, ModelStep, hand_on, holding_lease, result_of

logger = logging.getLogger("ace_agent.learning")


class Curator(ModelStep):
    """Proposes a small change to the playbook."""

    role = "curator"
    reply_type = DeltaBatch

    async def brief(self, ctx: InvocationContext, model: RoleModel) -> Brief[DeltaBatch] | None:
        lease, reflection = result_of(ctx, Lease), result_of(ctx, Reflection)
        if not (lease and reflection):
            return None
        return await proposal_brief(model, self.core.retriever(), lease.work.experience, reflection)

    async def accept(
        self, ctx: InvocationContext, brief: Brief[DeltaBatch], reply: DeltaBatch
    ) -> None:
        if lease := result_of(ctx, Lease):
            case = lease.work.experience
            hand_on(ctx, Proposal.of(reply, brief.bullets, case.evidence, case.whole_task))


class DeltaApplier(CodeStep):
    """Commits the Curator's change, and shows it."""

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        if self.core.settings.learn == "background":
            self.core.background.wake()
        if news := result_of(ctx, FeedbackNews):  # last, since programs read the answer first
            yield self.say(ctx, news.message)
        if lease := result_of(ctx, Lease):
            with holding_lease(ctx):
                async with aclosing(self.showing_waits(ctx, self._settle(ctx, lease))) as waits:
                    async for item in waits:
                        yield item if isinstance(item, Event) else await self._show(ctx, item)
        elif error := result_of(ctx, AceError):  # the answer could not be stored
            logger.warning("Learning failed. %s", error)
            yield await self._show(ctx, Outcome(error=error))

    async def _settle(self, ctx: InvocationContext, lease: Lease) -> Outcome:
        reflection, proposal = result_of(ctx, Reflection), result_of(ctx, Proposal)
        try:
            if not (reflection and proposal):
                raise result_of(ctx, AceError) or AceError("There was no reply.")
            return await self.core.learner().settle(lease.work.experience, reflection, proposal)
        except AceError as error:
            return await self.core.give_up(lease, error)

    async def _show(self, ctx: InvocationContext, outcome: Outcome) -> Event:
        message, proposal = describe_outcome(outcome), result_of(ctx, Proposal)
        if self.page and (outcome.changes or outcome.held):
            message += f"\n\n[Open the playbook]({self.page})"
        if outcome.is_stalled and self.core.settings.in_process_worker:
            message += " The experience is kept, and is learned from once the model is back."
        elif outcome.failure and result_of(ctx, Lease):
            message += " The experience is kept: `/retry` or `ace retry` learns from it."
        state = await view_update(self.core.stored, ctx.session)
        if outcome.delta and proposal and outcome.delta is not proposal.written:
            state["curator_output"] = outcome.delta.model_dump(mode="json")
        event = self.say(ctx, message, state)
        if outcome.failure:
            event.custom_metadata = {"learning_failed": outcome.failure}
        return event
