"""Running one role outside the chat."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from google.adk.agents import BaseAgent, InvocationContext
from google.adk.events import Event
from google.adk.runners import InMemoryRunner
from google.genai import types
from pydantic import SkipValidation

from ace_agent.sub_agents.role import RoleAgent
from ace_agent.sub_agents.turn import Turn


class _WithTurn(BaseAgent):
    turn: SkipValidation[Turn]

    async def _run_async_impl(self, ctx: InvocationContext) -> AsyncGenerator[Event, None]:
        self.turn.attach(ctx.session)
        async with aclosing(self.sub_agents[0].run_async(ctx)) as events:
            async for event in events:
                yield event


async def run_alone(role: RoleAgent, turn: Turn) -> None:
    """Run the role in a throwaway session. Its result is left on `turn`."""
    runner = InMemoryRunner(_WithTurn(name="ace", turn=turn, sub_agents=[role]), app_name="ace")
    session = await runner.session_service.create_session(app_name="ace", user_id="ace")
    start = types.UserContent("Go on.")
    async for _ in runner.run_async(user_id="ace", session_id=session.id, new_message=start):
        pass
