"""Writes a playbook in the format that is asked for."""

import json
import re
import unicodedata
from typing import Literal

from ace_agent.playbook.formats import markdown, paper
from ace_agent.playbook.formats.entries import by_section
from ace_agent.playbook.playbook import Playbook

ExportFormat = Literal["json", "jsonl", "text", "markdown", "skill"]
SKILL_DESCRIPTION = "Lessons learned from experience in the"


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
        f"{SKILL_DESCRIPTION} {name} playbook. Read them before a related task."
        f" Topics: {', '.join(filter(None, topics))[:800] or 'general'}."
    )
    # Quoted, since YAML reads a bare 2024 or no as something other than text.
    return (
        f'---\nname: "{name}"\ndescription: {json.dumps(description, ensure_ascii=False)}\n---\n\n'
    )
