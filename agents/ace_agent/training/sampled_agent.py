"""The user's agent as an ADK `Sampler` runs and scores it."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from google.adk.agents import LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.apps import App
from google.adk.models.llm_request import LlmRequest
from google.adk.optimization.sampler import Sampler

from ace_agent.base.text import one_line
from ace_agent.errors import InputError, ModelError
from ace_agent.integrations.adk.callback import llm_agents, users_own
from ace_agent.integrations.adk.injection import instruction_of, tools_of
from ace_agent.integrations.adk.replay import AgentRunner, serve_fixed
from ace_agent.learning.replay import Rerun
from ace_agent.learning.trace import Trace, as_text, is_failure
from ace_agent.prompts import Prompts
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience, Feedback, Start
from ace_agent.schemas.task import Case
from ace_agent.schemas.tool_calls import ToolCall, calls_as_text

ExampleSet = Literal["train", "validation"]
_Json = Mapping[str, Any]


@dataclass(frozen=True)
class _Example:
    example_set: ExampleSet
    id: str
    turn: int  # that is learned from: the first that failed at the start, or else the last


@dataclass(frozen=True)
class _Sample:
    score: float
    turns: list[_Json]  # in `LocalEvalSampler`'s form
    setup: dict[str, list[str]]  # the instructions and the tools that its models were sent


class SampledAgent(AgentRunner):
    """The sampler runs on the loop that made this, whichever loop asks."""

    def __init__(self, agent: LlmAgent, sampler: Sampler[Any], prompts: Prompts) -> None:
        super().__init__(App(name="sampled", root_agent=agent), prompts, may_rerun=True)
        self._agent, self._sampler, self._loop = agent, sampler, asyncio.get_running_loop()
        self._examples: dict[str, _Example] = {}
        self._unused: dict[_Example, _Sample] = {}  # the runs that `cases` made

    async def cases(self, example_set: ExampleSet, ids: list[str]) -> list[Case]:
        """A sampler tells an example's question only by running it."""
        cases = []
        for example_id in ids:
            sample = await self._sample(example_set, example_id, [], vary=False)
            failed = (n for n, turn in enumerate(sample.turns) if _failed_metrics(turn))
            example = _Example(example_set, example_id, next(failed, len(sample.turns) - 1))
            *earlier, (question, answer) = map(_exchange, sample.turns[: example.turn + 1])
            cases.append(
                Case(question=question, answer=answer, earlier_turns=earlier, origin=example_id)
            )
            key = _key(question, Start(turns=earlier))
            self._unused[self._examples.setdefault(key, example)] = sample
        return cases

    async def attempt(self, task: str, bullets: list[Bullet], start: Start) -> Experience:
        example = self._examples[_key(task, start)]
        sample = None if bullets else self._unused.pop(example, None)
        sample = sample or await self._sample(example.example_set, example.id, bullets, vary=False)
        turn = sample.turns[: example.turn + 1][-1]
        actual, expected = turn["actual_invocation"], turn.get("expected_invocation") or {}
        steps = [
            step
            for call in actual.get("tool_calls", [])
            for step in (
                f"{self.name} calls {call['name']}: {as_text(call['args'])}",
                f"{call['name']} returns: {as_text(call['response'])}",
            )
        ]
        answer = actual["agent_response"]
        trace = Trace(task, answer, steps, start.turns, None, *sample.setup.values())
        remarks = [f"It failed {name}." for name in _failed_metrics(turn)]
        if remarks and (calls := _calls(expected)):
            remarks.append(f"The expected tool calls are {calls_as_text(calls)}")
        label = Feedback(
            source="label",
            correct_answer=_exchange(turn)[1] or None,
            score=min(max(sample.score, 0), 1),
            comment=" ".join(remarks) or None,
        )
        traced = await asyncio.to_thread(trace.experience, bullets, id="", agent=self.name)
        return traced.model_copy(update={"task": task, "can_rerun": True, "feedback": label})

    def can_rerun(self, case: Experience) -> bool:
        example = self._examples.get(_key(case.task, case.replay_start))
        return super().can_rerun(case) and bool(example and example.example_set == "train")

    async def rerun(self, case: Experience, bullets: list[Bullet], *, vary: bool) -> Rerun:
        example = self._examples[_key(case.task, case.replay_start)]
        sample = await self._sample(example.example_set, example.id, bullets, vary=vary)
        actual = sample.turns[: example.turn + 1][-1]["actual_invocation"]
        return Rerun(actual["agent_response"], sample.score, _calls(actual))

    async def close(self) -> None:
        """The agent is the caller's to close."""

    async def _sample(
        self, example_set: ExampleSet, example_id: str, bullets: list[Bullet], *, vary: bool
    ) -> _Sample:
        setup: dict[str, list[str]] = {"instructions": [], "tools": []}

        def serve(callback_context: CallbackContext, llm_request: LlmRequest) -> None:
            if not setup["instructions"]:
                agent = callback_context.get_invocation_context().agent
                setup.update(
                    instructions=[instruction_of(llm_request, agent)], tools=tools_of(llm_request)
                )
            serve_fixed(llm_request, callback_context, bullets, self.prompts, vary=vary)

        candidate = self._agent.clone()
        for agent in llm_agents(candidate):
            agent.before_model_callback = [*users_own(agent.before_model_callback), serve]
        if self.usage:
            self.usage.count_call()
        sampling = self._sampler.sample_and_score(candidate, example_set, [example_id], True)
        result = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(sampling, self._loop))
        data = (getattr(result, "data", None) or {}).get(example_id) or {}
        if example_id not in result.scores or data.get("invocations") == []:
            raise ModelError(f"The sampler could not run {one_line(example_id, 80)}.")
        return _Sample(result.scores[example_id], _turns(data), setup)


def _turns(data: _Json) -> list[_Json]:
    if turns := data.get("invocations"):
        return list(turns)
    if "question" not in data:
        raise InputError(
            "The sampler's data for an example must be like LocalEvalSampler's, or have "
            '"question", "answer" and "expected".'
        )
    asked = {"user_prompt": as_text(data["question"])}
    actual, expected = (as_text(data.get(name, "")) for name in ("answer", "expected"))
    return [
        {
            "actual_invocation": asked | {"agent_response": actual},
            "expected_invocation": asked | {"agent_response": expected},
        }
    ]


def _exchange(turn: _Json) -> tuple[str, str]:
    """The question, and the expected answer or else the expected calls."""
    expected = turn.get("expected_invocation") or {}
    calls = calls_as_text(_calls(expected)) if _calls(expected) else ""
    return turn["actual_invocation"]["user_prompt"], expected.get("agent_response") or calls


def _calls(invocation: _Json) -> list[ToolCall]:
    calls = invocation.get("tool_calls", [])
    return [ToolCall.model_validate(c) for c in calls if not is_failure(c["response"] or {})]


def _failed_metrics(turn: _Json) -> list[str]:
    results = turn.get("eval_metric_results", [])
    return [result["metric_name"] for result in results if result["eval_status"] == "FAILED"]


def _key(question: str, start: Start) -> str:
    return repr((question, start.turns))
