"""What happened, in the one form that learning reads."""

import hashlib
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ace_agent.schemas.bullet import Evidence
from ace_agent.schemas.text import Text, says


class Feedback(BaseModel):
    """An outside judgement of an answer."""

    model_config = ConfigDict(frozen=True)

    source: Literal["user", "label"] = "user"
    correct_answer: Text | None = None
    score: float | None = None  # 0 is bad, 1 is good
    comment: Text | None = None


class Experience(BaseModel):
    """One attempt at a task."""

    model_config = ConfigDict(frozen=True)

    id: str
    task: Text
    answer: Text
    steps: list[Text] = []
    history: list[tuple[Text, Text]] = []  # earlier questions and answers
    served: list[str] = []  # bullet ids
    cited: list[str] = []
    feedback: Feedback | None = None
    follows: str | None = None  # the experience that later feedback is about
    session_id: Text | None = None
    user_id: Text | None = None

    @property
    def evidence(self) -> Evidence:
        return "feedback" if self.feedback else "self-judged"

    @property
    def correct_answer(self) -> str | None:
        return self.feedback.correct_answer if self.feedback else None

    @property
    def was_right(self) -> bool | None:
        """What the feedback says of the answer, if it says."""
        if self.feedback and self.feedback.score is not None:
            # Against a label, partial credit is still wrong.
            return self.feedback.score >= (0.5 if self.correct_answer is None else 1)
        return None if self.correct_answer is None else says(self.answer, self.correct_answer)

    def summary(self) -> dict[str, str]:
        """Labelled parts, for a person to read."""
        parts = {
            "question": self.task,
            "answer": self.answer,
            "correct answer": self.correct_answer,
            "comment": self.feedback and self.feedback.comment,
            "verdict": {True: "right", False: "wrong", None: None}[self.was_right],
        }
        return {label: text for label, text in parts.items() if text}

    def with_feedback(self, feedback: Feedback) -> "Experience":
        """A follow-up whose id depends on the feedback, so that a repeat counts once."""
        digest = hashlib.sha256(feedback.model_dump_json().encode()).hexdigest()[:12]
        return self.model_copy(
            update={"id": f"{self.id}/{digest}", "feedback": feedback, "follows": self.id}
        )
