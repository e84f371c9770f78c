"""The steps that judge an answer, and the bullets that it was served."""

from collections.abc import AsyncGenerator

from google.adk.agents import InvocationContext
from google.adk.events import Event

from ace_agent.errors import StoreError
from ace_agent.learning.brief import Brief
from ace_agent.learning.describe import describe_reflection, describe_tags
from ace_agent.learning.lease import Lease
from ace_agent.learning.reflect import reflection_brief
from ace_agent.learning.roles import RoleModel
from ace_agent.schemas.replies import Reflection
from ace_agent.sub_agents.step import CodeStep, ModelStep, hand_on, holding_lease, result_of


class Reflector(ModelStep):
    """Diagnoses the attempt, and judges the bullets that it was given."""

    role = "reflector"
    reply_type = Reflection

    async def brief(self, ctx: InvocationContext, model: RoleModel) -> Brief[Reflection] | None:
        if not (lease := result_of(ctx, Lease)):
            return None
        experience = await self.core.learner().decide(lease)
        return await reflection_brief(model, self.core.retriever(), experience)

    async def accept(
        self, ctx: InvocationContext, brief: Brief[Reflection], reply: Reflection
    ) -> str:
        hand_on(ctx, reply)
        return describe_reflection(reply)


class BulletTagger(CodeStep):
    """Counts the Reflector's verdicts on bullets."""

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        lease, reflection = result_of(ctx, Lease), result_of(ctx, Reflection)
        if not (lease and reflection):
            return
        with holding_lease(ctx):
            try:
                if changes := await self.core.learner().tag(lease.work.experience, reflection):
                    yield self.say(ctx, describe_tags(changes))
            except StoreError as error:
                hand_on(ctx, error)
