"""What a small model needs beyond its short instruction."""

import re
from typing import Any

from google.adk.agents.callback_context import CallbackContext
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from ace_developer.loop_guards import ADVICE_KEY

_LESSONS = re.compile(r"(?s)\n*(<ace_playbook>.*?</ace_playbook>)")
_RETRY = "Do not answer yet. Call run_command now with the corrected command."
_APPLY = "If a lesson corrects the command, call the tool with the corrected command."
_VARIABLE = re.compile(r"\b[A-Z]+_[A-Z_]+\b")


def lessons_beside_request(callback_context: CallbackContext, llm_request: LlmRequest) -> None:
    """Moves them from the instruction, where the tools bury them, to the first message's end."""
    instruction, first = str(llm_request.config.system_instruction), llm_request.contents[0]
    if first.role == "user" and (blocks := _LESSONS.findall(instruction)):
        llm_request.config.system_instruction = _LESSONS.sub("", instruction)
        lessons = types.Part(text="\n\n".join(["", *blocks, _APPLY]))
        llm_request.contents[0] = types.UserContent([*(first.parts or []), lessons])


def urge_retry(
    tool: BaseTool, args: dict[str, Any], tool_context: ToolContext, tool_response: dict[str, Any]
) -> dict[str, Any] | None:
    """Left alone, it tells the user to run the corrected command."""
    if not (tool.name == "run_command" and tool_response.get("exit_code")):
        return None
    advice = _RETRY
    if named := _VARIABLE.search(tool_response["output"]):  # it would reach for `export`
        advice += f' To set a variable, start the list with "{named[0]}=value".'
    return tool_response | {ADVICE_KEY: advice}
