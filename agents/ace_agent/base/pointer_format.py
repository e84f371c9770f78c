"""A task pointer's record and requests, as strict JSON and as text for a model."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from ace_agent.base.text import inert

MAX_TASK_BYTES = 10_000
MAX_RECORD_BYTES = 10_240
MAX_REQUEST_BYTES = 100_000  # escapes and indentation make a request longer than its task
NO_GENERATION = "initial"  # of a session that has no record
REQUIRED = ("goal", "next_step")
LISTS = ("constraints", "open_questions", "done")  # in the order that they are worth keeping
_EXPECTED = ("expected_generation", "expected_revision")
Task = dict[str, Any]  # a text under each name in REQUIRED, a list of texts under any in LISTS
# codex-task-pointer's request. Its task is one text, which is kept under its two own names.
_TEXT_TASK = ("task_id", "pointer_text")
_TEXT_REQUEST = ("schema_version", "session_id", *_EXPECTED, "target_status", *_TEXT_TASK)
_CUT = " […]"


class PointerError(Exception):
    """A pointer or a request is not valid. The message is one line."""


class StaleError(PointerError):
    """The message begins with STALE_GENERATION or STALE_REVISION."""


class DamagedError(PointerError):
    """The stored record is not one that ACE wrote."""


class PointerVersion(NamedTuple):
    generation: str
    revision: int


class Record(NamedTuple):
    generation: str
    revision: int
    state: str  # CLEAN, or DIRTY if a prompt came after the task was published
    task: Task | None

    @property
    def version(self) -> PointerVersion:
        return PointerVersion(self.generation, self.revision)


class SetRequest(NamedTuple):
    expected: PointerVersion
    task: Task | None  # None empties the pointer
    session_id: str | None = None


def parse_set(data: bytes) -> SetRequest:
    fields = _parse(data)
    if isinstance(fields, dict) and "schema_version" in fields:
        return _parse_text_request(fields)
    _check_names(fields, (*_EXPECTED, *REQUIRED), LISTS)
    task = {name: value for name, value in fields.items() if name not in _EXPECTED}
    check_task(task)
    return SetRequest(_expected(fields), task)


def _parse_text_request(fields: dict[str, Any]) -> SetRequest:
    if type(fields["schema_version"]) is not int or fields["schema_version"] != 3:
        raise PointerError("schema_version must be 3.")
    _check_names(fields, _TEXT_REQUEST)
    _check_text("session_id", fields["session_id"])
    expected, task = _expected(fields), {name: fields[name] for name in _TEXT_TASK}
    if expected.generation == "ABSENT":
        expected = expected._replace(generation=NO_GENERATION)
    if fields["target_status"] == "CLEARED":
        if any(value is not None for value in task.values()):
            raise PointerError("With CLEARED, task_id and pointer_text must be null.")
        return SetRequest(expected, None, fields["session_id"])
    if fields["target_status"] != "CLEAN":
        raise PointerError("target_status must be CLEAN or CLEARED.")
    check_task(task)
    return SetRequest(expected, task, fields["session_id"])


def parse_clear(data: bytes) -> PointerVersion:
    fields = _parse(data)
    _check_names(fields, _EXPECTED)
    return _expected(fields)


def parse_record(data: bytes) -> Record:
    fields = _parse(data)
    _check_names(fields, Record._fields)
    record = Record(**fields)
    _check_text("generation", record.generation)
    _check_count("revision", record.revision)
    if not (record.generation.isalnum() and len(record.generation) <= 32):
        raise PointerError("generation must be a short word.")
    if record.state not in ("CLEAN", "DIRTY"):
        raise PointerError("state must be CLEAN or DIRTY.")
    if record.task is not None:
        check_task(record.task)
    return record


def check_task(task: Task) -> None:
    if isinstance(task, dict) and "pointer_text" in task:
        _check_names(task, _TEXT_TASK)
    else:
        _check_names(task, REQUIRED, LISTS)
    for name, value in task.items():
        if name not in LISTS:
            _check_text(name, value)
        elif not isinstance(value, list):
            raise PointerError(f"{name} must be a list of strings.")
        else:
            for item in value:
                _check_text(f"Each item of {name}", item)
    if (size := len(compact(task).encode())) > MAX_TASK_BYTES:
        raise PointerError(f"The task takes {size:,} bytes, and the most is {MAX_TASK_BYTES:,}.")


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _parse(data: bytes) -> Any:
    if len(data) > MAX_REQUEST_BYTES:
        raise PointerError(f"The JSON is too long: a task takes at most {MAX_TASK_BYTES:,} bytes.")
    try:
        text = data.decode("utf-8-sig")  # PowerShell's pipes may begin with a byte order mark
        return json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_refuse)
    except UnicodeDecodeError as error:
        raise PointerError(f"Not valid UTF-8, at byte {error.start}.") from None
    except (ValueError, RecursionError) as error:
        raise PointerError(f"Not valid JSON: {error}.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {}
    for name, value in pairs:
        if name in fields:
            raise PointerError(f"Duplicate key {name[:40]!r}.")
        fields[name] = value
    return fields


def _refuse(constant: str) -> None:
    raise ValueError(f"it has no {constant}")


def _expected(fields: dict[str, Any]) -> PointerVersion:
    _check_text("expected_generation", fields["expected_generation"])
    _check_count("expected_revision", fields["expected_revision"])
    return PointerVersion(*(fields[name] for name in _EXPECTED))


def _check_names(fields: object, required: Collection[str], optional: Collection[str] = ()) -> None:
    known = [*required, *optional]
    if not isinstance(fields, dict):
        raise PointerError(f"Expected a JSON object with {', '.join(required)}.")
    if unknown := [name for name in fields if name not in known]:
        raise PointerError(f"Unknown field {unknown[0][:40]!r}. Known: {', '.join(known)}.")
    if missing := [name for name in required if name not in fields]:
        raise PointerError(f"Missing {', '.join(missing)}.")


def _check_text(name: str, value: object) -> None:
    if not isinstance(value, str) or not value.strip():
        raise PointerError(f"{name} must be a string that is not blank.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise PointerError(f"{name} holds half a surrogate pair, which UTF-8 cannot.") from None


def _check_count(name: str, value: object) -> None:
    if type(value) is not int or value < 0:  # isinstance would let a boolean through
        raise PointerError(f"{name} must be an integer, 0 or more.")


def render(task: Task, room: int | None = None) -> str:
    """Writes the task in `room` UTF-8 bytes. The goal and the next step come before the lists."""
    if "pointer_text" in task:
        text = f"Task {inert(task['task_id'])}: {inert(task['pointer_text'])}"
        return text if room is None else _cut(text, room)
    goal, step = (f"{_label(name)} {inert(task[name])}" for name in REQUIRED)
    lists = "".join(
        f"\n{_label(name)}" + "".join(f"\n- {inert(item)}" for item in task[name])
        for name in LISTS
        if task.get(name)
    )
    if room is None:
        return f"{goal}\n{step}{lists}"
    goal = _cut(goal, max(room // 2, room - len(f"\n{step}{_CUT}".encode())))
    return _cut(f"{goal}\n{step}{lists}", room)


def _label(name: str) -> str:
    return name.replace("_", " ").capitalize() + ":"


def _cut(text: str, room: int) -> str:
    if len(text.encode()) <= room:
        return text
    kept = room - len(_CUT.encode())
    return text.encode()[:kept].decode(errors="ignore") + _CUT if kept > 0 else ""
