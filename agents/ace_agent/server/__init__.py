"""ADK's web UI and API server, serving our app."""
