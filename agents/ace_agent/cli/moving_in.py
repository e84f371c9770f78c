"""The settings of the tools that ACE replaces, and what `ace doctor` says of each."""

import os
from collections.abc import Iterator

from ace_agent.cli.findings import Finding

_FAMILY = "AGENTIC_CONTEXT_"
_EQUIVALENTS = {
    "AGENTIC_CONTEXT_MODEL": "ACE_MODEL=anthropic/NAME, or claude-code/NAME with no key",
    "AGENTIC_CONTEXT_API_KEY": "ACE_MODEL_API_KEY",
    "AGENTIC_CONTEXT_BASE_URL": "ACE_BASE_URL",
    "LLM_PROVIDER": "ACE_MODEL, whose prefix names the provider, as in openai/NAME or ollama/NAME",
    "OPENAI_MODEL": "ACE_MODEL=openai/NAME",
    "OLLAMA_MODEL": "ACE_MODEL=ollama/NAME",
    "OLLAMA_BASE_URL": "OLLAMA_HOST or ACE_BASE_URL",
    "MAX_STEPS": "ACE_DEV_MAX_STEPS",
    "LLM_REQUEST_TIMEOUT": "ACE_TIMEOUT_SECONDS",
    "LLM_MAX_RETRIES": "ACE_RETRIES",
    "LLM_RETRY_BACKOFF_SECONDS": "ACE_RETRY_WAIT_SECONDS",
    "EMBEDDING_PROVIDER": "ACE_EMBEDDINGS, whose prefix names the provider",
    "EMBEDDING_MODEL": "ACE_EMBEDDINGS=openai/NAME or ollama/NAME",
    "EMBEDDING_BASE_URL": "ACE_EMBEDDINGS_BASE_URL",
    "EMBEDDING_API_KEY": "ACE_EMBEDDINGS_API_KEY",
    "MEMORY_DB_DIR": "ACE_HOME or ACE_DATABASE_URL",
    "MEMORY_COLLECTION": "ACE_PLAYBOOK",
    "MEMORY_TOP_K": "ACE_TOKEN_BUDGET, which counts tokens and not lessons",
}


def settings_of_other_tools() -> Iterator[Finding]:
    """Only names are shown, since a value may be a key."""
    for name, value in sorted(os.environ.items()):
        if value.strip() and (name in _EQUIVALENTS or name.startswith(_FAMILY)):
            ours = _EQUIVALENTS.get(name)
            advice = f"ACE's own is {ours}" if ours else "ACE has no such setting"
            detail = f"{name} is another tool's setting, and is ignored. {advice}."
            yield {"check": "moving in", "ok": True, "warning": True, "detail": detail}
