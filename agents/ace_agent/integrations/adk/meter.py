"""Counts the model calls of an agent that we run, and answers them from the cache where it may."""

from google.adk.agents import LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins import BasePlugin

from ace_agent.integrations.adk.callback import users_own
from ace_agent.models.endings import tokens_of, usage_of
from ace_agent.models.reliable import AceLlm
from ace_agent.models.reply_cache import CacheEntry, is_cached
from ace_agent.models.usage import Usage
from ace_agent.schemas.tokens import Model


class Meter(BasePlugin):
    """For one run. `is_last` says that no plugin after it could change a request or a reply."""

    def __init__(self, usage: Usage, *, is_last: bool) -> None:
        super().__init__("ace_meter")
        self.calls = 0  # cached ones too
        self.own = Usage()  # the tokens of this run alone
        self._models: dict[tuple[str, str], Model] = {}
        self._usage, self._is_last = usage, is_last
        self._awaited: dict[tuple[str, str], CacheEntry] = {}

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> LlmResponse | None:
        self.calls += 1
        self._models[_caller(callback_context)] = Model(llm_request.model or "")
        if entry := self._entry(callback_context, llm_request):
            if cached := await entry.read():
                self._usage.count_cached(tokens_of(cached))
                return cached
            self._awaited[_caller(callback_context)] = entry
        self._usage.count_call()  # past the cap, this ends the run
        return None

    async def after_model_callback(
        self, *, callback_context: CallbackContext, llm_response: LlmResponse
    ) -> None:
        if llm_response.partial:
            return
        if is_cached(llm_response):  # by an `AceLlm`, so the call that was counted was not made
            self._usage.calls -= 1
            self._usage.count_cached(tokens_of(llm_response))
            return
        model = self._models.get(_caller(callback_context), Model(""))
        for usage in (self._usage, self.own):
            usage.count_tokens(model, usage_of(llm_response))
        if entry := self._awaited.pop(_caller(callback_context), None):
            await entry.write(llm_response)

    def _entry(self, context: CallbackContext, request: LlmRequest) -> CacheEntry | None:
        """A reply from here skips the agent's own callbacks, so it must have none."""
        agent = context.get_invocation_context().agent
        if not (self._is_last and isinstance(agent, LlmAgent)) or is_ours(context):
            return None
        if users_own(agent.before_model_callback) or agent.after_model_callback:
            return None
        model = agent.canonical_model
        address = getattr(model, "base_url", None)
        address = address or getattr(model, "_additional_args", {}).get("api_base")  # LiteLlm's
        return CacheEntry.of(f"{type(model).__name__} {model.model} {address}", request)


def is_ours(context: CallbackContext) -> bool:
    """Whether the model is an `AceLlm`, which has its own cache and knows what its server takes."""
    agent = context.get_invocation_context().agent
    return isinstance(agent, LlmAgent) and isinstance(agent.canonical_model, AceLlm)


def _caller(context: CallbackContext) -> tuple[str, str]:
    return context.invocation_id, context.agent_name
