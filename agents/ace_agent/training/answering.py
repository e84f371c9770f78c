"""Running many cases at once."""

import asyncio

from ace_agent.base.text import storable
from ace_agent.errors import ModelError
from ace_agent.integrations.adk.host import Host
from ace_agent.learning.learner import Learner
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience, Feedback
from ace_agent.schemas.task import Case
from ace_agent.sub_agents.generator import Generator
from ace_agent.sub_agents.turn import Question, Turn

_HOPELESS = 10  # failures in a row


class Answerer:
    """The Generator, or the user's own agent."""

    def __init__(self, learner: Learner, host: Host | None) -> None:
        self._judge, self._resources, self._host = learner.judge, learner.resources, host
        self._generator = Generator(resources=learner.resources)
        if host:
            host.usage = learner.resources.usage

    async def served(self, case: Case) -> list[Bullet]:
        """The bullets that an attempt would get."""
        if self._host:
            select = self._resources.retriever.select
            return await asyncio.to_thread(select, case.question, self._resources.token_budget)
        brief = await self._generator.brief(Turn(question=Question(case.question)))
        return brief.bullets if brief else []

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
            turn = Turn(question=Question(case.question, id=experience_id))
            await self._generator.play(turn)
            return turn.attempt or turn.raise_failure()
        bullets = await self.served(case)
        run = await self._host.attempt(case.question, bullets)
        traced = await asyncio.to_thread(run.experience, bullets, bullets)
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
