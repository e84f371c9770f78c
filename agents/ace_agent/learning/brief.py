"""What a model is told in one call, and the JSON Schema that limits its reply."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import BaseModel

from ace_agent.base.text import clip
from ace_agent.models.capabilities import ModelProfile
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.holdout import Exposure
from ace_agent.schemas.task import Task
from ace_agent.schemas.text import bounded_steps

if TYPE_CHECKING:  # `select` and `record` import this module, and must stay quick to load
    from google.genai import types

Schema = dict[str, Any]
NO_ALTERNATIVES: dict[str, Schema | None] = {"alternatives": None}
ACTION_CHARS = 240  # of a small model's lesson, after its "When …,"
_WHEN = r'When [^",.\\\n]{8,140}'
R = TypeVar("R", bound=BaseModel)


@dataclass(frozen=True)
class Brief(Generic[R]):
    """One question for a model. A worker and a step of the chat send the same."""

    prompt: str  # the name of its files in `prompts`
    reply_type: type[R]
    bullets: list[Bullet]
    values: dict[str, Any]  # for the template
    # Fields with tighter schemas. One that is None is not asked for.
    narrowed: Mapping[str, Schema | None] = field(default_factory=dict)
    correct: Callable[[R], R] = lambda reply: reply  # what code overrules in the reply
    known_reply: R | None = None  # if code can tell it, so that no model is called
    task: Task | None = None  # if the stage has read it already
    stable_bullets: int = 0  # how many of the first the next request will have too
    counts_as_learning: bool = True  # for the daily caps
    media: Sequence["types.Part"] = ()  # images and PDFs, sent after the text
    exposure: Exposure | None = None  # of an answer under a holdout
    temperature: float | None = None  # in place of the usual

    @property
    def schema(self) -> Schema:
        """The reply type's schema with every field required, and the narrowed fields replaced."""
        schema = _flat_schema(self.reply_type)
        fields = {**schema["properties"], **self.narrowed}
        return schema | record(**{name: each for name, each in fields.items() if each is not None})


def quote(experience: Experience, profile: ModelProfile) -> dict[str, Any]:
    """The parts of an experience that prompts show, cut to what the model can take."""
    limit, feedback = profile.capacity.quote_chars, experience.feedback
    value, said = experience.correct_answer or "", feedback and feedback.correct_answer
    in_full = "" if not said or said == value else said if value else f"The right answer: {said}"
    comment = "\n".join(filter(None, [in_full, feedback.comment if feedback else None]))
    return {
        "subject": clip(experience.subject, limit),
        "question": clip(experience.task, limit),
        "steps": "\n".join(bounded_steps(experience.steps, limit)),
        "error": clip(experience.error or "", limit // 4),
        "answer": clip(experience.answer, limit),
        "correct_answer": clip(value, limit),
        "comment": clip(comment, limit),
    }


def text(max_chars: int, min_chars: int = 0) -> Schema:
    return {"type": "string", "minLength": min_chars, "maxLength": max_chars}


def lesson(right_answer: str | None) -> Schema:
    """The form `When <situation>, <action>`. Left free, a small model writes platitudes."""
    action = rf'[^"\\\n]{{5,{ACTION_CHARS}}}'
    if right_answer and re.fullmatch(r"[\w ,.:/$%+-]{1,80}", right_answer):
        action = "answer " + re.sub(r"[.$+]", r"[\g<0>]", right_answer)
    return {"type": "string", "pattern": rf"^{_WHEN}, {action}$"}


def situation() -> Schema:
    """A lesson up to the point at which code adds the answer."""
    return {"type": "string", "pattern": rf"^{_WHEN}, answer$"}


def one_of(values: list[str]) -> Schema:
    return {"type": "string", "enum": values} if values else {"type": "string"}


def list_of(item: Schema, max_items: int, min_items: int = 0) -> Schema:
    return {"type": "array", "items": item, "minItems": min_items, "maxItems": max_items}


def record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


@cache
def _flat_schema(reply_type: type[BaseModel]) -> Schema:
    """No references, defaults or descriptions: providers differ on the first two, and the
    prompts hold the third."""
    full = reply_type.model_json_schema()

    def flatten(node: Schema) -> Schema:
        if "$ref" in node:
            return flatten(full["$defs"][node["$ref"].rpartition("/")[2]])
        if "properties" in node:
            return record(**{name: flatten(value) for name, value in node["properties"].items()})
        if "items" in node:
            return {"type": "array", "items": flatten(node["items"])}
        if "anyOf" in node:
            return {"anyOf": [flatten(option) for option in node["anyOf"]]}
        return {key: node[key] for key in ("type", "enum") if key in node}

    return {"title": reply_type.__name__, **flatten(full)}
