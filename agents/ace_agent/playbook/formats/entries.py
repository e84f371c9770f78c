"""What every reader returns, and the checks that every entry passes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from pydantic import ValidationError

from ace_agent.playbook import rules
from ace_agent.schemas.bullet import Bullet, now
from ace_agent.schemas.task import Task

MAX_COUNT = 2**31 - 1
# Ids go unescaped into prompts, Markdown and command lines.
ID = re.compile(r"\w[\w.:/&+-]{0,63}")
_FULL_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)")


@dataclass(frozen=True)
class PlaybookFile:
    """A file's bullets in its own order, repeats and inactive ones included."""

    format: str
    bullets: list[Bullet]
    next_id: int = 0
    # Text that belongs to no bullet. It may be a lesson, so the user must be told.
    skipped_lines: list[int] = field(default_factory=list)
    task: Task | None = None


class LineError(Exception):
    """What is wrong with a file, and where."""

    def __init__(self, line: int, problem: str):
        super().__init__(f"line {line}: {problem}")


def checked_bullet(fields: Mapping[str, Any], line: int) -> Bullet:
    try:
        bullet = Bullet.model_validate({"id": "", "section": "", **fields})
        changes = {
            "id": bullet.id if ID.fullmatch(bullet.id) else "",
            "section": rules.valid_section(bullet.section),
            "content": rules.valid_content(bullet.content),
        }
        for name, value in vars(bullet).items():
            if isinstance(value, int) and value > MAX_COUNT:
                raise ValueError(f"{name} is over {MAX_COUNT:,}")
            if name in fields and name.endswith("_at") and isinstance(value, str):
                changes[name] = _zoned(name, value)
    except ValidationError as error:
        first = error.errors()[0]
        raise LineError(line, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except ValueError as error:
        raise LineError(line, str(error)) from None
    return bullet if changes.items() <= vars(bullet).items() else bullet.model_copy(update=changes)


def _zoned(name: str, text: str) -> str:
    if not text:
        return now() if name in ("created_at", "updated_at") else text
    try:
        moment = datetime.fromisoformat(text.strip())
        if _FULL_TIME.fullmatch(text):
            return text
        moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{name} is not an ISO 8601 time: {text[:40]!r}") from None
    return moment.isoformat(timespec="microseconds")
