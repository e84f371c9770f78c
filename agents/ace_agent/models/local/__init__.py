"""The embedded model: llama.cpp inside this process, reached over loopback."""

from ace_agent.models.local.server import start_local_model

__all__ = ["start_local_model"]
