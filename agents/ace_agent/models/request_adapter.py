"""Puts a request into the form that its server takes, and learns that form from its errors."""

import json
import re
from typing import Any

from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from ace_agent.base.text import estimate_tokens
from ace_agent.errors import ModelError
from ace_agent.models import faults
from ace_agent.models.capabilities import ModelProfile
from ace_agent.models.choice import ModelChoice
from ace_agent.models.endings import is_cut
from ace_agent.models.profile import parse_capabilities, profile_of, server_facts
from ace_agent.models.requests import as_json_schema, prompt_text
from ace_agent.models.text_tool_calls import from_grammar_reply, to_grammar_request
from ace_agent.settings import Settings

_MOST_ADAPTATIONS = 8
_LEAST_OUTPUT_TOKENS = 256
_FEW_CHOICES = 20
_MOST_OUTPUT = re.compile(
    r"range of max_tokens is \[1, (\d+)\]"
    r"|tokens` must be less than or equal to `(\d+)`"
    r"|max_tokens: \d+ > (\d+)"
    r"|at most (\d+) completion tokens"
    r"|\(OTPM\): Limit (\d+)"
)
_CONTEXT = re.compile(
    r"maximum context length is (\d+)"
    r"|max_model_len=(?:max_total_tokens=)?(\d+)"
    r"|context size \((\d+) tokens"
    r"|n_ctx: (\d+)"
    r"|context length of only (\d+)"
)
_AFFORDABLE = re.compile(r"can only afford (\d+)")
_UNSUPPORTED = re.compile(r"unsupported|not support|deprecated|unrecognized|forbid", re.IGNORECASE)
_THIS_SCHEMA = re.compile(r"Invalid schema|Invalid JSON payload|schema: For")
_MINUTES_TOKENS = re.compile(r"Request too large.*?\(I?TPM\): Limit (\d+)")
_OUTPUT_FIELD = re.compile(r"max_?(completion_|output_?|new_)?tokens", re.IGNORECASE)
_NO_TOOLS = re.compile(r"not support tool|that support tool|enable-auto-tool-choice")
_FORMAT = re.compile(r"response_?(format|schema)|json_schema|output.(config|format)|text\.format")
_LONG_SCHEMA = re.compile(r"too many states|enum values|too complex|contains an invalid argument")


