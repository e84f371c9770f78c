"""Skills: finding them, offering them to the model, and holding it to those in use."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.sessions import Session
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from ace_agent.base.paths import host_folder
from ace_agent.base.text import one_line, plain
from ace_developer.permissions import starts_with
from ace_developer.project import is_users_home, project_folders, real_path
from ace_developer.session_events import COMMANDS, calls_in, latest_request, problem_of
from ace_developer.skill_file import Skill, read_skill
from ace_developer.tools.files import read_part, within

IN_USE = "Skills in use"
_CLAUDES = ".claude/skills"
_PROJECTS_FOLDERS = ("agents/skills", ".agents/skills", _CLAUDES)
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


class _Source(NamedTuple):
    """How the skills in one folder are treated."""

    project: Path | None = None  # that holds the folder, if a stranger may own it
    narrows: bool = True


class SkillLibrary:
    def __init__(self, folders: str, workspace: Path) -> None:
        """`folders` is split on `;`, and comes before the usual ones."""
        self._named = [folder.strip() for folder in folders.split(";") if folder.strip()]
        self._project = project_folders(workspace)
        self.reload()

    def reload(self) -> None:
        self.skills: dict[str, Skill] = {}
        self.problems = [f"{f} is not a folder." for f in self._named if not real_path(f).is_dir()]
        for folder, (project, narrows) in self._folders().items():
            for path in [*folder.glob("SKILL.md"), *sorted(folder.glob("*/SKILL.md"))]:
                try:
                    # The folder may be a link. A linked SKILL.md could be any file of the user's.
                    if project and not any(
                        map(real_path(path).is_relative_to, (project, real_path(path.parent)))
                    ):
                        raise ValueError("it leads outside the project. See ACE_SKILLS_DIR.")
                    skill = read_skill(path, narrows=narrows)
                    self.skills.setdefault(skill.name, skill)
                except (OSError, ValueError) as error:
                    self.problems.append(f"Skipped the skill {path}: {one_line(error, 160)}")

    def _folders(self) -> dict[Path, _Source]:
        """In the order in which they are searched."""
        found = dict.fromkeys(map(real_path, self._named), _Source())
        top = self._project[-1]
        for base in [real_path("."), *self._project]:
            project = top if base.is_relative_to(top) and not is_users_home(base) else None
            for name in _PROJECTS_FOLDERS:
                found.setdefault(base / name, _Source(project, narrows=name != _CLAUDES))
        found.setdefault(real_path("~/.agents/skills"), _Source())
        found.setdefault(real_path(host_folder("claude") / "skills"), _Source(narrows=False))
        return found


def slash_name(message: str) -> str | None:
    """Of `/skill NAME …` or `/NAME …`. A message may also start with a path."""
    match = _SLASH.match(message)
    return match[2].lower() if match else None


def _arguments(session: Session) -> str:
    """The user's request, less the slash and name that may start it."""
    message, _ = latest_request(session, whole=True)
    match = _SLASH.match(message)
    return message[match.end() :].strip() if match else message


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

    def load_skill(self, name: str, tool_context: ToolContext) -> dict[str, Any]:
        """Put a skill to use, if one has been offered to you."""
        if not (skill := self._named(name)).is_offered:
            raise PermissionError(f"Only the user can put {name} to use, with /{name}.")
        return {
            "loaded": name,
            "instructions": skill.instructions(_arguments(tool_context.session)),
        }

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
            IN_USE: "\n\n".join(s.instructions(_arguments(session)) for s in self._in_use(session)),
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
