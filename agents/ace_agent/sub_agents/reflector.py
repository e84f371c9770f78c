"""The Reflector."""

import asyncio

from google.adk.agents import InvocationContext

from ace_agent.playbook.budget import fit
from ace_agent.playbook.markdown import plain
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import Reflection
from ace_agent.schemas.text import clip
from ace_agent.sub_agents import reply_schema as schema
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
        bullets = await asyncio.to_thread(self._bullets, experience)
        score = experience.feedback.score if experience.feedback else None
        values = {
            **self.quote(experience),
            "history": experience.history,
            "cited": experience.cited,
            "rating": "" if score is None else "good" if score >= 0.5 else "bad",
        }
        brief = Brief(bullets, values)
        if self.choice.is_embedded:
            ids = [bullet.id for bullet in bullets if bullet.id in experience.cited]
            tag = schema.record(
                id=schema.one_of(ids), tag=schema.one_of(["helpful", "harmful", "neutral"])
            )
            brief.narrowed = {
                "reasoning": schema.text(120),
                "error_identification": schema.text(120),
                "root_cause_analysis": schema.text(120),
                "correct_approach": schema.text(120),
                "key_insight": schema.lesson(values["correct_answer"])
                if experience.was_right is False
                else schema.text(240),
                "bullet_tags": schema.list_of(tag, min(len(ids), 2)),
            }
        return brief

    async def accept(self, ctx: InvocationContext, brief: Brief, reply: Reflection) -> str:
        Turn.of(ctx.session).reflection = reply
        found = {"What went wrong": reply.error_identification, "Insight": reply.key_insight}
        lines = [
            f"- {label}: {plain(clip(text, _SUMMARY_CHARS))}"
            for label, text in found.items()
            if text.strip()
        ]
        return "\n".join(["**Reflection**", "", *(lines or ["No error found."])])

    def _bullets(self, experience: Experience) -> list[Bullet]:
        """Those cited, then the most relevant of the others that were served."""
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
        return fit(bullets, self.choice.capacity.context_tokens)
