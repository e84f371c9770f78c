"""What the three roles have in common."""

import asyncio
from abc import abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, ClassVar

from google.adk.agents import InvocationContext, LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import BaseModel, Field

from ace_agent.base.text import clip, estimate_tokens
from ace_agent.errors import AceError, ModelError, StoreError
from ace_agent.models.capabilities import ModelProfile
from ace_agent.models.endings import NOTICE_AUTHOR, failure_in, reply_text
from ace_agent.models.endpoint import Endpoint
from ace_agent.models.parsing import BadReply, parse_reply
from ace_agent.models.reliable import ReliableLlm
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.task import Task
from ace_agent.schemas.text import bounded_steps
from ace_agent.settings import Role
from ace_agent.sub_agents.reply_schema import Schema, reply_schema
from ace_agent.sub_agents.resources import Resources
from ace_agent.sub_agents.tracing import span
from ace_agent.sub_agents.turn import Turn

_BRIEF = "temp:ace_brief"


@dataclass
class Brief:
    """What a role is told, and the limits on its reply."""

    bullets: list[Bullet]
    values: dict[str, Any]
    narrowed: dict[str, Schema] = field(default_factory=dict)
    template: str | None = None  # if not the role's own
    task: Task | None = None  # if the role has read it already
    reply: BaseModel | None = None  # known already, so that no model is called
    stable_bullets: int = 0  # how many of the first the next request will have too


