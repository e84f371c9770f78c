"""Reading the chat: the user's message, its label, and earlier questions and answers."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

from google.adk.events import Event
from google.adk.sessions import Session
from google.genai import types

from ace_agent.base.text import plain, storable
from ace_agent.chat.answers import is_drawn
from ace_agent.chat.attachments import has_files, media_in, read_files
from ace_agent.errors import InputError
from ace_agent.models.capabilities import MOST_HISTORY_TURNS
from ace_agent.schemas.experience import Feedback

MAX_MESSAGE_CHARS = 200_000


@dataclass
class Exchange:
    invocation_id: str
    question: str
    answer: str
    media: list[types.Part]  # the images and PDFs that came with the question
    is_latest: bool = True  # no question has been asked since


def answered(session: Session) -> list[Exchange]:
    """The turns that got an answer, oldest first, without those that were rewound."""
    exchanges: list[Exchange] = []
    count_before: dict[str, int] = {}
    question, message = "", None
    for event in session.events:
        count_before.setdefault(event.invocation_id, len(exchanges))
        state = event.actions.state_delta
        if rewound := event.actions.rewind_before_invocation_id:
            del exchanges[count_before.get(rewound, len(exchanges)) :]
            if exchanges:
                exchanges[-1].is_latest = True
        elif event.author == "user":
            message = event.content
        elif event.error_code == "NO_ANSWER" and exchanges:
            exchanges[-1].is_latest = False
        elif event.author == "StateInitializer" and state.get("user_query"):
            question = str(state["user_query"])
            # Feedback sets `user_query` too, to the question that it is about.
            if exchanges and question != exchanges[-1].question:
                exchanges[-1].is_latest = False
        elif event.author == "Generator" and isinstance(state.get("generator_output"), dict):
            answer = str(state["generator_output"].get("final_answer", ""))
            exchanges.append(Exchange(event.invocation_id, question, answer, media_in(message)))
    return exchanges


def is_enough_of(session: Session) -> bool:
    """Whether a turn needs none of the events before these."""
    whole = {e.invocation_id for e in session.events} - {session.events[0].invocation_id}
    rewound = {e.actions.rewind_before_invocation_id for e in session.events} - {None}
    return rewound <= whole and len(answered(session)) > MOST_HISTORY_TURNS  # the first may be cut


def mark_unanswered(event: Event, problem: str) -> None:
    """The web UI shows an error in a red box, so there the event has no text to say it again."""
    event.error_code, event.error_message = "NO_ANSWER", problem
    event.content = None if is_drawn.get() else types.ModelContent(plain(problem))


async def read_message(content: types.Content | None) -> str:
    """Its text, with that of its files. Raises `InputError`."""
    return await asyncio.to_thread(_text, content) if has_files(content) else _text(content)


def _text(content: types.Content | None) -> str:
    parts = (content.parts if content else None) or []
    typed = "\n".join(part.text for part in parts if part.text).strip()
    files = read_files(parts)
    text = "\n\n".join(filter(None, [typed, *files]))
    if not text:
        raise InputError("The message is empty. Ask a question, or type /help.")
    return _within_limit(text, "The message, with its files," if files else "The message")


def label_in(state: dict[str, Any]) -> Feedback | None:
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
