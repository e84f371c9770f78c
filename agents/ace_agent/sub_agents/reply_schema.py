"""The JSON Schema that goes with a request."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]


def reply_schema(reply_type: type[BaseModel], narrowed: Mapping[str, Schema]) -> Schema:
    """The type's schema with every field required, and the `narrowed` fields replaced."""
    schema = _flat_schema(reply_type)
    return {**schema, "properties": {**schema["properties"], **narrowed}}


def text(max_chars: int, min_chars: int = 0) -> Schema:
    return {"type": "string", "minLength": min_chars, "maxLength": max_chars}


def lesson(right_answer: str | None) -> Schema:
    """The form `When <situation>, <action>`. Left free, a small model writes platitudes."""
    action = r'[^"\\\n]{5,240}'
    if right_answer and re.fullmatch(r"[\w ,.:/$%+-]{1,80}", right_answer):
        action = "answer " + re.sub(r"[.$+]", r"[\g<0>]", right_answer)
    return {"type": "string", "pattern": rf'^When [^",.\\\n]{{8,140}}, {action}$'}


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