class RoleAgent(LlmAgent):
    """An LlmAgent that writes its own request, and turns the JSON reply into a chat message."""

    role: ClassVar[Role]
    reply_type: ClassVar[type[BaseModel]]

    name: str = Field(default="", init=False)
    resources: Resources = Field(exclude=True)

    def __init__(self, *, resources: Resources) -> None:
        endpoint = resources.endpoints[self.role]
        fields: dict[str, Any] = {
            "name": self.role.capitalize(),
            "description": self.__doc__,
            "model": ReliableLlm(
                model=endpoint.choice.name,
                endpoint=endpoint,
                reply_type=self.reply_type,
                answers=self.role == "generator",
            ),
            "include_contents": "none",
            "disallow_transfer_to_parent": True,
            "disallow_transfer_to_peers": True,
            "before_model_callback": _write_request,
            "resources": resources,
        }
        super().__init__(**fields)

    @property
    def endpoint(self) -> Endpoint:
        return self.resources.endpoints[self.role]

    @property
    def profile(self) -> ModelProfile:
        return self.endpoint.profile

    @abstractmethod
    async def brief(self, turn: Turn) -> Brief | None:
        """None if this turn does not need the role."""

    @abstractmethod
    async def accept(self, turn: Turn, brief: Brief, reply: Any) -> str | None:
        """Pass the reply on to the next step, and return the chat message for it."""

    def fail(self, turn: Turn, event: Event, error: AceError) -> None:
        """The applier reports a failure of learning, once, at the end of the turn."""
        turn.stop(error)
        event.content = event.error_code = event.error_message = None

    def quote(self, experience: Experience) -> dict[str, Any]:
        """The parts of an experience that prompts show, cut to what the model can take."""
        limit, feedback = self.profile.capacity.quote_chars, experience.feedback
        return {
            "question": clip(experience.task, limit),
            "steps": "\n".join(bounded_steps(experience.steps, limit)),
            "error": clip(experience.error or "", limit // 4),
            "answer": clip(experience.answer, limit),
            "correct_answer": clip(feedback.correct_answer or "", limit) if feedback else "",
            "comment": clip(feedback.comment or "", limit) if feedback else "",
        }

    async def play(self, turn: Turn) -> None:
        """Do the role's part outside a chat. The result, or the failure, is left on `turn`."""
        try:
            brief = await self.brief(turn)
            if brief is None:
                return
            reply = brief.reply
            if reply is None:
                assert isinstance(self.model, ReliableLlm)
                request = await self._request(turn, brief)
                with span(self.role, self.resources.playbook.name):
                    response = await self.model.ask_until_valid(request)
                reply = self.reply_type.model_validate_json(reply_text(response))
            await self.accept(turn, brief, reply)
        except AceError as error:
            turn.stop(error)

    async def _request(self, turn: Turn, brief: Brief) -> LlmRequest:
        # Not through `instruction`, where ADK would take a bullet's braces for placeholders.
        prompts, kind = self.resources.prompts, brief.template or self.role
        task = brief.task or (await asyncio.to_thread(self.resources.task))
        config = types.GenerateContentConfig(
            system_instruction=prompts.system(
                self.role,
                kind,
                task,
                is_small=self.profile.short_replies,
                has_bullets=bool(brief.bullets),
            ),
            response_mime_type="application/json",
        )
        config.response_schema = reply_schema(self.reply_type, brief.narrowed)
        text = prompts.task(kind, bullets=brief.bullets, **brief.values)
        # A question that comes with its bullets is a replay.
        is_learning = self.role != "generator" or (turn.question and turn.question.bullets)
        if is_learning and self.resources.has_daily_cap:
            tokens = estimate_tokens(f"{config.system_instruction}{text}")
            await asyncio.to_thread(self.resources.spend, tokens)
        shared = self._shared_start(kind, brief, text)
        parts = [part for part in (shared, text.removeprefix(shared)) if part]
        return LlmRequest(contents=[types.UserContent(parts)], config=config)

    def _shared_start(self, kind: str, brief: Brief, text: str) -> str:
        """The whole lines that any other question's prompt starts with too, for a cache mark."""
        if not brief.stable_bullets:
            return ""
        blank = {name: type(value)() for name, value in brief.values.items()}
        bullets = brief.bullets[: brief.stable_bullets]
        other = self.resources.prompts.task(kind, bullets=bullets, **blank)
        pairs = zip(text.splitlines(keepends=True), other.splitlines(keepends=True), strict=False)
        return "".join(line for line, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        turn = Turn.of(ctx.session)
        try:
            brief = await self.brief(turn)
            if brief is None:
                return
            ctx.session.state[_BRIEF] = brief.reply or await self._request(turn, brief)
        except AceError as error:
            event = Event(invocation_id=ctx.invocation_id, author=self.name, branch=ctx.branch)
            self.fail(turn, event, error)
            yield event
            return
        try:
            async with aclosing(super()._run_async_impl(ctx)) as events:
                async for event in events:
                    if event.partial:
                        event.author = NOTICE_AUTHOR
                    elif event.error_code or event.content:
                        await self._present(ctx, brief, event)
                    yield event
        except BaseException:
            self.abandon(turn)
            raise

    def abandon(self, turn: Turn) -> None:
        """ADK cancels a turn whose client hangs up. A retry need not wait out its lease."""
        if turn.experience:
            stored = self.resources.playbook
            key = stored.name, turn.experience.id

            def release() -> None:
                with suppress(StoreError):  # the lease runs out by itself
                    stored.queue.release(
                        key, turn.attempts, "Learning was cut short.", counts=False
                    )

            try:
                asyncio.get_running_loop().run_in_executor(None, release)
            except RuntimeError:  # Python is exiting, and starts no more threads
                release()

    async def _present(self, ctx: InvocationContext, brief: Brief, event: Event) -> None:
        parts = event.content.parts if event.content else None
        try:
            # Valid already, unless a plugin answered in the model's place.
            reply = parse_reply("".join(part.text or "" for part in parts or []), self.reply_type)
        except BadReply as error:
            problem = event.error_message or f"The reply was unusable: {error}."
            self.fail(Turn.of(ctx.session), event, failure_in(event) or ModelError(problem))
            return
        message = await self.accept(Turn.of(ctx.session), brief, reply)
        event.actions.state_delta[f"{self.role}_output"] = reply.model_dump(mode="json")
        event.content = types.ModelContent(message) if message else None


def _write_request(
    callback_context: CallbackContext, llm_request: LlmRequest
) -> LlmResponse | None:
    prepared = callback_context.state[_BRIEF]
    if not isinstance(prepared, LlmRequest):
        return LlmResponse(content=types.ModelContent(prepared.model_dump_json()))
    llm_request.contents = prepared.contents
    for name in ("system_instruction", "response_schema", "response_mime_type"):
        setattr(llm_request.config, name, getattr(prepared.config, name))
    return None
