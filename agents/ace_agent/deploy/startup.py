"""Run by a deployed instance before it serves. If it raises, the deployment fails."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

from google.adk.models.llm_request import LlmRequest
from google.genai import types

from ace_agent.errors import ModelError, QuotaError, SettingsError
from ace_agent.models.choice import ModelChoice, choose_model
from ace_agent.models.endpoint import Endpoint
from ace_agent.models.faults import is_transient
from ace_agent.models.usage import Usage
from ace_agent.settings import ROLES, Settings, load_settings
from ace_agent.store.cloud_sql import route_to
from ace_agent.store.database import Database

logger = logging.getLogger(__name__)

_BRIEFLY = {"retries": 0, "timeout_seconds": 15}


def check_instance() -> None:
    """Tries the database and the models, with the secrets and network that only an instance has."""
    settings = load_settings()
    if not (settings.database_url and route_to(settings.database_url.get_secret_value())):
        raise SettingsError(
            "ACE_DATABASE_URL must name PostgreSQL: this instance's disk does not last."
        )
    database = Database(settings)
    database.check()
    database.close()
    choices = dict.fromkeys(choose_model(settings, role) for role in ROLES)
    trials = [_try_model(choice, settings.model_copy(update=_BRIEFLY)) for choice in choices]
    with ThreadPoolExecutor() as threads:  # the server may be importing this on its event loop
        list(threads.map(asyncio.run, trials))


async def _try_model(choice: ModelChoice, settings: Settings) -> None:
    """An outage or a quota must not keep instances from starting. Any other failure does."""
    request = LlmRequest(contents=[types.UserContent("Reply with OK.")])
    try:
        await Endpoint(choice, settings, Usage()).call(request)
    except ModelError as error:
        if not (isinstance(error, QuotaError) or is_transient(error.__cause__ or error)):
            raise
        logger.warning("Starting all the same. %s", error)
