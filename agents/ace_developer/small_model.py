"""What a small model needs beyond its short instruction."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

from google.adk.agents.callback_context import CallbackContext
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from ace_developer.command_lines import from_line, to_line
from ace_developer.command_mends import runs_in
from ace_developer.loop_guards import ADVICE_KEY
from ace_developer.session_events import COMMANDS, ToolCall, calls_in, latest_request

Respond = Callable[[LlmRequest], Awaitable[LlmResponse]]
_LESSONS = re.compile(r"(?s)\n*(<ace_playbook>.*?</ace_playbook>)")
_RETRY = "Do not answer yet. Change the command as the error says, and call run_command now."
_GO_ON = "Do not answer yet. Call run_command now with the command that failed before."
_EXPLAIN = "In two sentences: why did it fail, and what exact shell command would work?"
_DO_IT = "Call run_command with that command."
_APPLY = "If a lesson corrects the command, call the tool with the corrected command."
_RUNS_A_LINE = (
    'Run a command line to its end, such as "python app.py" or "cd web && CI=1 npm test".'
)
_MUST_CALL = types.ToolConfig(
    function_calling_config=types.FunctionCallingConfig(
        mode=types.FunctionCallingConfigMode.ANY,
        allowed_function_names=["run_command", "read_file"],
    )
)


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
    """Left alone, it tells the user to run the corrected command. Each error is urged once."""
    if not (this := next(runs_in([ToolCall(None, tool.name, args, tool_response)]), None)):
        return None
    earlier = list(runs_in(calls_in(latest_request(tool_context.session)[1])))
    advice = None
    if this.complains and all(run.output != this.output for run in earlier):
        advice = _RETRY
    elif this.passed and earlier and earlier[-1].complains and earlier[-1].waits_for(this):
        advice = _GO_ON
    return tool_response | {ADVICE_KEY: advice} if advice else None


async def reply_of(respond: Respond, request: LlmRequest, *, can_force: bool) -> LlmResponse:
    """It writes each command as a line, since it drops words from a list. The session has lists."""
    request = _with_command_lines(request)
    results = (part.function_response for part in request.contents[-1].parts or [])
    is_urged = any(r and (r.response or {}).get(ADVICE_KEY) in (_RETRY, _GO_ON) for r in results)
    reply = await (_retry(respond, request) if is_urged and can_force else respond(request))
    content = reply.content and _with_commands(reply.content, from_line)
    return reply.model_copy(update={"content": content})


async def _retry(respond: Respond, request: LlmRequest) -> LlmResponse:
    """It must make a new call. If it finds none even after explaining the error, that answers."""
    calls = [part.function_call for part in request.contents[-2].parts or []]
    # Any call after the first command was held back, and may come again.
    ran = next(
        ((c.args or {}).get("command") for c in calls if c and c.name == "run_command"), None
    )

    async def new_call(*more: types.Content) -> LlmResponse | None:
        config = request.config.model_copy(update={"tool_config": _MUST_CALL})
        changes = {"config": config, "contents": [*request.contents, *more]}
        reply = await respond(request.model_copy(update=changes))
        is_new = any((c.args or {}).get("command") != ran for c in reply.get_function_calls())
        return reply if is_new else None

    if reply := await new_call():
        return reply
    asking = {"contents": [*request.contents, types.UserContent(_EXPLAIN)]}
    words = await respond(request.model_copy(update=asking))
    if not words.content or words.get_function_calls():
        return words
    more = (asking["contents"][-1], words.content, types.UserContent(_DO_IT))
    return await new_call(*more) or words


def _with_command_lines(request: LlmRequest) -> LlmRequest:
    config = request.config.model_copy(deep=True)
    for tool in config.tools or []:
        for declared in getattr(tool, "function_declarations", None) or []:
            if declared.name in COMMANDS:
                parameters = declared.parameters_json_schema["properties"]
                parameters["command"] = {"type": "string"}
                del parameters["folder"]  # it would name the folder and `cd` to it as well
            if declared.name == "run_command":
                declared.description = _RUNS_A_LINE
    contents = [_with_commands(content, to_line) for content in request.contents]
    return request.model_copy(update={"config": config, "contents": contents})


def _with_commands(
    content: types.Content, convert: Callable[[dict[str, Any]], dict[str, Any]]
) -> types.Content:
    content = content.model_copy(deep=True)
    for call in (part.function_call for part in content.parts or []):
        if call and call.name in COMMANDS:
            call.args = convert(call.args or {})
    return content
