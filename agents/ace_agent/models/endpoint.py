"""One configured model, called with time-outs and retries."""

import asyncio
import logging
import time
from contextlib import aclosing

from google.adk.models import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception,
    stop_after_attempt,
    wait_exponential_jitter,
)

from ace_agent.errors import AceError, ModelError
from ace_agent.models import faults
from ace_agent.models.call_log import log_call
from ace_agent.models.choice import ModelChoice
from ace_agent.models.providers import connect
from ace_agent.models.usage import Throttle, Usage
from ace_agent.settings import Settings

logger = logging.getLogger(__name__)

_EMBEDDED_OUTPUT_TOKENS = 1024


class Endpoint:
    def __init__(self, choice: ModelChoice, settings: Settings, usage: Usage) -> None:
        self.choice = choice
        self._usage, self._throttle = usage, Throttle()
        self._settings = settings
        self._takes_schema = True
        # A client's connections belong to one event loop, and `Runner.run` makes one per call.
        self._clients: dict[asyncio.AbstractEventLoop, asyncio.Future[BaseLlm]] = {}

    async def call(self, request: LlmRequest) -> LlmResponse:
        """The model's reply, or a `ModelError` once retrying is of no use."""
        settings = self._settings
        backoff = wait_exponential_jitter(
            settings.retry_wait_seconds, max=30, jitter=settings.retry_wait_seconds
        )

        def wait(state: RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            return max(backoff(state), faults.retry_after(error))

        retrying = AsyncRetrying(
            retry=retry_if_exception(faults.is_transient),
            stop=stop_after_attempt(settings.retries + 1),
            wait=wait,
            reraise=True,
        )
        try:
            return await retrying(self._call_with_best_format, await self.connect(), request)
        except AceError:
            raise
        except Exception as error:
            logger.debug("%s failed", self.choice.name, exc_info=True)
            raise ModelError(faults.explain(error, self.choice)) from error

    async def connect(self) -> BaseLlm:
        loop = asyncio.get_running_loop()
        if loop not in self._clients:
            self._clients = {k: v for k, v in self._clients.items() if not k.is_closed()}
            self._clients[loop] = loop.run_in_executor(None, connect, self.choice, self._settings)
        try:
            return await asyncio.shield(self._clients[loop])
        except Exception:
            self._clients.pop(loop, None)
            raise

    async def _call_with_best_format(self, client: BaseLlm, request: LlmRequest) -> LlmResponse:
        if self._takes_schema:
            try:
                return await self._call_once(client, self._adapt(request, with_schema=True))
            except Exception as error:
                if not faults.rejects_schema(error):
                    raise
        # Plain JSON mode: the prompts spell the fields out too.
        response = await self._call_once(client, self._adapt(request, with_schema=False))
        self._takes_schema = False
        return response

    def _adapt(self, request: LlmRequest, *, with_schema: bool) -> LlmRequest:
        settings, config = self._settings, request.config.model_copy(deep=True)
        config.temperature = settings.temperature
        config.max_output_tokens = settings.max_output_tokens
        if self.choice.is_embedded:
            config.temperature = settings.temperature or 0
            config.max_output_tokens = min(settings.max_output_tokens, _EMBEDDED_OUTPUT_TOKENS)
        if not with_schema:
            config.response_schema = None
        return LlmRequest(model=self.choice.model, contents=list(request.contents), config=config)

    async def _call_once(self, client: BaseLlm, request: LlmRequest) -> LlmResponse:
        self._usage.count_call()
        started = time.monotonic()
        # Calls to the embedded model queue behind each other; a retry would only join the queue.
        limit = None if self.choice.is_embedded else self._settings.timeout_seconds
        try:
            async with (
                self._throttle.slot(),
                asyncio.timeout(limit),
                aclosing(client.generate_content_async(request)) as responses,
            ):
                response = await anext(responses, LlmResponse())
        except Exception as error:
            await self._log(request, started, error=faults.explain(error, self.choice))
            raise
        if counts := response.usage_metadata:
            self._usage.tokens += counts.total_token_count or 0
        await self._log(request, started, reply=reply_text(response))
        return response

    async def _log(self, request: LlmRequest, started: float, **outcome: str) -> None:
        if self._settings.log_model_calls:
            entry = {**outcome, "seconds": round(time.monotonic() - started, 3)}
            await asyncio.to_thread(log_call, self._settings, self.choice, request, entry)


def reply_text(response: LlmResponse) -> str:
    parts = response.content.parts if response.content else None
    return "".join(part.text or "" for part in parts or [] if not part.thought)
