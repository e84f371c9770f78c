"""Reading the columns of Markdown, CSV and HTML tables, whose headings say what a value is."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_HEADING = re.compile(r"""[ *`"]*(?:[^\W\d][\w ./#()-]{0,40}|#)?[ *`"\r]*""")
RULE = re.compile(r"[ |:]*-[ |:\r-]*$", re.MULTILINE)  # the line under a Markdown heading
_FIELDS = {mark: re.compile(rf'(?:^|(?<=[{mark}]))(?:"[^"]*+"|[^{mark}])*+') for mark in "|\t,;"}
_ROW_OR_CELL = re.compile(r"(?is)<(table|tr)\b|<t([dh])\b[^<>]{0,200}>(.{0,300}?)(?=</?t[dhr]\b)")
_TAG = re.compile(r"<[^<>]*>")


class Cell(NamedTuple):
    start: int
    end: int
    heading: str


def cells(text: str) -> list[Cell]:
    """Every cell that has a heading above it, in the order of the text."""
    return sorted([*_delimited(text), *_html(text)])


def _delimited(text: str) -> Iterator[Cell]:
    mark, start = "", 0
    headings: list[str] = []
    for line in text.split("\n"):
        fields = list(_FIELDS[mark].finditer(line)) if mark else []
        if not mark or len(fields) != len(headings):
            mark, headings = _headings(line)
        elif not RULE.match(line):
            for field, heading in zip(fields, headings, strict=True):
                yield Cell(start + field.start(), start + field.end(), heading)
        start += len(line) + 1


def _headings(line: str) -> tuple[str, list[str]]:
    mark = next((mark for mark in _FIELDS if mark in line), "")
    headings = line.split(mark) if mark else []
    # Prose and code put a space after a comma, and CSV seldom does.
    is_prose = mark in ",;" and (f"{mark} " in line or line.rstrip().endswith(mark))
    if is_prose or not all(len(h) < 100 and _HEADING.fullmatch(h.strip()) for h in headings):
        return "", []
    return mark, [heading.strip(' *`"\r') for heading in headings]


def _html(text: str) -> Iterator[Cell]:
    headings: list[str] = []
    row: list[re.Match[str]] = []
    for match in _ROW_OR_CELL.finditer(text):
        if not match[1]:
            if len(row) < len(headings):
                yield Cell(*match.span(3), headings[len(row)])
            row.append(match)
            continue
        if match[1].lower() == "table":
            headings = []
        elif row and all(cell[2] in "hH" for cell in row):
            headings = [_TAG.sub("", cell[3]).strip() for cell in row]
        row = []
