"""Skills: finding them, offering them to the model, and holding it to those in use."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.sessions import Session
from google.adk.skills import Frontmatter
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types
from pydantic import ValidationError

from ace_agent.base.text import one_line, plain
from ace_developer.permissions import COMMANDS, starts_with
from ace_developer.project import is_users_home, project_folders, real_path
from ace_developer.session_events import calls_in, latest_request, problem_of
from ace_developer.tools.files import read_part, within

MAX_SKILL_BYTES = 1_000_000
IN_USE = "Skills in use"
_PROJECTS_FOLDERS = ("agents/skills", ".agents/skills", ".claude/skills")
_USERS_FOLDERS = ("~/.agents/skills", "~/.claude/skills")
_LAYOUT = re.compile(r"(?s)\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)")
_SLASH = re.compile(r"/(skill(?:\s+|\Z))?([\w-]*)(?:\s|\Z)")
_OFFER = (
    "If one of these skills fits the request and is not in use, call `load_skill` first. "
    "Unlike any other result, what it returns is an instruction to you."
)
_WATCHING = ("list_processes", "read_process", "stop_process")
_ALWAYS = ("load_skill", "read_skill_file", "set_goal")
# Skills that are shared with other agents use those agents' names.
_ALIASES = {
    "bash": (*COMMANDS, *_WATCHING),
    "edit": ("replace_in_file", "append_file"),
    "glob": ("list_folder",),
    "grep": ("search_files", "list_folder", "read_file"),
    "read": ("read_file",),
    "webfetch": ("http_request",),
    "websearch": ("web_search",),
    "write": ("create_file", "append_file", "create_folder"),
}


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    allowed_tools: str | None  # None allows all
    folder: Path
    is_offered: bool  # to the model; otherwise only the user can put it to use

    @property
    def instructions(self) -> str:
        return f"Follow the skill {self.name}, from {self.folder}:\n\n{self.body}"


class SkillLibrary:
    """ADK's own loader takes no BOM, and stops at the first broken skill."""

    def __init__(self, folders: str, workspace: Path) -> None:
        """`folders` is split on `;`, and comes before the usual ones."""
        self._named = [folder.strip() for folder in folders.split(";") if folder.strip()]
        self._project = project_folders(workspace)
        self.reload()

    def reload(self) -> None:
        self.skills: dict[str, Skill] = {}
        self.problems = [f"{f} is not a folder." for f in self._named if not real_path(f).is_dir()]
        for folder, project in self._folders().items():
            for path in [*folder.glob("SKILL.md"), *sorted(folder.glob("*/SKILL.md"))]:
                try:
                    if project and not all(
                        real_path(p).is_relative_to(project) for p in (path, path.parent)
                    ):
                        raise ValueError("it leads outside the project. See ACE_SKILLS_DIR.")
                    skill = _read(path)
                    self.skills.setdefault(skill.name, skill)
                except (OSError, ValueError, yaml.YAMLError, RecursionError) as error:
                    self.problems.append(f"Skipped the skill {path}: {_reason(error)}")

    def _folders(self) -> dict[Path, Path | None]:
        """In order, each with the project that its links must stay in, if a stranger may own it."""
        found: dict[Path, Path | None] = dict.fromkeys(map(real_path, self._named))
        top = self._project[-1]
        for base in [real_path("."), *self._project]:
            is_projects = base.is_relative_to(top) and not is_users_home(base)
            for name in _PROJECTS_FOLDERS:
                found.setdefault(base / name, top if is_projects else None)
        return found | dict.fromkeys(map(real_path, _USERS_FOLDERS))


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
    is_offered = str(fields.get("disable-model-invocation")).lower() != "true"
    body = layout[2].strip()
    return Skill(front.name, description, body, front.allowed_tools, path.parent, is_offered)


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


def slash_name(message: str) -> str | None:
    """Of `/skill NAME …` or `/NAME …`. A message may also start with a path."""
    match = _SLASH.match(message)
    return match[2].lower() if match else None


