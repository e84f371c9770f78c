"""Reads how a reply ended, and wraps notices and failures as ADK responses."""

import json
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing
from typing import Any

from google.adk.models.llm_response import LlmResponse
from google.genai import types

from ace_agent.errors import AceError, ModelError, NoUsableReply, OutageError, QuotaError
from ace_agent.models.waiting import Notice, with_notices
from ace_agent.schemas.tokens import Tokens

_FINISHED = (None, "STOP", "FINISH_REASON_UNSPECIFIED")
BLOCKED = ("SAFETY", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "RECITATION", "JAILBREAK")
_MALFORMED = types.FinishReason.MALFORMED_FUNCTION_CALL
WAITING = "waiting"  # the key of a notice in `custom_metadata`
NOTICE_AUTHOR = "Waiting"  # not a role, whose events programs take for its replies
_FAILED, _RETRY_SECONDS = "MODEL_FAILED", "quota_retry_seconds"
_KINDS = {"unusable_reply": NoUsableReply, "outage": OutageError}  # in `custom_metadata`
# ADK warns of a response that has no counts.
NO_USAGE = types.GenerateContentResponseUsageMetadata(
    prompt_token_count=0, candidates_token_count=0
)


def reply_text(response: LlmResponse) -> str:
    parts = response.content.parts if response.content else None
    return "".join(part.text or "" for part in parts or [] if not part.thought)


def finish_reason(response: LlmResponse) -> str | None:
    reason = response.error_code or response.finish_reason
    return getattr(reason, "value", reason)


def is_finished(response: LlmResponse) -> bool:
    return finish_reason(response) in _FINISHED


def is_cut(response: LlmResponse) -> bool:
    return finish_reason(response) == "MAX_TOKENS"


def why_unfinished(response: LlmResponse) -> str:
    """Says why the reply is not whole, in words for the model and the user alike."""
    reason = finish_reason(response)
    if is_cut(response):
        return "it was cut off at the output limit"
    if reason in BLOCKED:
        return f"it was refused, with no reason given but {reason}"
    if reason == _MALFORMED:
        return f"its tool call was malformed ({reason})"
    return f"it ended early ({reason})"


def as_malformed(response: LlmResponse) -> LlmResponse:
    return response.model_copy(update={"content": None, "error_code": _MALFORMED})


def tokens_of(response: LlmResponse) -> int:
    return (response.usage_metadata or NO_USAGE).total_token_count or 0


def usage_of(response: LlmResponse) -> Tokens:
    """Providers differ on whether a reply's count holds its thinking. The total always does."""
    used = response.usage_metadata or NO_USAGE
    sent = (used.prompt_token_count or 0) + (used.tool_use_prompt_token_count or 0)
    return Tokens(
        calls=1,
        input=sent,
        cache_read=used.cached_content_token_count or 0,
        cache_write=getattr(used, "cache_creation_input_tokens", None) or 0,  # ADK's, for Claude
        output=max(tokens_of(response) - sent, used.candidates_token_count or 0),
    )


def has_whole_arguments(arguments: str | None) -> bool:
    """Tells whether a call's arguments are a JSON object. ADK would run it without them if not."""
    try:
        return isinstance(json.loads(arguments or "{}"), dict)
    except ValueError:
        return False


def notice_response(notice: Notice) -> LlmResponse:
    """Wraps a notice as a partial thought, which ADK shows but neither stores nor answers with."""
    return LlmResponse(
        content=types.ModelContent([types.Part(text=f"{notice.text}\n\n", thought=True)]),
        partial=True,
        usage_metadata=NO_USAGE,
        custom_metadata={WAITING: notice.text},
    )


async def showing_waits(
    responding: Coroutine[Any, Any, LlmResponse],
) -> AsyncGenerator[LlmResponse, None]:
    """Yields a response for each notice while the model is awaited, and then its reply."""
    async with aclosing(with_notices(responding)) as news:
        async for item in news:
            yield notice_response(item) if isinstance(item, Notice) else item


def failed_response(error: AceError) -> LlmResponse:
    kind: dict[str, Any] = {key: True for key, each in _KINDS.items() if isinstance(error, each)}
    if isinstance(error, QuotaError):
        kind = {_RETRY_SECONDS: error.retry_seconds}
    return LlmResponse(
        error_code=_FAILED,
        error_message=str(error),
        usage_metadata=NO_USAGE,
        custom_metadata=kind or None,
    )


def failure_in(response: LlmResponse) -> ModelError | None:
    """Returns the error that `failed_response` made this response from, if it did."""
    if response.error_code != _FAILED:
        return None
    message = response.error_message or ""
    for key, kind in _KINDS.items():
        if key in (response.custom_metadata or {}):
            return kind(message)
    seconds = (response.custom_metadata or {}).get(_RETRY_SECONDS)
    return QuotaError(message, seconds) if seconds else ModelError(message)
