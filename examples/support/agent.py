"""A shop's support agent, with tools over a SQLite database. One line makes it learn."""

import os

from google.adk.agents import LlmAgent
from google.adk.apps import App

from ace_agent import AceLlm, AcePlugin

from .shop import find_order, refund_order

root_agent = LlmAgent(
    name="support",
    model=AceLlm(os.environ.get("SUPPORT_MODEL")),  # by default ACE_MODEL, which may be local
    instruction="You help the customers of a shop with their orders. Be brief.",
    tools=[find_order, refund_order],
)
# With `attach`, the lessons also reach `adk optimize`, which leaves an app's plugins out.
app = App(name="support", root_agent=root_agent, plugins=[AcePlugin("support").attach(root_agent)])
