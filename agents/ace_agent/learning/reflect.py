"""The reflect stage: diagnosing an attempt, and judging the bullets that it was served."""

import asyncio
from collections.abc import Sequence

from ace_agent.base.redact import redact
from ace_agent.base.text import clip
from ace_agent.learning import small_model
from ace_agent.learning.brief import Brief, quote
from ace_agent.learning.propose import FailedLesson
from ace_agent.learning.roles import RoleModel
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import Reflection
from ace_agent.selection.budget import fit
from ace_agent.selection.retriever import Retriever

_UNCITED_SHOWN = 5


async def reflect(
    reflector: RoleModel,
    retriever: Retriever,
    experience: Experience,
    failed: Sequence[FailedLesson] = (),
) -> Reflection:
    return await reflector.ask(await reflection_brief(reflector, retriever, experience, failed))


async def reflection_brief(
    reflector: RoleModel,
    retriever: Retriever,
    experience: Experience,
    failed: Sequence[FailedLesson] = (),
) -> Brief[Reflection]:
    profile = await reflector.profile()
    served = await asyncio.to_thread(_served_bullets, retriever, experience)
    bullets = fit(filter(experience.was_served, served), profile.capacity.related_tokens)
    is_rated = experience.feedback is not None and experience.feedback.score is not None
    limit = profile.capacity.quote_chars
    values = {
        **quote(experience, profile),
        "history": experience.history,
        "agent": experience.agent or "",
        "cited": experience.cited,
        "rating": "" if not is_rated else "good" if experience.was_right else "bad",
        "failed": [(clip(lesson, limit), problem) for lesson, problem in failed[-3:]],
    }

    def correct(reply: Reflection) -> Reflection:
        # The model read redacted text, but it can piece a secret together again.
        known = "\n".join(bullet.content for bullet in bullets)
        texts = {name: redact(text, known=known) for name, text in reply if isinstance(text, str)}
        tags = reply.bullet_tags
        if not profile.can_judge and experience.correct_answer:
            tags = small_model.tags_from_label(bullets, experience)
        return reply.model_copy(update={**texts, "bullet_tags": tags})

    prompt = "session" if experience.is_session else "reflector"
    brief = Brief(prompt, Reflection, bullets, values, correct=correct)
    return small_model.fit_reflection(brief, experience) if profile.short_replies else brief


def _served_bullets(retriever: Retriever, experience: Experience) -> list[Bullet]:
    """Those cited, then the most relevant of the others that were served."""
    if experience.is_session:  # served in order of relevance, and none is ever cited
        return retriever.stored.get(experience.served)
    uncited = [i for i in experience.served if i not in experience.cited]
    # Beyond the budget they were served by relevance already.
    if len(uncited) > _UNCITED_SHOWN and retriever.total_tokens() <= retriever.budget:
        matches = retriever.search(experience.task, 4 * _UNCITED_SHOWN)
        uncited = [bullet.id for bullet in matches if bullet.id in uncited]
    return retriever.stored.get([*experience.cited, *uncited[:_UNCITED_SHOWN]])
