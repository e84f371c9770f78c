"""ADK models that ask again until the reply is usable, and otherwise fail in one line.

`ReliableLlm` gives ACE's roles valid JSON. `AceLlm` gives any other agent a finished answer or tool
call.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from google.adk.models import BaseLlm, LlmCapabilities
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import BaseModel, Field, PrivateAttr

from ace_agent.base.text import estimate_tokens, one_line
from ace_agent.errors import AceError, ModelError, NoUsableReply, OutageError, SuspectedOutage
from ace_agent.models import endings, faults
from ace_agent.models.choice import choose_model, with_only_model
from ace_agent.models.endpoint import Endpoint
from ace_agent.models.parsing import BadReply, parse_reply
from ace_agent.models.reply_cache import caching, is_cached
from ace_agent.models.usage import Usage
from ace_agent.schemas.tokens import Tokens
from ace_agent.settings import ROLES, load_settings, valid_model_name

_MAX_TRIES = 3
_PROBE = "This only tests the connection. Leave every field of your reply empty."


class ReliableLlm(BaseLlm):
    """An ADK model whose reply is either valid JSON of `reply_type` or a one-line error."""

    endpoint: Endpoint = Field(exclude=True)
    reply_type: type[BaseModel] = Field(exclude=True)
    answers: bool = False  # in a chat, a person waits for its reply
    tells_outages: bool = False  # from a failure on one request, at the price of a small call
    bill: Callable[[Tokens], Awaitable[None]] | None = Field(default=None, exclude=True)

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        # Never streamed: a reply must be whole before it can be checked.
        asking = self.ask_until_valid(llm_request, is_answer=self.answers)
        try:
            async with aclosing(endings.showing_waits(asking)) as responses:
                async for response in responses:
                    yield response
        except AceError as error:
            yield endings.failed_response(error)

    async def ask_until_valid(self, request: LlmRequest, *, is_answer: bool = False) -> LlmResponse:
        """Returns a reply that is valid JSON of `reply_type`, or raises `AceError`."""
        attempt, cuts, tries = request, 0, 0
        while tries < _MAX_TRIES and cuts < 2:
            with caching(None) if tries else nullcontext():  # or a bad reply would stay for good
                response = await self._call(attempt, is_answer)
            tries += 1
            if self.bill and not is_cached(response):
                await self.bill(_used(attempt, response))
            try:
                reply = self._parse(response)
            except BadReply as error:
                problem = str(error)
                attempt = _with_reminder(request, problem)
            else:
                return LlmResponse(
                    content=types.ModelContent(reply.model_dump_json()),
                    usage_metadata=response.usage_metadata or endings.NO_USAGE,
                    model_version=response.model_version,
                )
            if endings.is_cut(response):
                self.endpoint.allow_longer_replies()
                cuts += 1
        message = f"{self.model} gave no usable reply in {tries} tries: {problem}."
        text = faults.hide_keys(endings.reply_text(response), self.endpoint.choice)
        if endings.is_cut(response):
            message += f" {response.error_message}"
        elif text.strip() and "{" not in text:  # a model with no field for it refuses in prose
            message += f" It said: {one_line(text)}"
        raise NoUsableReply(message)

    async def _call(self, request: LlmRequest, is_answer: bool) -> LlmResponse:
        try:
            return await self.endpoint.call(request, is_answer=is_answer)
        except SuspectedOutage as error:
            if self.tells_outages and await self._is_down(request):
                raise OutageError(str(error)) from error.__cause__
            raise

    async def _is_down(self, failed: LlmRequest) -> bool:
        """Tells whether the same request fails with nobody's text in it too."""
        probe = failed.model_copy(update={"contents": [types.UserContent(_PROBE)]})
        try:
            response = await self.endpoint.call(probe, retries=False)
        except ModelError:
            return True
        if self.bill:
            await self.bill(_used(probe, response))
        return False

    def _parse(self, response: LlmResponse) -> BaseModel:
        text = endings.reply_text(response)
        if endings.is_cut(response) or not (text or endings.is_finished(response)):
            raise BadReply(endings.why_unfinished(response))
        return parse_reply(text, self.reply_type)


