"""Offering skills to the model, and holding it to those in use."""

import re
from typing import Any

from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.readonly_context import ReadonlyContext
from google.adk.sessions import Session
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from ace_agent.base.text import plain
from ace_developer import history
from ace_developer.permissions import COMMANDS, starts_with
from ace_developer.skills.library import Skill, SkillLibrary
from ace_developer.tools.files import read_part
from ace_developer.tools.workspace import within

_SLASH = re.compile(r"/(skill(?:\s+|\Z))?([\w-]*)(?:\s|\Z)")
_WATCHING = ("list_processes", "read_process", "stop_process")
_ALWAYS = ("load_skill", "read_skill_file", "set_goal")
# Skills that are shared with other agents use those agents' names.
_ALIASES = {
    "bash": (*COMMANDS, *_WATCHING),
    "edit": ("replace_in_file", "append_file"),
    "glob": ("list_folder",),
    "grep": ("list_folder", "read_file"),
    "read": ("read_file",),
    "webfetch": ("http_request",),
    "websearch": ("web_search",),
    "write": ("create_file", "append_file", "create_folder"),
}


def forced_name(message: str) -> str | None:
    """Of `/skill NAME …` or `/NAME …`. A message may also start with a path."""
    match = _SLASH.match(message)
    return match[2].lower() if match else None


class SkillUse(BaseToolset):
    """A skill is in use until the next question. In the instruction, it outlives compaction."""

    def __init__(self, library: SkillLibrary, output_chars: int) -> None:
        super().__init__()
        self._library, self._output_chars = library, output_chars

    async def get_tools(self, readonly_context: ReadonlyContext | None = None) -> list[BaseTool]:
        functions = (self.load_skill, self.read_skill_file) if self._library.skills else ()
        return [FunctionTool(function) for function in functions]

    def load_skill(self, name: str) -> dict[str, Any]:
        """Put a skill to use."""
        return {"loaded": self._named(name).name, "note": "Its text is now in your instructions."}

    def read_skill_file(self, name: str, path: str, offset: int = 0) -> dict[str, Any]:
        """Read a file that a skill refers to, by its path in the skill's folder."""
        target = within(self._named(name).folder.resolve(), path, "the skill's folder")
        return read_part(target, offset, self._output_chars)

    def instruction(self, context: ReadonlyContext) -> str:
        in_use = self._in_use(context.session)
        others = [skill for skill in self._library.skills.values() if skill not in in_use]
        offer = "If one of these skills fits the request, call `load_skill` first:"
        catalogue = [offer, *(f"- {skill.name}: {skill.description}" for skill in others)]
        parts = ["\n".join(catalogue)] if others else []
        for skill in in_use:
            parts.append(f"Follow the skill {skill.name}, from {skill.folder}:\n\n{skill.body}")
        return "\n\n".join(parts)

    def enforce(
        self, tool: BaseTool, args: dict[str, Any], tool_context: ToolContext
    ) -> dict[str, str] | None:
        """Every skill in use must allow the call, so loading another is no way out."""
        for skill in self._in_use(tool_context.session):
            if not allows(skill.allowed_tools, tool.name, args):
                allowed = skill.allowed_tools or "no tool"
                return {"error": f"The skill {skill.name} allows only: {allowed}."}
        return None

    def refuse_unknown(self, callback_context: CallbackContext) -> types.Content | None:
        message, _ = history.request(callback_context.session)
        name = forced_name(message)
        if name is None or name in self._library.skills or message.split()[0] != "/skill":
            return None
        return types.ModelContent(plain(self._unknown(name)))

    def _in_use(self, session: Session) -> list[Skill]:
        message, events = history.request(session, whole=True)
        loads = (c.arguments.get("name") for c in history.calls(events) if c.name == "load_skill")
        names = dict.fromkeys(map(str, [forced_name(message) or "", *loads]))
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
