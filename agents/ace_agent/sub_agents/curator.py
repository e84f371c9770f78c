"""The Curator."""

import asyncio

from ace_agent.base.redact import redact
from ace_agent.base.text import clip
from ace_agent.playbook.rules import text_key
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import DeltaBatch, Reflection
from ace_agent.selection.budget import fit
from ace_agent.sub_agents import small_model as small
from ace_agent.sub_agents.role import Brief, RoleAgent
from ace_agent.sub_agents.turn import Turn

_NEIGHBOURS = 8


class Curator(RoleAgent):
    """Proposes a small change to the playbook."""

    role = "curator"
    reply_type = DeltaBatch

    async def brief(self, turn: Turn) -> Brief | None:
        experience, reflection = turn.experience, turn.reflection
        if experience is None or reflection is None or turn.failure:
            return None
        profile = await self.endpoint.discover()
        bullets = await asyncio.to_thread(self._bullets, experience, reflection, turn.must_see)
        failed = [clip(text, profile.capacity.quote_chars) for text, _ in turn.failed[-3:]]
        brief = Brief(
            bullets, {**self.quote(experience), "reflection": reflection, "failed": failed}
        )
        if experience.only_tags or (experience.is_session and not _has_finding(reflection)):
            brief.reply = DeltaBatch(operations=[])
        elif not profile.can_judge:
            small.fit_curation(brief, experience, reflection)
        return brief

    async def accept(self, turn: Turn, brief: Brief, reply: DeltaBatch) -> None:
        # An address that a person put into a bullet outlives a rewrite of that bullet.
        known = "\n".join(bullet.content for bullet in brief.bullets)
        for operation in reply.operations:
            operation.content = operation.content and redact(operation.content, known=known)
            operation.section = redact(operation.section)
        if turn.experience and turn.experience.agent and not turn.experience.is_judged_by_a_person:
            # A repeat would count as a vote, and a bullet must not vouch for itself.
            own = {text_key(b.content) for b in brief.bullets if b.id in turn.experience.served}
            reply.operations = [
                op
                for op in reply.operations
                if op.type != "ADD" or text_key(op.content or "") not in own
            ]
        turn.delta = reply
        turn.seen = {bullet.id: bullet.revision for bullet in brief.bullets}

    def _bullets(
        self, experience: Experience, reflection: Reflection, must_see: list[str]
    ) -> list[Bullet]:
        """Those that it may want to change: the blamed, the lesson's neighbours, the cited."""
        playbook, tokens = self.resources.playbook, self.profile.capacity.related_tokens
        blamed = [tag.id for tag in reflection.bullet_tags if tag.tag == "harmful"]
        lesson = reflection.key_insight or experience.task
        related = [
            *playbook.get(blamed),
            *(bullet for bullet, _ in self.resources.retriever.neighbours(lesson, _NEIGHBOURS)),
            *playbook.get(experience.cited),
        ]
        others = [bullet for bullet in related if bullet.id not in must_see]
        return [*playbook.get(must_see), *fit(others, tokens)]


def _has_finding(reflection: Reflection) -> bool:
    is_blaming = any(tag.tag == "harmful" for tag in reflection.bullet_tags)
    return is_blaming or bool(reflection.key_insight.strip())


class GroupCurator(Curator):
    """Judges a group of bullets that look alike."""

    async def brief(self, turn: Turn) -> Brief | None:
        bullets = await asyncio.to_thread(self.resources.playbook.get, turn.must_see)
        return Brief(bullets, {}, template="refine")
