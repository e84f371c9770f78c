"""An agent that answers a question with one SQL query, on the SQLite file in SQL_DATABASE."""

from google.adk.agents import LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.tools import ToolContext
from google.genai import types

from ace_agent import AceLlm

from .database import rows_of, schema

_SHOWN = "temp:shown"


def run_sql(query: str, tool_context: ToolContext) -> dict[str, str]:
    """Run one SQLite SELECT statement. The user is shown the rows that it returns."""
    result = rows_of(query)
    tool_context.state[_SHOWN] = result.get("rows") or f"Error: {result['error']}"
    tool_context.actions.skip_summarization = True  # a model may alter the rows that it retells
    return result


def show_rows(callback_context: CallbackContext) -> types.Content | None:
    shown = callback_context.state.get(_SHOWN)
    return types.ModelContent(shown) if shown else None


_INSTRUCTION = (
    "You answer questions about a SQLite database. Call the run_sql tool once, with a query that "
    f"returns the answer and no other columns.\n\nTables:\n{schema()}"
)

root_agent = LlmAgent(
    name="sql",
    model=AceLlm(),
    instruction=lambda _: _INSTRUCTION,  # as a string, ADK would read braces in a column's name
    tools=[run_sql],
    after_agent_callback=show_rows,
)
