"""What happened, in the one form that learning reads."""

import hashlib
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from ace_agent.redaction import pseudonym, redact
from ace_agent.schemas.bullet import Bullet, Evidence
from ace_agent.schemas.text import ATTACHMENT, ERROR, Text, says

SESSION_PREFIX = "session/"  # starts the id of a piece of a coding agent's session
NOTE_PREFIX = "note/"  # starts the id of what an agent said of the playbook, which is no run


class Feedback(BaseModel):
    """An outside judgement of an answer."""

    model_config = ConfigDict(frozen=True)

    source: Literal["user", "label", "session", "judge"] = "user"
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
    history: list[tuple[Text, Text]] = []  # the question and answer before it, which a replay has
    earlier: list[tuple[Text, Text]] = []  # the exchanges before that one, cut shorter
    instruction: Text = ""  # of the user's agent
    tools: list[Text] = []  # its tools' descriptions
    served: list[str] = []  # bullet ids
    cited: list[str] = []
    feedback: Feedback | None = None
    follows: str | None = None  # the experience that later feedback is about
    session_id: Text | None = None
    user_id: Text | None = None
    invocation_id: Text | None = None  # if it is not the id: a run that was resumed has several
    revisions: dict[str, int] = {}  # of the bullets served, where above 1
    error: Text | None = None  # that ended the run
    agent: Text | None = None  # the user's own agent, if the Generator did not answer
    app: Text | None = None  # that the agent ran in
    can_rerun: bool = False  # that agent, without side effects
    needs_review: bool = False  # whatever the settings of the process that learns from it
    unresolved: list[Text] = []  # failed steps, for the next piece of a coding session
    only_tags: bool = False  # another playbook gets the lessons

    @property
    def is_judged_by_a_person(self) -> bool:
        return self.feedback is not None and self.feedback.source in ("user", "label")

    @property
    def is_session(self) -> bool:
        return self.id.startswith(SESSION_PREFIX)

    @property
    def run_id(self) -> str:
        """The `invocation_id` that feedback names."""
        return self.invocation_id or self.follows or self.id

    @property
    def outcome(self) -> Literal["right", "wrong", "failed", "unjudged"]:
        if self.was_right is None:
            return "failed" if self.error else "unjudged"
        return "right" if self.was_right else "wrong"

    @property
    def has_failures(self) -> bool:
        """The run ended in an error, or one of its steps did."""
        return bool(self.error) or any(step.startswith(ERROR) for step in self.steps)

    @property
    def lacks_files(self) -> bool:
        """The answer rested on an image or a file that is not kept, so no replay is fair."""
        asked = (question for question, _ in [*self.earlier, *self.history])
        return any(ATTACHMENT in text for text in (self.task, *asked))

    def was_served(self, bullet: Bullet) -> bool:
        """As it now is: a verdict on one text says nothing of the text that replaced it."""
        return bullet.id in self.served and bullet.revision == self.revisions.get(bullet.id, 1)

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
            "error": self.error,
            "correct answer": self.correct_answer,
            "comment": self.feedback and self.feedback.comment,
            "verdict": {True: "right", False: "wrong", None: None}[self.was_right],
        }
        return {label: text for label, text in parts.items() if text}

    def overrules(self, earlier: "Experience") -> bool:
        """Whether the two verdicts on one run cannot both be true."""
        labels = {e.correct_answer and e.correct_answer.casefold() for e in (self, earlier)}
        return {self.was_right, earlier.was_right} == {True, False} or len(labels - {None}) > 1

    def with_feedback(
        self, feedback: Feedback, earlier: Sequence["Experience"] = ()
    ) -> "Experience":
        """A follow-up whose id depends on the feedback, so that a repeat counts once.

        To go back to a verdict that `earlier` feedback has overruled is no repeat.
        """
        judged = self.model_copy(update={"feedback": feedback, "follows": self.id})
        overruled = [other.id for other in earlier if judged.overrules(other)]
        identity = "".join([feedback.model_dump_json(), *overruled[-1:]])
        digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
        return judged.model_copy(update={"id": f"{self.id}/{digest}"})


def serving(bullets: Sequence[Bullet]) -> dict[str, Any]:
    """The fields of an experience that say what it was served."""
    return {
        "served": [bullet.id for bullet in bullets],
        "revisions": {bullet.id: bullet.revision for bullet in bullets if bullet.revision > 1},
    }


def redact_experience(experience: Experience) -> Experience:
    changes: dict[str, object] = {
        "task": redact(experience.task),
        "answer": redact(experience.answer),
        "steps": [redact(step) for step in experience.steps],
        "unresolved": [redact(step) for step in experience.unresolved],
        "history": [(redact(asked), redact(answered)) for asked, answered in experience.history],
        "earlier": [(redact(asked), redact(answered)) for asked, answered in experience.earlier],
        "instruction": redact(experience.instruction),
        "tools": [redact(tool) for tool in experience.tools],
        "error": experience.error and redact(experience.error),
        "session_id": experience.session_id and pseudonym(experience.session_id),
        "user_id": experience.user_id and pseudonym(experience.user_id),
    }
    # Tools must never be run on a placeholder.
    is_whole = (changes["task"], changes["history"]) == (experience.task, experience.history)
    changes["can_rerun"] = experience.can_rerun and is_whole
    if feedback := experience.feedback:
        comment, label = feedback.comment and redact(feedback.comment), feedback.correct_answer
        judged: dict[str, object] = {"comment": comment}
        if label and (redacted := redact(label)) != label:
            # With a hole in it, it is no label: a lesson that repeats the hole would pass a replay.
            comment = "\n".join(filter(None, [comment, f"The right answer: {redacted}"]))
            score = float(bool(experience.was_right))
            judged = {"comment": comment, "correct_answer": None, "score": score}
        changes["feedback"] = feedback.model_copy(update=judged)
    return experience.model_copy(update=changes)
