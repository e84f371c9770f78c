"""What `ace doctor` asks of a model: each role's real request, and a tool call."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

from google.adk.models.llm_request import LlmRequest
from google.genai import types

from ace_agent.base.text import one_line
from ace_agent.cli.findings import Weakness
from ace_agent.errors import ModelError, QuotaError, SettingsError, StoreError
from ace_agent.models.choice import ModelChoice
from ace_agent.models.endings import reply_text
from ace_agent.models.endpoint import Endpoint
from ace_agent.models.profile import profile_of
from ace_agent.models.reliable import finished_reply
from ace_agent.models.usage import Usage
from ace_agent.schemas.experience import Experience, Feedback
from ace_agent.schemas.replies import Reflection
from ace_agent.schemas.task import Task
from ace_agent.settings import Role, Settings
from ace_agent.store.playbooks import StoredPlaybook
from ace_agent.sub_agents.curator import Curator
from ace_agent.sub_agents.generator import Generator
from ace_agent.sub_agents.reflector import Reflector
from ace_agent.sub_agents.role import RoleAgent
from ace_agent.sub_agents.turn import Question, Turn
from ace_agent.training.fork import open_fork

_AGENTS: dict[Role, type[RoleAgent]] = {a.role: a for a in (Generator, Reflector, Curator)}
_QUESTION = "How many days has a week?"
_TOOL = types.FunctionDeclaration(
    name="find_order",
    description="Look up the status of an order.",
    parameters_json_schema={
        "type": "object",
        "properties": {"order_id": {"type": "string"}},
        "required": ["order_id"],
    },
)


async def try_roles(settings: Settings, roles: list[Role]) -> str:
    """On an empty copy of the playbook, with its instruction and choices."""
    task = Task()
    with suppress(StoreError):  # reported already
        task = StoredPlaybook.of(settings).head().task
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        resources = open_fork(settings.model_copy(update={"embeddings": "none"}), Path(folder))
        try:
            resources.playbook.save_task(task)
            endpoint = resources.endpoints[roles[0]]
            await endpoint.connect()
            started = time.monotonic()
            for role in roles:
                await _AGENTS[role](resources=resources).play(turn := _sample(role))
                if turn.failure:
                    raise ModelError(f"As the {role.capitalize()}: {turn.failure}")
        finally:
            resources.playbook.database.close()
    seconds, names = time.monotonic() - started, ", ".join(map(str.capitalize, roles))
    return f"{endpoint.choice.name} replied in {seconds:.1f} s, as {names}"


async def try_tool(settings: Settings, choice: ModelChoice) -> str:
    """With the result sent back, which is where some servers refuse."""
    endpoint = Endpoint(choice, settings, Usage())
    config = types.GenerateContentConfig(
        system_instruction="You help the customers of a shop. Use your tool to find an order.",
        tools=[types.Tool(function_declarations=[_TOOL])],
    )
    question = types.UserContent("Call find_order for the order A-17, and tell me its status.")
    request, text = LlmRequest(contents=[question], config=config), ""
    try:
        reply = await finished_reply(endpoint, request)
        if not (reply.content and (calls := reply.get_function_calls())):
            text = reply_text(reply)
            if endpoint.profile.tool_calls == "grammar" and endpoint.profile.size == "small":
                raise Weakness(
                    f"{choice.name} called no tool: it is too small for `ace dev` and AceLlm. "
                    "ACE_MODEL=local/HuggingFaceTB/SmolLM3-3B calls tools, with no key."
                )
            raise ModelError(f"{choice.name} called no tool, and said {one_line(text, 120)!r}.")
        shipped = {"status": "shipped"}
        results = [types.FunctionResponse(id=c.id, name=c.name, response=shipped) for c in calls]
        parts = [types.Part(function_response=result) for result in results]
        request.contents += [reply.content, types.UserContent(parts)]
        await finished_reply(endpoint, request)
    except QuotaError:
        raise
    except ModelError as error:
        advice = "Only `ace dev` and AceLlm need tools. Set ACE_GENERATOR_MODEL to another model"
        if choice.provider not in ("gemini", "anthropic"):
            way = "tagged" if "<tool_call>" in text else "grammar"
            if way != endpoint.profile.tool_calls:
                advice += f", or ACE_CAPABILITIES=tool_calls={way}"
        raise ModelError(f"{error} {advice}.") from error
    return f"{choice.name} called a tool, and took its result"


def describe_profile(settings: Settings, choice: ModelChoice, roles: list[Role]) -> str:
    profile = profile_of(choice, settings)
    budget, context = settings.token_budget, profile.context_tokens
    if "generator" in roles and budget and context and budget > context * 3 // 4:
        raise SettingsError(
            f"ACE_TOKEN_BUDGET is {budget:,}, which leaves too little of the {context:,} tokens "
            f"that {choice.name} takes. Lower it, or give the model a larger context."
        )
    known = profile.model_dump(exclude_none=True).items()
    return " ".join(f"{name}={str(value).lower()}" for name, value in known)


def _sample(role: Role) -> Turn:
    # Given the right answer, code would stand in for a small Curator.
    label = Feedback(correct_answer=None if role == "curator" else "Seven", score=0)
    return Turn(
        question=Question(_QUESTION),
        experience=Experience(id="doctor", task=_QUESTION, answer="Six", feedback=label),
        reflection=Reflection(key_insight="When asked for the days of a week, answer seven."),
    )
