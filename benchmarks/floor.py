"""ADK's own floor, for `scale`: three model steps with no playbook, schema or store."""

from google.adk.agents import LlmAgent, SequentialAgent

root_agent = SequentialAgent(
    name="floor",
    sub_agents=[
        LlmAgent(name=name, model="gemini-3.5-flash", instruction="Reply in one word.")
        for name in ("first", "second", "third")
    ],
)
