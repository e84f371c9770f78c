"""Holds what the formats share: the result of reading, an entry's checks, and line helpers."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from pydantic import ValidationError

from ace_agent.playbook import rules
from ace_agent.schemas.bullet import Bullet, now
from ace_agent.schemas.task import Task
from ace_agent.text_files import LineError

MAX_COUNT = 2**31 - 1
# Ids go unescaped into prompts, Markdown and command lines.
ID = re.compile(r"\w[\w.:/&+-]{0,63}")
_FULL_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:\d\d)")


class Remark(NamedTuple):
    """Says something of the lines from `first` to `last`. With 0 it is of a whole file."""

    first: int
    last: int
    reason: str
    file: str = ""  # empty for the file that the user named


@dataclass(frozen=True)
class PlaybookFile:
    """Holds a file's bullets in its own order, repeats and inactive ones included."""

    format: str
    bullets: list[Bullet]
    next_id: int = 0
    # Text that belongs to no bullet. It may be a lesson, so the user must be told.
    skipped: list[Remark] = field(default_factory=list)
    task: Task | None = None
    warnings: list[Remark] = field(default_factory=list)

    @property
    def skipped_lines(self) -> list[int]:
        return [n for remark in self.skipped for n in range(remark.first, remark.last + 1)]

    def extend(self, other: "PlaybookFile", name: str = "") -> None:
        """Takes in the bullets and remarks of another file, which is called `name`."""
        self.bullets.extend(other.bullets)
        for ours, theirs in (self.skipped, other.skipped), (self.warnings, other.warnings):
            ours.extend(remark._replace(file=remark.file or name) for remark in theirs)


def outside_bullets(lines: Iterable[int]) -> list[Remark]:
    return [Remark(line, line, "outside any bullet") for line in lines]


def file_scope(globs: Iterable[str]) -> str:
    """Opens a bullet that applies only to these files."""
    return "In files matching " + ", ".join(f"`{glob}`" for glob in globs)


def checked_bullet(fields: Mapping[str, Any], line: int) -> Bullet:
    """Makes a bullet from an entry's fields, or raises a `LineError` for its line."""
    moment = now()
    defaults = {"id": "", "section": "", "created_at": moment, "updated_at": moment}
    try:
        bullet = Bullet.model_validate({**defaults, **fields})
        changes = {
            "id": bullet.id if ID.fullmatch(bullet.id) else "",
            "section": rules.valid_section(bullet.section),
            "content": rules.valid_content(bullet.content),
        }
        values = vars(bullet)
        for name in fields:
            value = values.get(name)
            if isinstance(value, int) and value > MAX_COUNT:
                raise ValueError(f"{name} is over {MAX_COUNT:,}")
            if isinstance(value, str) and name.endswith("_at"):
                changes[name] = _zoned(name, value)
    except ValidationError as error:
        first = error.errors()[0]
        raise LineError(line, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except ValueError as error:
        raise LineError(line, str(error)) from None
    return bullet if changes.items() <= values.items() else bullet.model_copy(update=changes)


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


def split_lines(text: str) -> list[str]:
    """Returns the lines with their endings. `str.splitlines` also breaks where no editor does."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)


def margin(line: str) -> int:
    """Returns the number of columns by which a line is indented."""
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))


def dedent(line: str, columns: int) -> str:
    if line.startswith(" " * columns):
        return line[columns:]
    return " " * (margin(line) - columns) + line.lstrip(" \t")


def hanging(text: str) -> str:
    """Indents the later lines, so that no content can pose as a bullet or a heading."""
    return re.sub(r"(?<=[\r\n])(?=[^\r\n])", "  ", text)


def by_section(bullets: Iterable[Bullet]) -> dict[str, list[Bullet]]:
    sections: dict[str, list[Bullet]] = {}
    for bullet in bullets:
        sections.setdefault(bullet.section, []).append(bullet)
    return sections
