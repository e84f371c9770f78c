"""Read-only access to the database, and a metric for the rows that it returns."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

_MOST_ROWS, _MOST_SECONDS, _MOST_BYTES = 100, 5, 1_000_000
_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_COLUMNS = """
    SELECT t.name, group_concat(c.name, ', ')
    FROM sqlite_master t, pragma_table_info(t.name) c
    WHERE t.type IN ('table', 'view') AND t.name NOT GLOB 'sqlite_*'
    GROUP BY t.name
"""


def schema() -> str:
    with closing(_connect()) as database:
        return "\n".join(f"{table}({columns})" for table, columns in database.execute(_COLUMNS))


def rows_of(query: str) -> dict[str, str]:
    """The rows joined by "; ", or else an error."""
    deadline = time.monotonic() + _MOST_SECONDS
    with closing(_connect()) as database:
        # A read-only connection could still ATTACH another file, or VACUUM INTO one.
        database.set_authorizer(lambda action, *_: int(action not in _READING))
        database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MOST_BYTES)
        try:
            rows = database.execute(str(query)).fetchmany(_MOST_ROWS + 1)
        except (sqlite3.Error, ValueError) as error:
            return {"error": str(error)}
    lines = [", ".join(map(_cell, row)) for row in rows[:_MOST_ROWS]]
    return {"rows": "; ".join(lines + ["…"] * (len(rows) > _MOST_ROWS)) or "No rows."}


def same_rows(answer: str, expected: str) -> bool:
    """Order, repeats and case do not count, and numbers are compared to two decimals."""
    return _row_set(answer) == _row_set(expected)


def _connect() -> sqlite3.Connection:
    path = Path(os.environ.get("SQL_DATABASE", "")).expanduser()
    if not path.is_file():
        raise OSError("Set SQL_DATABASE to the path of a SQLite file.")
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)


def _cell(value: object) -> str:
    return f"{value:.2f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value)


def _row_set(text: str) -> set[tuple[str, ...]]:
    def plain(cell: str) -> str:
        with suppress(ValueError):
            return _cell(float(cell))
        return cell.strip().casefold()

    return {tuple(map(plain, row.split(","))) for row in text.split(";")}
