"""The step that answers."""

import asyncio

from google.adk.agents import InvocationContext
from google.adk.events import Event

from ace_agent.chat.answers import as_written, is_drawn
from ace_agent.chat.messages import mark_unanswered
from ace_agent.errors import AceError, StoreError
from ace_agent.learning.answer import Question, answer_brief, attempt_at
from ace_agent.learning.brief import Brief
from ace_agent.learning.lease import Lease
from ace_agent.learning.roles import RoleModel
from ace_agent.playbook.render import bullet_item
from ace_agent.schemas.replies import GeneratorOutput
from ace_agent.sub_agents.step import ModelStep, UsedTokens, hand_on, result_of


class Generator(ModelStep):
    """Answers the question, using the playbook."""

    role = "generator"
    reply_type = GeneratorOutput

    async def brief(
        self, ctx: InvocationContext, model: RoleModel
    ) -> Brief[GeneratorOutput] | None:
        question = result_of(ctx, Question)
        return await answer_brief(model, self.core.serving(), question) if question else None

    async def accept(
        self, ctx: InvocationContext, brief: Brief[GeneratorOutput], reply: GeneratorOutput
    ) -> str:
        core, question = self.core, result_of(ctx, Question)
        if question and core.settings.records:
            asker = {"session_id": ctx.session.id, "user_id": ctx.session.user_id}
            used_tokens = result_of(ctx, UsedTokens)
            known = {"needs_review": core.settings.review, "tokens": used_tokens or None}
            attempt = attempt_at(question, brief, reply, **asker, **known)
            # Stored before it is shown, so that every answer a user saw can be learned from.
            try:
                if core.database.is_busy:
                    await asyncio.to_thread(core.runs.keep_on_disk, core.settings.playbook, attempt)
                elif work := await asyncio.to_thread(core.runs.keep, attempt):
                    hand_on(ctx, Lease(work, core.database, core.settings))
            except StoreError as error:
                hand_on(ctx, error)
        used = [bullet_item(bullet) for bullet in brief.bullets if bullet.id in reply.bullet_ids]
        answer = as_written(reply.final_answer) if is_drawn.get() else reply.final_answer
        return "\n".join([answer, *(["", "**Bullets used**", "", *used] if used else [])])

    def fail(self, ctx: InvocationContext, event: Event, error: AceError) -> None:
        mark_unanswered(event, str(error))
