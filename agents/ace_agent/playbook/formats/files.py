"""Reads a playbook file of any format, and writes a playbook in the format that is asked for."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from ace_agent.base.text import one_line
from ace_agent.errors import InputError
from ace_agent.playbook.formats import json_files, markdown, paper
from ace_agent.playbook.formats.entries import PlaybookFile, by_section, split_lines
from ace_agent.playbook.playbook import Playbook
from ace_agent.text_files import LineError, decode, read_at_most

MAX_FILE_BYTES = 1_000_000_000
ExportFormat = Literal["json", "jsonl", "text", "markdown", "skill"]


def read_playbook(path: Path) -> PlaybookFile:
    """Reads a playbook file, or a skill's folder. The content decides the format."""
    with naming_file(path):
        path = path / "SKILL.md" if path.is_dir() else path
    with naming_file(path):
        return _read(read_text(path)[0])


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Turns a problem with the file into an `InputError` that names it."""
    try:
        yield
        return
    except OSError as error:
        problem = f": {error.strerror or one_line(error)}"
    except LineError as error:
        problem = f", {one_line(error)}"
    raise InputError(" ".join(f"{path}{problem}".splitlines()))


def read_text(path: Path) -> tuple[str, str]:
    """The text with plain newlines, and the ending that its lines had."""
    if (data := read_at_most(path, MAX_FILE_BYTES)) is None:
        raise OSError(f"the file is too large: over {MAX_FILE_BYTES:,} bytes")
    text = decode(data)
    # The first ending is the file's own. Any other belongs to a bullet, and is kept.
    ending = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
    return text.replace(ending, "\n"), ending


def _read(text: str) -> PlaybookFile:
    if not text.strip():
        raise LineError(1, "the file is empty")
    if json_files.START.match(text):
        return json_files.read(text)
    rows = split_lines(text)
    file = paper.read(rows) if is_paper_text(rows) else markdown.read(rows)
    if not file.bullets:
        line = min(file.skipped_lines, default=1)
        raise LineError(line, 'no bullets found: expected JSON, "[id] text" or a Markdown list')
    return file


def is_paper_text(rows: list[str]) -> bool:
    first = next((row for row in rows if paper.BULLET.match(row) or markdown.ITEM.match(row)), "")
    return bool(paper.BULLET.match(first))


def write_playbook(playbook: Playbook, file_format: ExportFormat, name: str) -> str:
    """JSON and JSONL hold everything; the others hold the active bullets, by section."""
    match file_format:
        case "json":
            return playbook.dumps()
        case "jsonl":
            bullets = playbook.bullets(include_inactive=True)
            return "".join(bullet.model_dump_json() + "\n" for bullet in bullets)
        case "text":
            return paper.write(playbook.bullets())
        case "markdown":
            return markdown.write(playbook.bullets(), name)
        case "skill":
            return _front_matter(playbook, name) + markdown.write(playbook.bullets(), name)


def skill_name(name: str) -> str:
    """Makes a name that skill loaders accept: lower-case words and hyphens, up to 64 long."""
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    words = re.findall("[a-z0-9]+", "".join(letters).lower())
    return "-".join(words)[:64].rstrip("-") or "playbook"


def _front_matter(playbook: Playbook, name: str) -> str:
    # A model decides from the description alone whether to load a skill, so it names the topics.
    name = skill_name(name)
    topics = (" ".join(re.findall(r"\w+", section)) for section in by_section(playbook.bullets()))
    description = (
        f"Lessons learned from experience in the {name} playbook. Read them before a related task."
        f" Topics: {', '.join(filter(None, topics))[:800] or 'general'}."
    )
    # Quoted, since YAML reads a bare 2024 or no as something other than text.
    return (
        f'---\nname: "{name}"\ndescription: {json.dumps(description, ensure_ascii=False)}\n---\n\n'
    )
