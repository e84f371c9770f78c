"""A developer agent: ADK's loop, tools for one folder, and AcePlugin."""
