"""Finding and reading skills. ADK's loader takes no BOM, and stops at the first broken one."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

import yaml
from google.adk.skills import Frontmatter
from pydantic import ValidationError

from ace_agent.base.text import one_line

MAX_SKILL_BYTES = 1_000_000
_USUAL_FOLDERS = ("agents/skills", ".agents/skills", "~/.agents/skills")
_LAYOUT = re.compile(r"(?s)\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    allowed_tools: str | None  # None allows all
    folder: Path


class SkillLibrary:
    def __init__(self, folders: str) -> None:
        """`folders` is split on `;`, and comes before the usual ones."""
        self._named = [folder.strip() for folder in folders.split(";") if folder.strip()]
        self.reload()

    def reload(self) -> None:
        self.skills: dict[str, Skill] = {}
        self.problems = [f"{f} is not a folder." for f in self._named if not _folder(f).is_dir()]
        for folder in dict.fromkeys(map(_folder, [*self._named, *_USUAL_FOLDERS])):
            for path in [*folder.glob("SKILL.md"), *sorted(folder.glob("*/SKILL.md"))]:
                try:
                    skill = _read(path)
                    self.skills.setdefault(skill.name, skill)
                except (OSError, ValueError, yaml.YAMLError, RecursionError) as error:
                    self.problems.append(f"Skipped the skill {path}: {_reason(error)}")


def _folder(name: str) -> Path:
    return Path(os.path.expanduser(name)).resolve()  # noqa: PTH111 (never raises)


def _read(path: Path) -> Skill:
    if not path.is_file() or path.stat().st_size > MAX_SKILL_BYTES:
        raise ValueError(f"it is not a file of at most {MAX_SKILL_BYTES:,} bytes")
    layout = _LAYOUT.fullmatch(path.read_text(encoding="utf-8-sig"))
    # BaseLoader gives only text, so a skill may be named 2024 or no.
    fields = yaml.load(_quote_description(layout[1]), yaml.BaseLoader) if layout else None
    if not (layout and isinstance(fields, dict)):
        raise ValueError("it does not start with YAML fields between two lines of ---")
    allowed = fields.get("allowed-tools", fields.get("allowed_tools"))
    front = Frontmatter.model_validate(
        {
            "name": fields.get("name", path.parent.name),
            "description": fields.get("description", ""),
            "allowed-tools": " ".join(map(str, allowed)) if isinstance(allowed, list) else allowed,
        }
    )
    description = " ".join(front.description.split())
    return Skill(front.name, description, layout[2].strip(), front.allowed_tools, path.parent)


def _quote_description(front: str) -> str:
    """`description: Use when: …` is not YAML, yet other agents read it. The lines keep count."""
    loose = r"(?m)^description: ([^\s'\">|].*: .*)$(?!\n[ \t])"
    return "\n" + re.sub(
        loose, lambda match: f"description: {json.dumps(match[1], ensure_ascii=False)}", front
    )


def _reason(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return error.errors()[0]["msg"].removeprefix("Value error, ")
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1} is not YAML: {error.problem}"
    return one_line(error, 160)
