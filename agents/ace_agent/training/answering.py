"""Running many cases at once."""

from ace_agent.errors import ModelError
from ace_agent.learning.learner import Learner
from ace_agent.schemas.experience import Experience, Feedback
from ace_agent.schemas.task import Case
from ace_agent.sub_agents.generator import Generator
from ace_agent.sub_agents.turn import Question, Turn

_HOPELESS = 10  # failures in a row


class Answerer:
    def __init__(self, learner: Learner) -> None:
        self._judge = learner.judge
        self._generator = Generator(resources=learner.resources)

    async def served(self, case: Case) -> list[str]:
        """The ids of the bullets that an attempt would get."""
        brief = await self._generator.brief(Turn(question=Question(case.question)))
        return [bullet.id for bullet in brief.bullets] if brief else []

    async def answer(self, case: Case, experience_id: str) -> Experience:
        """The attempt, with its label and score as feedback if the case has an answer."""
        turn = Turn(question=Question(case.question, id=experience_id))
        await self._generator.play(turn)
        if turn.attempt is None:
            raise ModelError(turn.failure)
        if case.answer is None:
            return turn.attempt
        score = await self._judge.score(case.question, turn.attempt.answer, case.answer)
        label = Feedback(source="label", correct_answer=case.answer, score=score)
        return turn.attempt.model_copy(update={"feedback": label})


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
