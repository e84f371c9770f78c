"""Shows a reply's text while the model writes it.

A client still returns the whole reply, so retries, counts and checks are as without streaming. One
that can stream asks for `current_draft`, and adds each piece of text to it on the way.
"""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from typing import Any

from google.adk.models.llm_response import LlmResponse
from google.genai import types

from ace_agent.models import faults
from ace_agent.models.endings import NO_USAGE, notice_response
from ace_agent.models.text_tool_calls import CALL_TAG
from ace_agent.models.waiting import Notice, with_notices

STARTS_REPLY = "starts_reply"  # in `custom_metadata`: any text before this piece was a failed try
_THOUGHT_TAG, _THOUGHT_END = "<think>", "</think>"

_Reader = Callable[[LlmResponse], None]
_reader: ContextVar[_Reader | None] = ContextVar("ace_stream_reader", default=None)
_draft: ContextVar["Draft | None"] = ContextVar("ace_draft", default=None)


class BrokenStream(faults.ServerError):
    def __init__(self) -> None:
        super().__init__({"message": "its reply broke off"})


class Draft:
    """The text of one try, so far."""

    def __init__(self, reader: _Reader) -> None:
        self._reader, self._text, self._shown = reader, "", 0

    def add(self, text: str) -> None:
        self._text += text
        is_inside_pair = "\ud800" <= self._text[-1:] <= "\udbff"
        ready = with_whole_pairs(self._text[:-1] if is_inside_pair else self._text)
        if piece := _fit_to_show(ready)[self._shown :]:
            self._reader(
                LlmResponse(
                    content=types.ModelContent(piece),
                    partial=True,
                    usage_metadata=NO_USAGE,
                    custom_metadata=None if self._shown else {STARTS_REPLY: True},
                )
            )
            self._shown += len(piece)


def with_whole_pairs(text: str) -> str:
    """Joins the halves of an emoji that came in two pieces, and replaces a half that is alone."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _fit_to_show(text: str) -> str:
    """Leaves out an opening thought, a call written as text, and what may yet become either."""
    text = text.lstrip()
    if _THOUGHT_TAG.startswith(text):
        return ""
    if text.startswith(_THOUGHT_TAG):
        text = text.partition(_THOUGHT_END)[2].lstrip()
    text = text.partition(CALL_TAG)[0]
    before, bracket, after = text.rpartition("<")
    return before if bracket and CALL_TAG.startswith(bracket + after) else text


def current_draft() -> Draft | None:
    """Returns None unless the reply that is being sent for should be streamed."""
    return _draft.get()


@contextmanager
def drafting(is_wanted: bool) -> Iterator[Draft | None]:
    """Gives one try a draft of its own, if anybody is reading."""
    reader = _reader.get()
    token = _draft.set(Draft(reader) if reader and is_wanted else None)
    try:
        yield _draft.get()
    finally:
        _draft.reset(token)


def refuses_streaming(error: BaseException) -> bool:
    is_named = re.search(r"(?i)\bstream", faults.body_text(error))
    return faults.status_of(error) in (400, 403, 422, 501) and bool(is_named)


async def showing_text(
    responding: Coroutine[Any, Any, LlmResponse],
) -> AsyncGenerator[LlmResponse, None]:
    """Yields partial responses for the reply's text and for each wait, and then the whole reply."""
    news: asyncio.Queue[LlmResponse | Notice | None] = asyncio.Queue()

    async def respond() -> LlmResponse:
        _reader.set(news.put_nowait)
        try:
            return await responding
        finally:
            _reader.set(None)

    is_writing = False
    async with aclosing(with_notices(respond(), news)) as items:
        async for item in items:
            if isinstance(item, LlmResponse):
                is_writing = True
                yield item
            elif item.is_trouble or not is_writing:
                yield notice_response(item)
