"""Learning for any ADK agent."""
