"""Run by a deployed instance before it serves. If it raises, the deployment fails."""

from ace_agent.errors import SettingsError
from ace_agent.settings import load_settings
from ace_agent.store.cloud_sql import route_to
from ace_agent.store.database import Database


def check_instance() -> None:
    """Only here can the secrets' values, the roles and the network be tried."""
    settings = load_settings()
    if not (settings.database_url and route_to(settings.database_url.get_secret_value())):
        raise SettingsError(
            "ACE_DATABASE_URL must name PostgreSQL: this instance's disk does not last."
        )
    database = Database(settings)
    database.check()
    database.close()
