"""Answering a labelled case again, with bullets of our choosing, and scoring the answer."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Protocol

from ace_agent.base.text import estimate_tokens
from ace_agent.errors import ModelError
from ace_agent.learning.answer import Question, answer
from ace_agent.learning.roles import RoleModel
from ace_agent.learning.verdict import Judge
from ace_agent.models.reply_cache import caching
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.tokens import Model, Tokens
from ace_agent.schemas.tool_calls import ToolCall
from ace_agent.selection.budget import bullet_tokens
from ace_agent.selection.retriever import Retriever

VARIED = 0.8  # the temperature of a run that is meant to differ from the last


@dataclass(frozen=True)
class Rerun:
    answer: str
    score: float | None = None  # None if it may be right, and nothing is trusted to say
    calls: Sequence[ToolCall] = ()  # those that did not fail
    failed_calls: Sequence[ToolCall] = ()
    reasoning: Sequence[str] = ()  # the Generator's
    model_calls: int = 1
    used: Mapping[Model, Tokens] = field(default_factory=dict)  # by the user's agent

    @property
    def credit(self) -> float:
        """An answer that nothing can judge is neither a failure to mend nor one to refuse for."""
        return 1 if self.score is None else self.score


class RerunFailed(ModelError):
    """The user's agent raised an error."""


class Rerunner(Protocol):
    """The user's own agent, where this process has it. Unless it gives a score, the Judge does."""

    def can_rerun(self, case: Experience) -> bool: ...

    async def rerun(self, case: Experience, bullets: list[Bullet], *, vary: bool) -> Rerun: ...


class Replayer:
    """Replays cases on the Generator, or on the user's agent where that is allowed."""

    def __init__(
        self, generator: RoleModel, retriever: Retriever, judge: Judge, agent: Rerunner | None
    ) -> None:
        self.generator, self.retriever = generator, retriever
        self._judge, self._agent = judge, agent

    def has_agent_of(self, case: Experience) -> bool:
        return not case.agent or self._agent is not None

    def can_replay(self, case: Experience) -> bool:
        is_at_hand = not case.agent or bool(self._agent and self._agent.can_rerun(case))
        return is_at_hand and case.correct_answer is not None and not case.lacks_files

    async def replay(
        self,
        case: Experience,
        served: list[Bullet],
        *,
        is_control: bool = False,
        vary: bool = False,
    ) -> Rerun:
        """A control always reaches the model: a cached one would only repeat the first attempt."""
        with caching(None) if is_control else nullcontext():
            run = await self._run(case, served, vary)
        if run.score is not None:
            return run
        return replace(run, score=await self._judge.score_replay(case, run.answer))

    async def _run(self, case: Experience, served: list[Bullet], vary: bool) -> Rerun:
        if not (case.agent and self._agent):
            turns, temperature = case.replay_start.turns, VARIED if vary else None
            question = Question(case.task, turns, bullets=served, temperature=temperature)
            attempt = await answer(self.generator, self.retriever, question)
            return Rerun(attempt.answer, reasoning=attempt.steps)
        tokens = estimate_tokens(case.instruction + case.task) + sum(map(bullet_tokens, served))
        await self.generator.spend(tokens)
        run = await self._agent.rerun(case, served, vary=vary)
        for model, used in run.used.items():
            await self.generator.bill("replays", model, used)
        for _ in range(run.model_calls - 1):  # how many it makes is known only afterwards
            await self.generator.spend(tokens)
        return run