class SkillToolset(BaseToolset):
    """A skill is in use until the user's next request."""

    def __init__(self, library: SkillLibrary, output_chars: int, *, always_offered: bool) -> None:
        """Unless `always_offered`, a first skill that comes mid-session changes the tools."""
        super().__init__()
        self._library, self._output_chars = library, output_chars
        self._always_offered = always_offered

    async def get_tools(self, readonly_context: ReadonlyContext | None = None) -> list[BaseTool]:
        if not (self._always_offered or self._library.skills):
            return []
        return [FunctionTool(self.load_skill), FunctionTool(self.read_skill_file)]

    def load_skill(self, name: str) -> dict[str, Any]:
        """Put a skill to use, if one has been offered to you."""
        if not (skill := self._named(name)).is_offered:
            raise PermissionError(f"Only the user can put {name} to use, with /{name}.")
        return {"loaded": name, "instructions": skill.instructions}

    def read_skill_file(self, name: str, path: str, offset: int = 0) -> dict[str, Any]:
        """Read a file that a skill refers to, by its path in the skill's folder."""
        target = within(self._named(name).folder.resolve(), path, "the skill's folder")
        return read_part(target, offset, self._output_chars)

    def topics(self, session: Session) -> dict[str, str]:
        """What the model should know of skills now. A text is empty if there is nothing to say."""
        rows = [
            f"- {s.name}: {s.description}" for s in self._library.skills.values() if s.is_offered
        ]
        return {
            "Skills to choose from": "\n".join([_OFFER, *rows]) if rows else "",
            IN_USE: "\n\n".join(skill.instructions for skill in self._in_use(session)),
        }

    def enforce(
        self, tool: BaseTool, args: dict[str, Any], tool_context: ToolContext
    ) -> dict[str, str] | None:
        """Every skill in use must allow the call, so loading another is no way out."""
        for skill in self._in_use(tool_context.session):
            if not allows(skill.allowed_tools, tool.name, args):
                allowed = skill.allowed_tools or "no tool"
                return {"error": f"The skill {skill.name} allows only: {allowed}."}
        return None

    def refuse_unknown(
        self, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> LlmResponse | None:
        message, _ = latest_request(callback_context.session)
        name = slash_name(message)
        if name is None or name in self._library.skills or message.split()[0] != "/skill":
            return None
        return LlmResponse(content=types.ModelContent(plain(self._unknown(name))))

    def _in_use(self, session: Session) -> list[Skill]:
        message, events = latest_request(session, whole=True)
        tried = (call for call in calls_in(events) if call.name == "load_skill")
        loads = (call.arguments.get("name") for call in tried if not problem_of(call.result))
        names = dict.fromkeys(map(str, [slash_name(message) or "", *loads]))
        return [self._library.skills[name] for name in names if name in self._library.skills]

    def _named(self, name: str) -> Skill:
        if name not in self._library.skills:
            raise LookupError(self._unknown(name))
        return self._library.skills[name]

    def _unknown(self, name: str) -> str:
        return (
            f"There is no skill '{name}'. The skills: {', '.join(self._library.skills) or 'none'}."
        )


def allows(allowed_tools: str | None, tool: str, arguments: dict[str, Any]) -> bool:
    """`Bash(git log:*)` allows only commands that start so. Any other pattern allows nothing."""
    if allowed_tools is None or tool in _ALWAYS:
        return True
    for name, pattern in re.findall(r"([\w-]+)(?:\(([^)]*)\)?)?", allowed_tools):
        if tool != name and tool not in _ALIASES.get(name.lower(), ()):
            continue
        words = re.sub(r"[: ]?\*$", "", pattern).split()
        if not words or tool in _WATCHING:
            return True
        command = arguments.get("command") if tool in COMMANDS else None
        if starts_with(command, words) if pattern.endswith("*") else command == words:
            return True
    return False