class RequestAdapter:
    """Shapes one request by the profile, and again after each error that says what to change."""

    def __init__(self, request: LlmRequest, choice: ModelChoice, settings: Settings) -> None:
        self._request, self._choice, self._settings = request, choice, settings
        self._known = server_facts(choice, settings)
        self._guesses: dict[str, Any] = {}
        self._ceiling: int | None = None  # on the reply, where this prompt leaves little room
        self._one_off_guesses: set[str] = set()  # these hold for this request alone
        self._adaptations, self._is_short_of_credit = 0, False

    @property
    def profile(self) -> ModelProfile:
        return profile_of(self._choice, self._settings, **self._guesses)

    def request(self, profile: ModelProfile) -> LlmRequest:
        """Returns a copy of the request that uses only what the profile allows."""
        request = self._request
        if profile.tool_calls == "grammar" and request.config.tools:
            request = to_grammar_request(request)
        config = request.config.model_copy(deep=True)
        config.max_output_tokens = self.output_limit(profile)
        if config.temperature is None:
            config.temperature = self._settings.temperature
        if config.temperature is None and profile.size == "small":
            config.temperature = 0  # so that a replay measures the lesson, and not luck
        if not profile.sampling:
            config.temperature = config.top_p = config.top_k = None
        if profile.reply_format != "schema":
            _move_schema_to_instruction(config)
        elif isinstance(config.response_schema, dict):
            for field in config.response_schema.get("properties", {}).values():
                if len(field.get("enum", ())) > profile.schema_choices:
                    del field["enum"]
        if profile.reply_format == "text":
            config.response_mime_type = None
        fields = {"model": self._choice.model, "contents": list(request.contents), "config": config}
        return request.model_copy(update=fields)

    def output_limit(self, profile: ModelProfile) -> int:
        own = self._request.config.max_output_tokens  # an agent's
        limits = [own or profile.output_tokens, self._ceiling]
        if not own or "most_output_tokens" in self._known.adapted:
            limits.append(profile.most_output_tokens)
        if profile.tokens_per_minute:  # which the limit counts against, and should not fill
            limits.append(profile.tokens_per_minute // 4)
        # A compatible server may count the limit itself against the context.
        is_compatible = profile.api == "chat" and self._choice.provider == "openai"
        if is_compatible and (context := profile.request_tokens):
            room = context - estimate_tokens(prompt_text(self._request)) * 5 // 4
            limits.append(max(room, context // 4))
        return min(filter(None, limits))

    def adapt(self, error: Exception, sent: LlmRequest, profile: ModelProfile) -> bool:
        """Learns from the error, and tells whether there is now another form to try."""
        limit = sent.config.max_output_tokens or 0
        if sizes := _size_limits(error):
            self._known.adapt(sizes)
            if self.output_limit(self.profile) >= limit:
                self._ceiling = max(limit // 4, _LEAST_OUTPUT_TOKENS)
            is_new = self.output_limit(self.profile) < limit
        elif _LEAST_OUTPUT_TOKENS <= (most := _affordable_tokens(error)) < limit:
            self._ceiling, self._is_short_of_credit, is_new = most, True, True
        elif guess := _guess_capabilities(error, sent, profile):
            self._check_allowed(guess, error)
            self._guesses |= guess
            if _is_about_this_schema(error):
                self._one_off_guesses |= guess.keys()
            is_new = self.profile != profile
        else:
            return False
        self._adaptations += 1
        return is_new and self._adaptations <= _MOST_ADAPTATIONS

    def accept(self, response: LlmResponse, sent: LlmRequest, profile: ModelProfile) -> LlmResponse:
        """Remembers the guesses that worked, and returns the reply in the form asked for."""
        if lasting := {k: v for k, v in self._guesses.items() if k not in self._one_off_guesses}:
            self._known.adapt(lasting)
        if is_cut(response):
            response.error_message = self._explain_cut(sent, profile)
        uses_grammar = profile.tool_calls == "grammar" and self._request.config.tools
        return from_grammar_reply(response) if uses_grammar else response

    def _explain_cut(self, sent: LlmRequest, profile: ModelProfile) -> str:
        """Says which output limit was sent, and what would raise it."""
        limit, own = sent.config.max_output_tokens or 0, self._request.config.max_output_tokens
        if self._is_short_of_credit:
            advice = "That is all that the account's credit covers"
        elif limit < (own or profile.output_tokens) and self._choice.is_at_own_ollama:
            advice = "The prompt leaves no more: start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
        elif limit < (own or min(profile.output_tokens, profile.most_output_tokens)):
            advice = "The server allows no more beside this prompt: send less, or change its limits"
        elif own:
            advice = "Raise the agent's max_output_tokens"
        else:
            advice = "Raise ACE_MAX_OUTPUT_TOKENS, if the model has room"
        return f"The limit was {limit:,} tokens, thinking included. {advice}."

    def _check_allowed(self, guess: dict[str, Any], error: Exception) -> None:
        advice = None
        if "api" in guess and "/deployments/" in self._choice.address.path:
            advice = "Set ACE_BASE_URL to Azure's /openai/v1 address, which has the Responses API."
        for variable, text in self._choice.capabilities:
            for name in guess.keys() & parse_capabilities(variable, text).keys():
                advice = f"{variable} sets {name}: take that out."
        if advice:
            raise ModelError(f"{faults.explain(error, self._choice)} {advice}") from error


def _move_schema_to_instruction(config: types.GenerateContentConfig) -> None:
    schema, config.response_schema = config.response_schema, None
    instruction = config.system_instruction or ""
    if not (schema and isinstance(instruction, str)):
        return
    schema = as_json_schema(schema)
    fields = schema.get("properties", ())
    # The roles' own prompts spell their fields out.
    if not (fields and all(f'"{name}"' in instruction for name in fields)):
        wanted = f"Reply with JSON that fits this schema: {json.dumps(schema, ensure_ascii=False)}"
        config.system_instruction = f"{instruction}\n\n{wanted}".strip()


def _size_limits(error: BaseException) -> dict[str, int]:
    """Returns the token limit that the error names, as a capability."""
    if faults.status_of(error) not in (400, 402, 413, 422, 429):
        return {}
    message = faults.message_of(error)
    if (most := _number(_MOST_OUTPUT, message)) >= _LEAST_OUTPUT_TOKENS:
        return {"most_output_tokens": most}
    if (context := _number(_CONTEXT, message)) >= 512:
        return {"context_tokens": context}
    if (quota := _number(_MINUTES_TOKENS, message)) >= 1_024:
        return {"tokens_per_minute": quota}
    return {}


def _affordable_tokens(error: BaseException) -> int:
    """Returns the tokens that the account's credit still covers, or 0 if the error omits it."""
    return _number(_AFFORDABLE, faults.message_of(error))


def _is_about_this_schema(error: BaseException) -> bool:
    """Tells whether the server rejects only this schema, so that other requests keep theirs."""
    message = faults.message_of(error)
    return bool(_THIS_SCHEMA.search(message)) and not _LONG_SCHEMA.search(message)


def _guess_capabilities(
    error: BaseException, sent: LlmRequest, profile: ModelProfile
) -> dict[str, Any]:
    """Guesses the capabilities that would avoid this error. Only a reply proves them."""
    if faults.status_of(error) not in (400, 404, 422):
        return {}
    text, config = faults.body_text(error), sent.config
    if profile.api == "chat" and "use /v1/responses" in text:
        return {"api": "responses"}
    if "max_completion_tokens" in text and _UNSUPPORTED.search(text):
        is_new = profile.output_field == "max_completion_tokens"
        return {"output_field": "max_tokens" if is_new else "max_completion_tokens"}
    if "reasoning_content" in text:
        return {"send_reasoning": "always" if re.search("passed back|Missing", text) else "never"}
    is_sampled = (config.temperature, config.top_p) != (None, None)
    is_a_range = re.search("between|range|less than|greater than|maximum|minimum", text)
    if is_sampled and re.search("temperature|top_p", text) and not is_a_range:
        return {"sampling": False}
    if profile.cache_marks and re.search("cache_control|prompt_cache", text):
        return {"cache_marks": False}
    if not profile.thinking and re.search("reasoning|think", text):
        return {"thinking": True}
    if config.tools and _NO_TOOLS.search(text):
        return {"tool_calls": "grammar"}
    choices = _most_choices(config.response_schema)
    if choices > _FEW_CHOICES and _LONG_SCHEMA.search(text):
        return {"schema_choices": choices // 2}
    if config.response_mime_type == "application/json" and _FORMAT.search(text):
        return {"reply_format": "json" if config.response_schema else "text"}
    limit = config.max_output_tokens or 0
    if _OUTPUT_FIELD.search(text) and limit >= 2 * _LEAST_OUTPUT_TOKENS:  # in words not known here
        named = map(int, re.findall(r"\d+", faults.message_of(error)))
        lower = [number for number in named if _LEAST_OUTPUT_TOKENS <= number < limit]
        return {"most_output_tokens": max(lower, default=limit // 2)}
    return {}


def _number(pattern: re.Pattern[str], message: str) -> int:
    found = pattern.search(message)
    return int(found[found.lastindex or 1]) if found else 0


def _most_choices(schema: object) -> int:
    fields = schema.get("properties", {}).values() if isinstance(schema, dict) else ()
    return max((len(field.get("enum", ())) for field in fields), default=0)
