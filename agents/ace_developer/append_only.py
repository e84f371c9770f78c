"""Telling the model about rules, skills and the goal, so that each request extends the last.

Providers' caches need that, and Claude refuses its own thinking after anything else. So the
instruction is written once, at the start and after each compaction, and later news joins the user's
newest message. Both are kept in the session's state, since files change and processes restart.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from google.adk.agents.callback_context import CallbackContext
from google.adk.events import Event, EventActions
from google.adk.models.llm_request import LlmRequest
from google.genai import types
from pydantic import BaseModel, ValidationError

from ace_agent.base.files import digest
from ace_agent.models.requests import drop_stale_thinking
from ace_developer.goal import Goal
from ace_developer.project_rules import ProjectRules
from ace_developer.skills import IN_USE, SkillToolset

_ADDITIONS, _LAST_REQUEST = "developer_additions", "developer_last_request"


class Additions(BaseModel):
    """What is added to each request, from one fresh start to the next."""

    instruction: str
    stale_messages: int  # those from before the fresh start
    news: dict[int, str] = {}  # at the start of the user's message with that index
    told: dict[str, str]  # by topic, a digest of what the model last heard


class Fingerprint(BaseModel):
    """Of a request's instruction, tools and first messages, without our additions."""

    messages: int
    digest: str

    @staticmethod
    def of(request: LlmRequest, messages: int) -> "Fingerprint":
        pieces = [request.config.model_dump_json(include={"system_instruction", "tools"})]
        pieces += (content.model_dump_json() for content in request.contents[:messages])
        return Fingerprint(
            messages=messages, digest=digest("\n".join([str(request.model), *pieces]))
        )


class AppendOnlyPrompt:
    """The agent's last callback before the model. `AcePlugin` does the same for lessons."""

    def __init__(self, rules: Callable[[], ProjectRules], skills: SkillToolset, goal: Goal) -> None:
        self._rules, self._skills, self._goal = rules, skills, goal

    async def __call__(self, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        session, contents = callback_context.session, llm_request.contents
        earlier = _additions_in_force(callback_context, llm_request)
        is_mid_turn = earlier and any(part.function_response for part in contents[-1].parts or [])
        # Finding the rules walks the workspace, and news of them would wait for the next turn.
        rules = "" if is_mid_turn else await asyncio.to_thread(lambda: self._rules().text)
        topics = {"The project's rules": rules, **self._skills.topics(session)}
        told = {topic: digest(text) for topic, text in topics.items()}
        if earlier is None:
            texts = filter(None, [*topics.values(), self._goal.reminder(session)])
            additions = Additions(
                instruction="\n\n".join(texts), stale_messages=len(contents), told=told
            )
        else:
            changed = [t for t in topics if told[t] != earlier.told.get(t, digest(""))]
            news = dict(earlier.news)
            if is_mid_turn:
                # The result of `load_skill` has told the model. Other news waits for the next turn.
                told = earlier.told | {IN_USE: told[IN_USE]}
            elif changed:
                lines = (f"{topic}, from now on:\n{topics[topic] or 'None.'}" for topic in changed)
                news.setdefault(len(contents) - 1, "\n\n".join(lines) + "\n\n")
            additions = earlier.model_copy(update={"news": news, "told": told})

        sent: dict[str, object] = {
            _LAST_REQUEST: Fingerprint.of(llm_request, len(contents)).model_dump()
        }
        if additions == earlier:
            callback_context.state.update(sent)
        else:
            await _store_now(
                callback_context, sent | {_ADDITIONS: additions.model_dump(mode="json")}
            )
        _add(llm_request, additions)


def _additions_in_force(context: CallbackContext, request: LlmRequest) -> Additions | None:
    """None unless the request extends the last. After a compaction, it does not."""
    with suppress(ValidationError):  # there was none, or a client has written over it
        last = Fingerprint.model_validate(context.state.get(_LAST_REQUEST))
        # Only the reply to it can hold new thinking, but a late confirmation makes ADK reorder.
        after_reply = request.contents[last.messages + 1 :]
        is_reordered = any(part.thought for content in after_reply for part in content.parts or [])
        if last == Fingerprint.of(request, last.messages) and not is_reordered:
            return Additions.model_validate(context.state.get(_ADDITIONS))
    return None


async def _store_now(context: CallbackContext, state: dict[str, object]) -> None:
    """ADK would store it with the model's reply, and after Ctrl-C there is none."""
    event = Event(
        invocation_id=context.invocation_id,
        author=context.agent_name,
        actions=EventActions(state_delta=state),
    )
    await context.get_invocation_context().session_service.append_event(context.session, event)


def _add(request: LlmRequest, additions: Additions) -> None:
    if additions.instruction:
        request.append_instructions([additions.instruction])
    drop_stale_thinking(request, additions.stale_messages)
    contents = request.contents
    for index, content in enumerate(contents):
        if text := additions.news.get(index):
            parts = [types.Part(text=text), *(content.parts or [])]
            contents[index] = content.model_copy(update={"parts": parts})
    if len(contents) > 1 and contents[0].role == contents[1].role == "model":
        # A summary is the model's turn, and providers want a user's before a tool call.
        contents.insert(1, types.UserContent("Go on."))
