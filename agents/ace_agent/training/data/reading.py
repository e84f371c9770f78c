"""Reads a data set's file into cases: it tells the formats apart, and checks every row."""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ace_agent.base.text import one_line
from ace_agent.errors import InputError
from ace_agent.schemas.task import SETTING, Case
from ace_agent.text_files import LineError, decode, read_at_most, with_plain_newlines
from ace_agent.training.data import csv_files, json_files, workbooks
from ace_agent.training.data.records import as_text
from ace_agent.training.data.tables import (
    MAX_CHARS,
    MAX_FILE_BYTES,
    Columns,
    DataError,
    Table,
    Unreadable,
    optional_columns,
)

logger = logging.getLogger(__name__)

_MAX_SETTING_CHARS = 1_000_000
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')


def read_cases(
    path: str | Path,
    *,
    question_column: str | None = None,
    answer_column: str | None = None,
    context_column: str | None = None,
    sheet: str | None = None,
    need_answers: bool = True,
) -> list[Case]:
    """Reads a CSV, TSV, JSON, JSONL or xlsx file or an ADK eval set, or raises `InputError`."""
    path = Path(path)
    columns = Columns(question_column, answer_column, context_column)
    try:
        table = _table(path, columns, sheet)
        cases = list(_cases(table, columns, path.name, need_answers))
    except OSError as error:
        problem = f": {error.strerror or one_line(error)}"
    except LineError as error:
        problem = f", {error}"
    except DataError as error:
        problem = one_line(error, 500)
    else:
        if table.doubtful:
            logger.warning("%s, %s: skipped, as it is above the header", path, table.doubtful)
        return cases
    raise InputError(" ".join(f"{path}{problem}".splitlines()))


def _table(path: Path, columns: Columns, sheet: str | None) -> Table:
    if (data := read_at_most(path, MAX_FILE_BYTES)) is None:
        raise DataError("", f"over {MAX_FILE_BYTES:,} bytes; split the file")
    if data.startswith(b"PK\3\4"):
        return workbooks.read(data, columns, sheet)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError("", "an .xls or password-protected workbook; save it as plain .xlsx")
    # Files that were joined end to end have a byte order mark at each joint.
    text = with_plain_newlines(decode(data, from_spreadsheet=True)).replace("\n\ufeff", "\n")
    suffix = path.suffix.lower()
    one_a_line = suffix in (".jsonl", ".ndjson")
    if one_a_line or suffix == ".json" or _JSON_START.match(text):
        return json_files.read(text, columns, one_a_line=one_a_line)
    return csv_files.read(text, columns, tabs_first=suffix == ".tsv")


def _cases(table: Table, columns: Columns, file: str, need_answers: bool) -> Iterator[Case]:
    numbers = columns.locate(table, need_answers)
    if not table.rows:
        raise DataError(table.place, "there are no cases below the header")
    setting = optional_columns(table, SETTING)
    for place, cells in table.rows:
        texts = {}
        for role, number in numbers.items():
            if isinstance(value := cells.get(number), Unreadable):
                raise DataError(place, f"the {role} is {value}")
            texts[role] = with_plain_newlines(as_text(value)).strip()
            if not texts[role] and (role == "question" or (role == "answer" and need_answers)):
                problem = f"no {role} in {table.names[number]!r}"
                raise DataError(place, f"{problem}; fill it in, or name another --{role}-column")
        if context := texts.pop("context", ""):
            texts["question"] = f"{context}\n\n{texts['question']}"
        for role, text in texts.items():
            if len(text) > MAX_CHARS:
                raise DataError(place, f"the {role} is over {MAX_CHARS:,} characters; shorten it")
        answer = texts.get("answer") or None
        case = Case(question=texts["question"], answer=answer, origin=f"{file}, {place}")
        try:
            yield with_setting(case, {name: cells.get(n) for name, n in setting.items()})
        except ValueError as error:
            raise DataError(place, str(error)) from None


def with_setting(case: Case, fields: Mapping[str, Any]) -> Case:
    """Adds those of the fields that `SETTING` names. A spreadsheet holds them as JSON text."""
    for name, example in SETTING.items():
        if (value := fields.get(name)) in (None, ""):
            continue
        try:
            text = value if isinstance(value, str) else json.dumps(value)
            value = getattr(Case(question="", **{name: json.loads(text)}), name)
        except (TypeError, ValueError, RecursionError):
            raise ValueError(f"{name} is not like {example}") from None
        if len(text) > _MAX_SETTING_CHARS:
            raise ValueError(f"{name} is over {_MAX_SETTING_CHARS:,} characters; shorten it")
        case = case.model_copy(update={name: value})
    return case
