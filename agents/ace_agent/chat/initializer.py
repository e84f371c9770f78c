"""The first step of every turn."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.events import Event

from ace_agent.base.text import plain, storable
from ace_agent.chat.chat import Chat
from ace_agent.chat.commands import find_command
from ace_agent.chat.history import answered
from ace_agent.chat.step import Step
from ace_agent.chat.view import view_update
from ace_agent.errors import AceError, InputError
from ace_agent.models.waiting import Notice, with_notices
from ace_agent.schemas.experience import Feedback
from ace_agent.sub_agents.turn import Question, Turn

MAX_MESSAGE_CHARS = 200_000
_ONE_TURN_KEYS = ("ground_truth", "generator_output", "reflector_output", "curator_output")


class StateInitializer(Step):
    """Clears the last turn's state, publishes the playbook, and carries out chat commands."""

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        turn = Turn()
        turn.attach(ctx.session)
        state: dict[str, Any] = dict.fromkeys(("user_query", *_ONE_TURN_KEYS))
        chat = Chat(self.learner, ctx.session, turn, ctx.invocation_id, self.service.page)
        problem = message = text = None
        try:
            text = _message_text(ctx)
            if command := find_command(text, chat.awaiting):
                del state["ground_truth"]  # it is for the next question
                async with aclosing(with_notices(command(chat))) as news:
                    async for item in news:
                        if isinstance(item, Notice):
                            yield self.show_wait(ctx, item)
                        else:
                            message = item
                state["user_query"] = turn.experience.task if turn.experience else None
            else:
                history = [(e.question, e.answer) for e in answered(ctx.session)]
                turn.question = Question(
                    text,
                    history,
                    _label(ctx.session.state),
                    id=ctx.invocation_id,
                    session=ctx.session,
                )
                state["user_query"] = text
        except AceError as error:
            problem, message = str(error), plain(str(error))
        state |= await view_update(self.learner.resources.playbook, ctx.session)
        event = self.say(ctx, message, state)
        if problem and text and text.startswith("/"):
            # Not an ADK error, which the web UI would show a second time in a red box.
            event.custom_metadata = {"refused": problem}
        elif problem:
            event.error_code, event.error_message = "NO_ANSWER", problem
        elif chat.asks:
            event.custom_metadata = {"asks": chat.asks}
        yield event


def _message_text(ctx: InvocationContext) -> str:
    parts = (ctx.user_content.parts if ctx.user_content else None) or []
    if any(part.inline_data or part.file_data for part in parts):
        raise InputError("Attachments are not read. Paste the text into the message.")
    text = "\n".join(part.text for part in parts if part.text).strip()
    if not text:
        raise InputError("The message is empty. Ask a question, or type /help.")
    return _within_limit(text, "The message")


def _label(state: dict[str, Any]) -> Feedback | None:
    truth = state.get("ground_truth")
    if truth is None:
        return None
    text = truth.strip() if isinstance(truth, str) else json.dumps(truth, ensure_ascii=False)
    if not text:
        return None
    return Feedback(source="label", correct_answer=_within_limit(text, "ground_truth"))


def _within_limit(text: str, what: str) -> str:
    if len(text) > MAX_MESSAGE_CHARS:
        raise InputError(
            f"{what} is too long: {len(text):,} characters, and the limit is {MAX_MESSAGE_CHARS:,}."
        )
    return storable(text)
