"""The verdict stage: scoring an answer against the right one."""

import asyncio

from ace_agent.learning.brief import Brief, quote, text
from ace_agent.learning.roles import RoleModel
from ace_agent.metrics import Metric, load_metric
from ace_agent.playbook.rules import overlap
from ace_agent.schemas.experience import Experience, Feedback
from ace_agent.schemas.replies import Reply
from ace_agent.schemas.text import says

MODEL_JUDGE = "judge"
_PHRASE_CHARS = 40  # a longer answer can be right in other words


class _Verdict(Reply):
    reasoning: str = ""
    correct: bool


class Judge:
    """Scores by the metric given, or else by the one saved with the playbook."""

    def __init__(self, model: RoleModel, metric: Metric | str | None = None) -> None:
        self._model, self._metric = model, metric

    async def verdict(self, attempt: Experience) -> float:
        """The score in a labelled attempt's feedback, or else the one that its label gives it."""
        if attempt.feedback and attempt.feedback.score is not None:
            return attempt.feedback.score
        return await self.score(attempt.task, attempt.answer, attempt.correct_answer or "")

    async def score(self, question: str, answer: str, expected: str) -> float:
        metric = self._metric
        if metric is None:
            task = (await asyncio.to_thread(self._model.stored.head)).task
            metric = task.metric or ("exact" if task.choices else None)
        if callable(metric):
            return await asyncio.to_thread(metric, answer, expected)
        if metric is None:
            # In a chat, answers are sentences, and so are some corrections.
            if says(answer, expected) or len(expected) <= _PHRASE_CHARS:
                return float(says(answer, expected))
            if not (await self._model.profile()).can_judge:
                return float(overlap(answer, expected) >= 0.6)
        elif metric != MODEL_JUDGE:
            return load_metric(metric)(answer, expected)
        return float(await self._model_agrees(question, answer, expected))

    async def _model_agrees(self, question: str, answer: str, expected: str) -> bool:
        profile, label = await self._model.profile(), Feedback(correct_answer=expected)
        values = quote(Experience(id="", task=question, answer=answer, feedback=label), profile)
        narrowed = {"reasoning": text(120)} if profile.short_replies else {}
        return (await self._model.ask(Brief(MODEL_JUDGE, _Verdict, [], values, narrowed))).correct
