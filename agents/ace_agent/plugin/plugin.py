"""Where pickles of release 569a0bb look for `AcePlugin`."""

from ace_agent.integrations.adk.plugin import AcePlugin

__all__ = ["AcePlugin"]