def _used(request: LlmRequest, response: LlmResponse) -> Tokens:
    """An estimate if the server reports nothing, or its calls would pass any cap."""
    if (used := endings.usage_of(response)).total:
        return used
    parts = (part.text or "" for content in request.contents for part in content.parts or [])
    sent = "".join([str(request.config.system_instruction or ""), *parts])
    return Tokens(1, estimate_tokens(sent), output=estimate_tokens(endings.reply_text(response)))


def _with_reminder(request: LlmRequest, problem: str) -> LlmRequest:
    *earlier, last = request.contents
    *cached, task = (part.text or "" for part in last.parts or [])
    reminder = f"Your last reply was unusable: {problem}. Send one short, complete JSON object."
    again = types.UserContent([*cached, f"{task}\n\n{reminder}"])
    return request.model_copy(update={"contents": [*earlier, again]})


class AceLlm(BaseLlm):
    """Any model that ACE can use, a local one included, as the model of an ADK agent.

    Args:
        model: A name as in `ACE_MODEL`, such as `local/HuggingFaceTB/SmolLM3-3B`. By default
            the Generator's model.
        capabilities: Overrides of its profile, as in `ACE_CAPABILITIES`.

    It has ACE's time-outs, retries and pacing, and does not stream. A failure, a refusal or a cut
    reply is a response with `error_code` and a one-line `error_message`, and no content.
    """

    _endpoint: Endpoint = PrivateAttr()
    _overrides: str = PrivateAttr()

    def __init__(self, model: str | None = None, *, capabilities: str = "") -> None:
        settings = load_settings()
        choices = [choose_model(settings, role) for role in ROLES]
        name = choices[0].name if model is None else valid_model_name(model)
        choices.append(choose_model(with_only_model(settings, name), "generator"))
        choice = next(choice for choice in choices if choice.name == name)
        if capabilities.strip():
            given = (*choice.capabilities, ("AceLlm(capabilities=…)", capabilities))
            choice = replace(choice, capabilities=given)
        super().__init__(model=name)
        self._endpoint, self._overrides = Endpoint(choice, settings, Usage()), capabilities

    def __reduce__(self) -> tuple[Callable[[], "AceLlm"], tuple[()]]:
        """A pickle holds the arguments alone, and so no key."""
        return partial(type(self), self.model, capabilities=self._overrides), ()

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> "AceLlm":
        return self.__copy__()

    @property
    def capabilities(self) -> LlmCapabilities:
        return LlmCapabilities(output_schema_and_tools=False)

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        yield await self._respond(llm_request)

    async def _respond(self, request: LlmRequest) -> LlmResponse:
        try:
            return await finished_reply(self._endpoint, request)
        except AceError as error:
            return endings.failed_response(error)


async def finished_reply(endpoint: Endpoint, request: LlmRequest) -> LlmResponse:
    """Returns a whole answer or tool call, never a cut one, or raises `ModelError`."""
    attempt = request
    for _ in range(_MAX_TRIES):
        room = (await endpoint.discover()).output_tokens
        response = await endpoint.call(attempt, is_answer=True)
        if not endings.is_finished(response):
            problem = endings.why_unfinished(response)
        elif response.get_function_calls() or endings.reply_text(response).strip():
            return response
        elif request.contents and any(
            p.function_response for p in request.contents[-1].parts or []
        ):
            return response  # it has nothing to add to a tool's result
        else:
            problem = "it was empty"
        if endings.finish_reason(response) in endings.BLOCKED:
            break
        if endings.is_cut(response):
            if not request.config.max_output_tokens:
                endpoint.allow_longer_replies()
            if request.config.max_output_tokens or endpoint.profile.output_tokens <= room:
                break
        elif endpoint.profile.size == "small":  # at temperature 0, it would repeat itself
            reminder = types.UserContent(f"Your last reply was unusable: {problem}. Try again.")
            attempt = request.model_copy(update={"contents": [*request.contents, reminder]})
    advice = f" {response.error_message}" if endings.is_cut(response) else ""
    raise NoUsableReply(f"{endpoint.choice.name} gave no usable reply: {problem}.{advice}")
