"""The steps of the chat that call no model."""
