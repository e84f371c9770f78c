"""Chat commands that start learning."""

import asyncio

from ace_agent.base.redact import pseudonym
from ace_agent.base.text import clip, plain
from ace_agent.chat.chat import Chat
from ace_agent.chat.history import answered
from ace_agent.errors import InputError
from ace_agent.learning.report import describe_held, describe_outcome
from ace_agent.schemas.experience import Feedback

_RETRIES_PER_TURN = 10
_COUNTED = "That feedback has already been counted."


async def correct(chat: Chat, answer: str) -> str | None:
    return await _give(chat, Feedback(correct_answer=answer))


async def good(chat: Chat, why: str) -> str | None:
    return await _give(chat, Feedback(score=1, comment=why or None))


async def bad(chat: Chat, why: str) -> str | None:
    return await _give(chat, Feedback(score=0, comment=why or None))


async def retry(chat: Chat, _: str) -> str:
    chat.require_learning()
    reports = []
    async for experience, outcome in chat.learner.retry_waiting():
        # Other people's questions are not this user's to read.
        is_own = experience.user_id == pseudonym(chat.session.user_id)
        about = f"*{plain(clip(experience.task, 120))}*\n\n" if is_own else ""
        reports.append(about + describe_outcome(outcome))
        if len(reports) == _RETRIES_PER_TURN:
            reports.append("Type `/retry` again for more, or run `ace retry` for all.")
            break
    if held := await asyncio.to_thread(chat.playbook.queue.seconds_held):
        reports.append(describe_held(held))
    return "\n\n".join(reports) or "Nothing is waiting to be learned."


async def _give(chat: Chat, feedback: Feedback) -> str | None:
    """Hand the last answer, with this feedback, to the Reflector."""
    chat.require_learning()
    exchanges, experiences = answered(chat.session), chat.playbook.experiences
    if not exchanges:
        raise InputError("There is no answer to give feedback on yet. Ask a question first.")
    if not exchanges[-1].is_latest:
        raise InputError("The last question got no answer. Ask it again, then give feedback.")
    original = await asyncio.to_thread(experiences.get, exchanges[-1].invocation_id)
    if original is None:
        raise InputError("This playbook has no record of the last answer. Ask the question again.")
    settings = chat.learner.resources.settings
    judged = await asyncio.to_thread(experiences.judged, original, feedback)
    if settings.learn == "background":
        is_new = await asyncio.to_thread(experiences.enqueue, judged)
        return "Noted. It is learned in the background." if is_new else _COUNTED
    work = await asyncio.to_thread(experiences.record, judged, settings.lease_seconds)
    if work is None:
        held = await asyncio.to_thread(chat.playbook.queue.seconds_held, only=judged.id)
        return describe_held(held) if held else _COUNTED
    chat.turn.experience, chat.turn.attempts = work.experience, work.attempts
    return None
