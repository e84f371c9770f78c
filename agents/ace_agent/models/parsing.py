"""Finding the JSON object in a model's reply."""

import json
import re
from collections.abc import Iterator
from typing import TypeVar

import json_repair
from pydantic import BaseModel, ValidationError

R = TypeVar("R", bound=BaseModel)

_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}]', re.DOTALL)
_OBJECT_START = re.compile(r"""\{\s*(["'}]|\w+\s*:)""")
_THOUGHT_END = re.compile(r"</think(?:ing)?>")
_LONE_THOUGHT_END = re.compile(_THOUGHT_END.pattern + r"(?= *[\r\n`{])")


class BadReply(Exception):
    """The reply cannot be used. The message is worded for the model and the user alike."""


def parse_reply(text: str, reply_type: type[R]) -> R:
    """Accepts fences, prose around the object and a leading `<think>` block, but no cut object."""
    problem = "it held no JSON object" if text.strip() else "it was empty"
    # The last first: what comes before a reply is a draft, or the format quoted back.
    for candidate in reversed(list(_objects(_after_thinking(text.strip())))):
        try:
            return reply_type.model_validate(_loads(candidate, reply_type))
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{'.'.join(map(str, first['loc'])) or 'the object'}: {first['msg']}"
        except (ValueError, RecursionError):
            problem = "it was not valid JSON"
    raise BadReply(problem)


def _after_thinking(text: str) -> str:
    if text.startswith("<think"):
        if end := _THOUGHT_END.search(text):
            return text[end.end() :]
        raise BadReply("it was cut off")
    # Some chat templates open the block themselves, so only its end is in the reply.
    end = None if text.startswith(("{", "```")) else _LONE_THOUGHT_END.search(text)
    return text[end.end() :] if end else text


def _objects(text: str) -> Iterator[str]:
    position = 0
    while start := _OBJECT_START.search(text, position):
        depth = 0
        for token in _STRING_OR_BRACE.finditer(text, start.start()):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if depth == 0:
                position = token.end()
                break
        else:
            # Repairing this would pass half a lesson off as a whole one.
            raise BadReply("it was cut off")
        yield text[start.start() : position]


def _loads(candidate: str, reply_type: type[BaseModel]) -> object:
    try:
        return json.loads(candidate, strict=False)
    except ValueError as error:
        # A stray backslash or quote is inside someone's text, and a repair would have to guess.
        if "escape" in str(error) or "delimiter" in str(error):
            raise
        repaired = json_repair.loads(candidate)
        if not isinstance(repaired, dict) or repaired.keys() - reply_type.model_fields.keys():
            raise
        return repaired
