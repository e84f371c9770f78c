"""Deploying the chat agent to Vertex AI Agent Engine."""
