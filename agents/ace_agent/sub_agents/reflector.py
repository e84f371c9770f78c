"""The Reflector."""

import asyncio

from ace_agent.base.redact import redact
from ace_agent.base.text import clip, plain
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import Reflection
from ace_agent.selection.budget import fit
from ace_agent.sub_agents import small_model as small
from ace_agent.sub_agents.role import Brief, RoleAgent
from ace_agent.sub_agents.turn import Turn

_UNCITED_SHOWN = 5
_SUMMARY_CHARS = 500


class Reflector(RoleAgent):
    """Diagnoses the attempt, and judges the bullets that it was given."""

    role = "reflector"
    reply_type = Reflection

    async def brief(self, turn: Turn) -> Brief | None:
        experience = turn.experience
        if experience is None or turn.failure:
            return None
        profile = await self.endpoint.discover()
        bullets = await asyncio.to_thread(self._bullets, experience)
        is_rated = experience.feedback is not None and experience.feedback.score is not None
        limit = profile.capacity.quote_chars
        values = {
            **self.quote(experience),
            "history": experience.history,
            "agent": experience.agent or "",
            "cited": experience.cited,
            "rating": "" if not is_rated else "good" if experience.was_right else "bad",
            "failed": [(clip(lesson, limit), problem) for lesson, problem in turn.failed[-3:]],
        }
        brief = Brief(bullets, values, template="session" if experience.is_session else None)
        if profile.short_replies:
            small.fit_reflection(brief, experience)
        return brief

    async def accept(self, turn: Turn, brief: Brief, reply: Reflection) -> str:
        if not self.profile.can_judge and turn.experience and turn.experience.correct_answer:
            reply.bullet_tags = small.tags_from_label(brief.bullets, turn.experience)
        # The model read redacted text, but it can piece a secret together again.
        known = "\n".join(bullet.content for bullet in brief.bullets)
        for name, text in reply:
            if isinstance(text, str):
                setattr(reply, name, redact(text, known=known))
        turn.reflection = reply
        found = {"What went wrong": reply.error_identification, "Insight": reply.key_insight}
        lines = [
            f"- {label}: {plain(clip(text, _SUMMARY_CHARS))}"
            for label, text in found.items()
            if text.strip()
        ]
        return "\n".join(["**Reflection**", "", *(lines or ["No error found."])])

    def _bullets(self, experience: Experience) -> list[Bullet]:
        """Those cited, then the most relevant of the others that were served."""
        if experience.is_session:  # served in order of relevance, and none is ever cited
            served = filter(experience.was_served, self.resources.playbook.get(experience.served))
            return fit(served, self.profile.capacity.related_tokens)
        uncited = [i for i in experience.served if i not in experience.cited]
        retriever = self.resources.retriever
        # Beyond the budget they were served by relevance already.
        if (
            len(uncited) > _UNCITED_SHOWN
            and retriever.total_tokens() <= self.resources.token_budget
        ):
            matches = retriever.search(experience.task, 4 * _UNCITED_SHOWN)
            uncited = [bullet.id for bullet in matches if bullet.id in uncited]
        bullets = self.resources.playbook.get([*experience.cited, *uncited[:_UNCITED_SHOWN]])
        return fit(filter(experience.was_served, bullets), self.profile.capacity.related_tokens)
