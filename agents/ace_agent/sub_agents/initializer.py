"""The first step of every turn."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from google.adk.agents import BaseAgent, InvocationContext
from google.adk.events import Event
from google.genai import types

from ace_agent.base.text import plain
from ace_agent.chat.attachments import has_files, media_in
from ace_agent.chat.commands import find_command
from ace_agent.chat.context import CommandContext
from ace_agent.chat.feedback_commands import news_of_feedback
from ace_agent.chat.gate import require_admitted
from ace_agent.chat.messages import answered, label_in, mark_unanswered, read_message
from ace_agent.chat.view import view_update
from ace_agent.errors import AceError, InputError
from ace_agent.learning.answer import Question
from ace_agent.learning.lease import Lease
from ace_agent.schemas.holdout import Arm
from ace_agent.store.queue import Work
from ace_agent.sub_agents.step import CodeStep, begin_turn, hand_on

_ONE_TURN_KEYS = ("ground_truth", "generator_output", "reflector_output", "curator_output")


class StateInitializer(CodeStep):
    """Clears the last turn's state, publishes the playbook, and carries out chat commands."""

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        begin_turn(ctx)
        state: dict[str, Any] = dict.fromkeys(("user_query", *_ONE_TURN_KEYS))
        chat = CommandContext(self.core, ctx.session, ctx.invocation_id, self.page)
        problem = message = text = None
        try:
            require_admitted(ctx)
            text = await read_message(ctx.user_content)
            if command := find_command(text, chat.awaiting):
                del state["ground_truth"]  # it is for the next question
                if has_files(ctx.user_content):
                    raise InputError("A command takes no attachment. Send it again without one.")
                async with aclosing(self.showing_waits(ctx, command(chat))) as news:
                    async for item in news:
                        if isinstance(item, Event):
                            yield item
                        elif isinstance(item, Work):
                            hand_on(ctx, Lease(item, self.core.database, self.core.settings))
                            state["user_query"] = item.experience.task
                        else:
                            message = item
            else:
                exchanges, label = answered(ctx.session), label_in(ctx.session.state)
                history = [(e.question, e.answer) for e in exchanges]
                media = [*(e.media for e in exchanges), media_in(ctx.user_content)]
                arm = Arm.of(self.core.settings.holdout, ctx.session.id, ctx.session.user_id)
                asked = Question(text, history, label, id=ctx.invocation_id, media=media, arm=arm)
                hand_on(ctx, asked)
                state["user_query"] = text
        except AceError as error:
            problem, message = str(error), plain(str(error))
        if not problem and (report := await news_of_feedback(chat, message)):
            hand_on(ctx, report)
        event = self.say(ctx, message, state | await view_update(self.core.stored, ctx.session))
        if problem and text and text.startswith(("/", "\N{FULLWIDTH SOLIDUS}")):
            # Not an ADK error, which the web UI would show a second time in a red box.
            event.custom_metadata = {"refused": problem}
        elif problem:
            mark_unanswered(event, problem)
        elif chat.asks:
            event.custom_metadata = {"asks": chat.asks}
        if learns := chat.learns or (problem and chat.was_learning):
            event.custom_metadata = {**(event.custom_metadata or {}), "learns": learns}
        yield event


class Unavailable(BaseAgent):
    """Answers with its description when a setting is wrong. ADK would hide an exception."""

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        yield Event(
            invocation_id=ctx.invocation_id,
            author=self.name,
            content=types.ModelContent(plain(self.description)),
            error_code="NO_ANSWER",
            error_message=self.description,
        )
