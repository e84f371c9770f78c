"""ADK's client for each provider. The clients do not retry: `Endpoint` does."""

import os

from google.adk.models import BaseLlm, Gemini

from ace_agent.errors import ModelError
from ace_agent.models.choice import ModelChoice, google_login, has_google_credentials
from ace_agent.models.local import start_local_model
from ace_agent.settings import Settings


def connect(choice: ModelChoice, settings: Settings) -> BaseLlm:
    """Blocks: a client library takes a second to import, and the local model minutes to fetch."""
    if choice.provider == "gemini":
        return _gemini(choice)
    if choice.provider == "anthropic":
        return _anthropic(choice)
    if choice.is_embedded:
        server = start_local_model(choice.model, settings.home)
        return _openai(ModelChoice(choice.name, server.base_url, server.api_key))
    return _openai(choice)


def _gemini(choice: ModelChoice) -> BaseLlm:
    if not (choice.api_key or has_google_credentials()):
        raise ModelError(
            f"{choice.name} needs GOOGLE_API_KEY, or GOOGLE_GENAI_USE_ENTERPRISE=true "
            "with a Google Cloud project."
        )
    return Gemini(model=choice.model, base_url=choice.base_url, client_kwargs=google_login(choice))


def _openai(choice: ModelChoice) -> BaseLlm:
    from google.adk.integrations.openai import OpenAILlm
    from openai import AsyncOpenAI, DefaultAsyncHttpxClient

    key = choice.api_key
    if choice.provider == "openai":
        key = key or os.environ.get("OPENAI_API_KEY")
        if not (key or choice.base_url or os.environ.get("OPENAI_BASE_URL")):
            raise ModelError(
                f"{choice.name} needs ACE_MODEL_API_KEY, or ACE_BASE_URL for a server of your own."
            )
    client = AsyncOpenAI(
        base_url=choice.base_url,
        api_key=key or "none",
        max_retries=0,
        timeout=None,
        # A proxy from the environment cannot reach this process's own server.
        http_client=DefaultAsyncHttpxClient(trust_env=False) if choice.is_embedded else None,
    )
    return OpenAILlm(model=choice.model, client=client)


def _anthropic(choice: ModelChoice) -> BaseLlm:
    try:
        from anthropic import AsyncAnthropic
        from google.adk.models.anthropic_llm import AnthropicLlm
    except ImportError:
        raise ModelError(f"{choice.name} needs ace-agent's `anthropic` extra.") from None
    client = AsyncAnthropic(
        base_url=choice.base_url, api_key=choice.api_key, max_retries=0, timeout=None
    )
    if not (client.api_key or client.auth_token):
        raise ModelError(f"{choice.name} needs ANTHROPIC_API_KEY or ACE_MODEL_API_KEY.")
    return AnthropicLlm(model=choice.model, client=client)
