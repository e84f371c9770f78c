"""Finds the rule files of a folder, and those that a file imports."""

import os
import re
from pathlib import Path

MAX_FILES = 2_000
_NAME = re.compile(r"(?i).*\.mdc|\.\w+rules|.*\.cursorrules|(claude|agents?|gemini)(\.local)?\.md")
_TEXT_SUFFIXES = (".md", ".mdc", ".markdown", ".txt")
_OUTSIDE = "is outside the project, so import it by itself"
_PROJECT_PLACES = (
    "AGENTS.md",
    "CLAUDE.md",
    "GEMINI.md",
    ".claude/CLAUDE.md",
    ".claude/rules",
    ".cursorrules",
    ".cursor/rules",
    ".clinerules",
    ".windsurfrules",
    ".windsurf/rules",
    ".github/copilot-instructions.md",
    ".github/instructions",
)


def is_rule_file(path: Path) -> bool:
    """Whether coding agents know the file by its name."""
    return bool(_NAME.fullmatch(path.name))


def files_in(folder: Path) -> list[Path]:
    """Lists a project's rule files, or else every text of a folder such as `.cursor/rules`."""
    places = [folder / name for name in _PROJECT_PLACES if (folder / name).exists()]
    if not places and not (folder / ".git").exists():
        places = [folder]
    return [file for place in places for file in (_texts(place) if place.is_dir() else [place])]


def imported(name: str, importer: Path) -> Path:
    """Finds the file that `@name` stands for, or raises a `LookupError` that says why not."""
    path = importer.parent / name
    if name.startswith("~"):
        raise LookupError(_OUTSIDE)
    if not os.path.isfile(path):  # noqa: PTH113 - `Path` raises for a name that is too long
        raise LookupError("was not found")
    return path


def check_reach(path: Path, project: Path) -> None:
    """A stranger's repository must not bring this machine's other files into a prompt."""
    target = Path(os.path.realpath(path))
    if not target.is_relative_to(project):
        raise LookupError(_OUTSIDE)
    if not (_is_text(target) or target.name == "README") or not target.is_file():
        raise LookupError("is not a file of rules")


def _is_text(path: Path) -> bool:
    return path.suffix.lower() in _TEXT_SUFFIXES or is_rule_file(path)


def _texts(folder: Path) -> list[Path]:
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [n for n in folders if not n.startswith(".") and n != "node_modules"]
        found += filter(_is_text, (Path(parent, name) for name in names))
        if len(found) > MAX_FILES:
            raise OSError(f"over {MAX_FILES:,} files; name the folder that holds the rules")
    return sorted(found)
