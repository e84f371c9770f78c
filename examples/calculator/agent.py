"""An agent that answers finance questions with a calculator, on the model in ACE_MODEL."""

from google.adk.agents import LlmAgent

from ace_agent import AceLlm

from .arithmetic import calculate

root_agent = LlmAgent(
    name="calculator",
    model=AceLlm(),
    instruction=(
        "You answer finance questions. First call the calculate tool, with the whole formula as "
        "one expression of plain numbers. Then reply with its result alone, as a number."
    ),
    tools=[calculate],
)
