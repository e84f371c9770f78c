"""Running many cases at once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from ace_agent.base.text import storable
from ace_agent.core import Core
from ace_agent.errors import ModelError
from ace_agent.integrations.adk.replay import AgentRunner
from ace_agent.learning.answer import Question, answer, answer_brief
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience, Feedback
from ace_agent.schemas.task import Case

T = TypeVar("T")
_HOPELESS = 10  # failures in a row


class Answerer:
    """The Generator, or the user's own agent."""

    def __init__(self, core: Core, host: AgentRunner | None) -> None:
        learner, self._host = core.learner(), host
        self._judge, self._generator = learner.judge, learner.generator
        self._retriever = learner.retriever
        if host:
            host.usage = core.usage

    async def served(self, case: Case) -> list[Bullet]:
        """The bullets that an attempt would get."""
        retriever = self._retriever
        if self._host:
            return await asyncio.to_thread(retriever.select, case.question, retriever.budget)
        return (await answer_brief(self._generator, retriever, Question(case.question))).bullets

    async def answer(self, case: Case, experience_id: str) -> Experience:
        """The attempt, with its label and score as feedback if the case has an answer."""
        attempt = await self._attempt(case, experience_id)
        if case.answer is None:
            return attempt
        score = await self._judge.score(case.question, attempt.answer, case.answer)
        label = Feedback(source="label", correct_answer=case.answer, score=score)
        return attempt.model_copy(update={"feedback": label})

    async def _attempt(self, case: Case, experience_id: str) -> Experience:
        if self._host is None:
            question = Question(case.question, id=experience_id)
            return await answer(self._generator, self._retriever, question)
        bullets = await self.served(case)
        run = await self._host.attempt(case.question, bullets)
        traced = await asyncio.to_thread(run.experience, bullets)
        # Whole, to be scored and replayed. The store redacts them.
        whole = {"id": experience_id, "task": case.question, "answer": storable(run.answer)}
        nobody = dict.fromkeys(("invocation_id", "session_id", "user_id"))
        return traced.model_copy(update={**whole, **nobody, "can_rerun": self._host.may_rerun})


def score_of(experience: Experience) -> float | None:
    return experience.feedback.score if experience.feedback else None


class Fuse:
    """Stops a run whose model is plainly out of reach, instead of failing every case slowly."""

    def __init__(self) -> None:
        self._failures = 0

    def note(self, error: str | None) -> None:
        self._failures = self._failures + 1 if error else 0
        if self._failures >= _HOPELESS:
            raise ModelError(f"Stopped after {_HOPELESS} failed cases in a row. {error}")


async def for_each(items: Iterable[T], act: Callable[[T], Awaitable[None]], at_once: int) -> None:
    """Items are started in order. An exception stops them all."""
    queue = iter(items)

    async def work() -> None:
        for item in queue:
            await act(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
