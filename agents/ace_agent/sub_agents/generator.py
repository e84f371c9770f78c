"""The Generator."""

import asyncio
import logging
from contextlib import suppress

from google.adk.events import Event
from google.genai import types

from ace_agent.base.text import clip, plain
from ace_agent.errors import AceError, InputError, StoreError
from ace_agent.playbook import render
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience, serving
from ace_agent.schemas.replies import GeneratorOutput
from ace_agent.schemas.text import says
from ace_agent.sub_agents import reply_schema as schema
from ace_agent.sub_agents import small_model as small
from ace_agent.sub_agents.role import Brief, RoleAgent
from ace_agent.sub_agents.turn import Question, Turn

logger = logging.getLogger(__name__)

_FEW = 3
# Claude may refuse a field that seems to ask for its thinking.
_EXPLANATION = {
    "type": "array",
    "items": {"type": "string"},
    "description": "A short explanation of the answer, for the user.",
}


class Generator(RoleAgent):
    """Answers the question, using the playbook."""

    role = "generator"
    reply_type = GeneratorOutput

    async def brief(self, turn: Turn) -> Brief | None:
        if turn.question is None:
            return None
        question, profile = turn.question, await self.endpoint.discover()
        capacity = profile.capacity
        if len(question.text) > capacity.question_chars:
            raise InputError(
                f"The message is too long for {self.endpoint.choice.name}: {len(question.text):,} "
                f"characters, and the limit is {capacity.question_chars:,}."
            )
        history = [
            (clip(asked, capacity.history_chars), clip(answered, capacity.history_chars))
            for asked, answered in question.history[-capacity.history_turns :]
        ]
        bullets, task = await asyncio.to_thread(
            lambda: (self._select(question), self.resources.task())
        )
        brief = Brief(bullets, {"question": question.text, "history": history}, task=task)
        if profile.cache_marks and question.bullets is None:
            brief.stable_bullets = await asyncio.to_thread(self._count_stable, bullets)
        if profile.short_replies:
            small.fit_answer(brief, task)
        else:
            brief.narrowed["reasoning"] = _EXPLANATION
        if task.choices:
            brief.narrowed["final_answer"] = schema.one_of(list(task.choices))
        return brief

    async def accept(self, turn: Turn, brief: Brief, reply: GeneratorOutput) -> str:
        assert turn.question
        settings, session = self.resources.settings, turn.question.session
        if self.profile.short_replies and brief.task and brief.task.choices:
            reply.bullet_ids = [b.id for b in brief.bullets if says(b.content, reply.final_answer)]
        used = [bullet for bullet in brief.bullets if bullet.id in reply.bullet_ids]
        turn.attempt = experience = Experience(
            id=turn.question.id,
            task=turn.question.text,
            history=brief.values["history"][-1:],
            steps=reply.reasoning,
            answer=reply.final_answer,
            **serving(brief.bullets),
            cited=[bullet.id for bullet in used],
            feedback=turn.question.label,
            session_id=session.id if session else None,
            user_id=session.user_id if session else None,
            needs_review=settings.review,
        )
        if session and settings.learn != "off":
            # Stored before it is shown, so that every answer a user saw can be learned from.
            try:
                work = await asyncio.to_thread(self.resources.record, experience)
                turn.experience = work.experience if work else None
            except StoreError as error:
                turn.failure = str(error)
        return _message(reply.final_answer, used)

    def fail(self, turn: Turn, event: Event, error: AceError) -> None:
        event.error_code, event.error_message = "NO_ANSWER", str(error)
        event.content = types.ModelContent(plain(str(error)))

    def _count_stable(self, served: list[Bullet]) -> int:
        """All of them while the whole playbook is served, or else the pinned ones."""
        with suppress(StoreError):
            if self.resources.retriever.total_tokens() <= self.resources.token_budget:
                return len(served)
        return sum(bullet.pinned for bullet in served)

    def _select(self, question: Question) -> list[Bullet]:
        if question.bullets is not None:
            return question.bullets
        retriever, budget = self.resources.retriever, self.resources.token_budget
        try:
            if self.profile.few_bullets and not self.resources.settings.token_budget:
                return retriever.select_few(question.text, budget, _FEW)
            return retriever.select(question.text, budget)
        except StoreError as error:
            logger.warning("Answering without the playbook. %s", error)
            return []


def _message(answer: str, used: list[Bullet]) -> str:
    if not used:
        return answer
    return "\n".join([answer, "", "**Bullets used**", "", *map(render.bullet_item, used)])
