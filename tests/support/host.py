"""A user's own ADK agent, with a scripted model."""

import asyncio
import re
from collections.abc import Callable

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

from tests.support.model_server import lesson

_USAGE = types.GenerateContentResponseUsageMetadata(prompt_token_count=9, candidates_token_count=1)


def call(name, **arguments):
    return types.Part.from_function_call(name=name, args=arguments)


def question_in(request):
    texts = (part.text for c in request.contents if c.role == "user" for part in c.parts)
    return [text for text in texts if text][-1]


def prompt_of(request):
    """All that the model reads. Lessons are in the instruction, or in a later user's message."""
    texts = (part.text for content in request.contents for part in content.parts if part.text)
    return "\n".join([str(request.config.system_instruction), *texts])


def pupil(request):
    """Knows only what a bullet says about this very question."""
    start = re.escape(lesson(question_in(request), ""))
    found = re.findall(f"{start}(.*)", prompt_of(request))
    return found[-1] if found else "I do not know."


def using(tool, then=pupil, **arguments):
    """Calls the tool once, then answers."""

    def reply(request):
        if request.contents[-1].parts[0].function_response:
            return then(request) if callable(then) else then
        return call(tool, **arguments)

    return reply


class Scripted(BaseLlm):
    """`reply` takes the request, and returns text, a part or a whole response."""

    model: str = "scripted"
    reply: Callable = pupil
    requests: list = []  # noqa: RUF012 (pydantic copies it)
    delay: float = 0

    async def generate_content_async(self, llm_request, stream=False):
        self.requests.append(llm_request)
        await asyncio.sleep(self.delay)
        reply = self.reply(llm_request)
        if isinstance(reply, str) and stream:
            for word in re.findall(r"\S+\s*", reply):
                yield LlmResponse(content=types.ModelContent(word), partial=True)
        is_whole = isinstance(reply, LlmResponse)
        yield (
            reply
            if is_whole
            else LlmResponse(content=types.ModelContent([reply]), usage_metadata=_USAGE)
        )

    @property
    def instructions(self):
        return [request.config.system_instruction for request in self.requests]

    @property
    def prompts(self):
        return list(map(prompt_of, self.requests))


def agent(reply=pupil, name="helper", **fields):
    fields = {"instruction": "Help."} | fields
    return LlmAgent(name=name, model=Scripted(reply=reply), **fields)


class Host:
    """Each run has an event loop of its own, as with ADK's `Runner.run`."""

    def __init__(self, root, *plugins, **app_fields):
        self.root, self.plugin = root, plugins[-1]
        app = App(name="host", root_agent=root, plugins=list(plugins), **app_fields)
        self.runner = InMemoryRunner(app=app)
        self.runner.auto_create_session = True
        self.events = []

    async def ask(self, message, user="user", session="session", **options):
        """Returns the invocation id."""
        running = self.runner.run_async(
            user_id=user, session_id=session, new_message=types.UserContent(message), **options
        )
        self.events = events = []
        async for event in running:
            events.append(event)
        return events[-1].invocation_id

    def run(self, *arguments, **options):
        return asyncio.run(self.ask(*arguments, **options))

    @property
    def answer(self):
        return self.events[-1].content.parts[0].text

    def feedback(self, invocation_id, **judgement):
        return asyncio.run(self.plugin.feedback(invocation_id, **judgement))

    def drain(self):
        assert asyncio.run(self.plugin.drain()) == 0

    def close(self):
        asyncio.run(self.runner.close())
