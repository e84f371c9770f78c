"""Chat commands that start learning."""

import asyncio
from typing import NamedTuple

from ace_agent.base.paths import HOSTS
from ace_agent.base.text import clip, count, plain
from ace_agent.chat.context import CommandContext
from ace_agent.chat.messages import answered
from ace_agent.errors import InputError, StoreError
from ace_agent.learning.commit import Outcome
from ace_agent.learning.describe import describe_held, describe_outcome
from ace_agent.learning.feedback import only_recorded, require_recording
from ace_agent.learning.taught import PENDING, what_it_taught
from ace_agent.learning.undo import version_that_undid
from ace_agent.redaction import pseudonym
from ace_agent.schemas.experience import CORRECTION_STANDS, Feedback
from ace_agent.store.queue import Work

_RETRIES_PER_TURN = 10
_COUNTED = "That feedback has already been counted."


class FeedbackNews(NamedTuple):
    message: str


async def correct(chat: CommandContext, answer: str) -> str | Work:
    return await _give(chat, Feedback(correct_answer=answer))


async def good(chat: CommandContext, why: str) -> str | Work:
    return await _give(chat, Feedback(score=1, comment=why or None))


async def bad(chat: CommandContext, why: str) -> str | Work:
    return await _give(chat, Feedback(score=0, comment=why or None))


async def retry(chat: CommandContext, _: str) -> str:
    chat.require_learning()
    reports = []

    def report(work: Work, outcome: Outcome) -> None:
        # Other people's questions are not this user's to read.
        is_own = work.experience.user_id == pseudonym(chat.session.user_id)
        about = f"*{plain(clip(work.experience.task, 120))}*\n\n" if is_own else ""
        reports.append(about + describe_outcome(outcome))

    queue = chat.playbook.queue
    await chat.core.learn_waiting(queue.without_sessions(), report, _RETRIES_PER_TURN)
    if len(reports) == _RETRIES_PER_TURN:
        reports.append("Type `/retry` again for more, or run `ace retry` for all.")
    if pieces := await asyncio.to_thread(
        lambda: sum(queue.of_sessions(h).count_waiting() for h in HOSTS)
    ):
        reports.append(
            f"Waiting: {count(pieces, 'piece')} of coding sessions. `ace retry` sends those to the "
            "model that was chosen for transcripts."
        )
    if held := await asyncio.to_thread(queue.seconds_held):
        reports.append(describe_held(held))
    return "\n\n".join(reports) or "Nothing is waiting to be learned."


async def _give(chat: CommandContext, feedback: Feedback) -> str | Work:
    """Hand the last answer, with this feedback, to the Reflector."""
    require_recording(chat.core.settings)
    exchanges, experiences = answered(chat.session), chat.playbook.experiences
    if not exchanges:
        raise InputError("There is no answer to give feedback on yet. Ask a question first.")
    if not exchanges[-1].is_latest:
        raise InputError("The last question got no answer. Ask it again, then give feedback.")
    await asyncio.to_thread(chat.core.spool.flush)
    original = await asyncio.to_thread(experiences.get, exchanges[-1].invocation_id)
    if original is None:
        raise InputError("This playbook has no record of the last answer. Ask the question again.")
    settings = chat.core.settings
    judged = await asyncio.to_thread(experiences.judged, original, feedback)
    if not settings.learns:
        is_new = await asyncio.to_thread(experiences.enqueue, judged := only_recorded(judged))
        return f"Noted. {plain(judged.untaught)}" if is_new else _COUNTED
    if settings.learn == "background":
        is_new = await asyncio.to_thread(experiences.enqueue, judged)
        if is_new and not judged.untaught:
            chat.learns = judged.id
            return "Noted. It is learned in the background, and the next reply says what it taught."
    elif work := await asyncio.to_thread(experiences.record, judged, settings.lease_seconds):
        return work
    elif held := await asyncio.to_thread(chat.playbook.queue.of_experience(judged.id).seconds_held):
        return describe_held(held)
    if judged.untaught == CORRECTION_STANDS:
        return f"{CORRECTION_STANDS} `/undo` takes back its lesson."
    if version := await asyncio.to_thread(version_that_undid, chat.playbook, judged.id):
        return f"What that feedback taught was undone. `/undo {version}` puts it back."
    return f"{_COUNTED} {plain(await asyncio.to_thread(what_it_taught, chat.playbook, judged.id))}"


async def news_of_feedback(chat: CommandContext, said: str | None) -> FeedbackNews | None:
    """What the feedback taught that an earlier turn left to the background, once that is known."""
    if not (pending := chat.was_learning) or chat.learns:
        return None
    try:
        taught = await asyncio.to_thread(what_it_taught, chat.playbook, pending)
    except StoreError:
        taught = PENDING
    if taught == PENDING:
        chat.learns = pending
        return None
    news = FeedbackNews(f"**Your last feedback.** {plain(taught)}")
    return None if plain(taught) in (said or "") else news
