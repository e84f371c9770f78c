"""The Generator's attempt at a question, which is an experience like any other agent's."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ace_agent.base.text import clip
from ace_agent.errors import InputError, StoreError
from ace_agent.learning import small_model
from ace_agent.learning.brief import Brief, Schema, one_of
from ace_agent.learning.roles import RoleModel
from ace_agent.models.capabilities import ModelProfile
from ace_agent.redaction import redact, redact_and_clip
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience, Feedback, serving
from ace_agent.schemas.holdout import Arm
from ace_agent.schemas.replies import GeneratorOutput
from ace_agent.schemas.text import EARLIER_CHARS, bounded_turns, says
from ace_agent.selection.retriever import Retriever

if TYPE_CHECKING:
    from google.genai.types import Part

logger = logging.getLogger(__name__)

# Claude may refuse a field that seems to ask for its thinking.
_EXPLANATION = {
    "type": "array",
    "items": {"type": "string"},
    "description": "A short explanation of the answer, for the user.",
}


@dataclass(frozen=True)
class Question:
    text: str
    history: list[tuple[str, str]] = field(default_factory=list)
    label: Feedback | None = None  # for the Reflector; never shown to the Generator
    bullets: list[Bullet] | None = None  # in place of the selection, for a replay
    id: str = ""  # for its experience
    media: Sequence[Sequence["Part"]] = ()  # the images and PDFs of each turn; its own last
    temperature: float | None = None  # in place of the usual
    arm: Arm | None = None


async def answer(generator: RoleModel, retriever: Retriever, question: Question) -> Experience:
    brief = await answer_brief(generator, retriever, question)
    return attempt_at(question, brief, await generator.ask(brief))


async def answer_brief(
    generator: RoleModel, retriever: Retriever, question: Question
) -> Brief[GeneratorOutput]:
    profile = await generator.profile()
    capacity = profile.capacity
    if len(question.text) > capacity.question_chars:
        raise InputError(
            f"The message is too long for {generator.endpoint.choice.name}: "
            f"{len(question.text):,} characters, and the limit is {capacity.question_chars:,}."
        )
    history = [
        (clip(asked, capacity.history_chars), clip(answered, capacity.history_chars))
        for asked, answered in question.history[-capacity.history_turns :]
    ]
    (bullets, stable), task = await asyncio.to_thread(
        lambda: (_select(retriever, question, profile), retriever.stored.task())
    )
    exposure = question.arm.choosing(bullets) if question.arm else None
    if question.arm and question.arm.is_held_out:
        bullets = [bullet for bullet in bullets if bullet.pinned]
        stable = min(stable, len(bullets))
    narrowed: dict[str, Schema] = {"reasoning": _EXPLANATION}
    if profile.short_replies:
        narrowed = small_model.answer_fields(bullets, task)
    if task.choices:
        narrowed["final_answer"] = one_of(list(task.choices))

    def correct(reply: GeneratorOutput) -> GeneratorOutput:
        if not (profile.short_replies and task.choices):
            return reply
        naming = [bullet.id for bullet in bullets if says(bullet.content, reply.final_answer)]
        return reply.model_copy(update={"bullet_ids": naming})

    return Brief(
        "generator",
        GeneratorOutput,
        bullets,
        {"question": question.text, "history": history},
        narrowed,
        correct,
        task=task,
        stable_bullets=stable,
        exposure=exposure,
        counts_as_learning=question.bullets is not None,
        temperature=question.temperature,
        media=_media(question, profile, generator.endpoint.choice.name),
    )


def attempt_at(
    question: Question, brief: Brief[GeneratorOutput], reply: GeneratorOutput, **fields: Any
) -> Experience:
    shown = brief.values["history"]
    turns = zip(question.history[len(question.history) - len(shown) :], shown, strict=True)
    history = [(_redacted(q, cut_q), _redacted(a, cut_a)) for (q, a), (cut_q, cut_a) in turns]
    return Experience(
        id=question.id,
        task=question.text,
        history=history[-1:],
        earlier=bounded_turns(history[:-1], EARLIER_CHARS),
        steps=reply.reasoning,
        answer=reply.final_answer,
        **serving(brief.bullets),
        cited=[bullet.id for bullet in brief.bullets if bullet.id in reply.bullet_ids],
        feedback=question.label,
        exposure=brief.exposure,
        **fields,
    )


def _redacted(whole: str, shown: str) -> str:
    """From the whole text, since what a cut leaves of a secret would not be recognised."""
    return redact(whole) if whole == shown else redact_and_clip(whole, len(shown))


def _media(question: Question, profile: ModelProfile, model: str) -> list["Part"]:
    """The question's own files, or else the latest in the turns that the model is shown."""
    *earlier, own = question.media or [[]]
    if not own:
        latest = next(filter(None, reversed(earlier[-profile.capacity.history_turns :])), [])
        return [part for part in latest if getattr(profile, _capability_for(part))]
    for needed in map(_capability_for, own):
        if not getattr(profile, needed):
            raise InputError(
                f"{model} is not known to read {'PDFs' if needed == 'pdfs' else needed}. Paste the "
                f"text, or set ACE_GENERATOR_CAPABILITIES={needed}=true if it does."
            )
    return list(own)


def _capability_for(part: "Part") -> str:
    is_pdf = part.inline_data and part.inline_data.mime_type == "application/pdf"
    return "pdfs" if is_pdf else "images"


def _select(
    retriever: Retriever, question: Question, profile: ModelProfile
) -> tuple[list[Bullet], int]:
    """The bullets, and how many of the first are worth a cache mark."""
    if question.bullets is not None:
        return question.bullets, 0
    try:
        bullets = retriever.serve(question.text, is_agent=False)
    except StoreError as error:
        logger.warning("Answering without the playbook. %s", error)
        return [], 0
    if not profile.cache_marks:
        return bullets, 0
    with suppress(StoreError):
        if retriever.stored.head().active == len(bullets):  # so every question is served them all
            return bullets, len(bullets)
    return bullets, sum(bullet.pinned for bullet in bullets)
