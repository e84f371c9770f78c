"""The store through Google's real connector. Its Admin API and its TLS are stand-ins."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import google.auth
import pytest
import sqlalchemy as sa
from google.auth.credentials import AnonymousCredentials
from google.cloud.sql.connector import connector
from google.cloud.sql.connector.client import CloudSQLClient
from google.cloud.sql.connector.connection_info import ConnectionInfo
from google.cloud.sql.connector.lazy import LazyRefreshCache

from ace_agent.store import cloud_sql

INSTANCE = "shop:europe-west4:db"


@pytest.fixture(autouse=True)
def fresh_connector():
    cloud_sql._connector.cache_clear()


@pytest.fixture
def admin_api(postgres, monkeypatch):
    """Sends the connector to the local server, and records whether it asked for an IAM login."""
    asked = []
    no_tls = SimpleNamespace(wrap_socket=lambda plain, **_: plain)

    async def describe(_client, name, _keys, by_iam):
        asked.append((str(name), by_iam))
        expiry = datetime.now(UTC) + timedelta(hours=1)
        addresses = {"PRIMARY": ["127.0.0.1"]}
        return ConnectionInfo(name, "", "", b"", addresses, "POSTGRES_17", expiry, no_tls)

    async def no_probe(*_):
        pass

    monkeypatch.setattr(google.auth, "default", lambda **_: (AnonymousCredentials(), "shop"))
    monkeypatch.setattr(CloudSQLClient, "get_connection_info", describe)
    monkeypatch.setattr(LazyRefreshCache, "_probe_connection", no_probe, raising=False)
    monkeypatch.setattr(connector, "SERVER_PROXY_PORT", sa.make_url(postgres).port)
    return asked


@pytest.mark.postgres
@pytest.mark.parametrize(("login", "by_iam"), [("ace", True), ("ace:password", False)])
def test_a_lesson_goes_through_the_connector(
    admin_api, postgres, teach, contents, ace, env, login, by_iam
):
    url = f"postgresql://{login}@/{sa.make_url(postgres).database}?cloud_sql={INSTANCE}"
    env(ACE_DATABASE_URL=url)
    teach("Refunds go to Billing.")
    assert admin_api == [(INSTANCE, by_iam)]

    env(ACE_DATABASE_URL=f"{url}&ip_type=private")
    assert "PRIVATE" in ace("playbook", "export").error

    env(ACE_DATABASE_URL=postgres)
    assert contents() == ["Refunds go to Billing."]


def test_missing_credentials_get_one_line_that_names_the_instance(ace, env):
    env(ACE_DATABASE_URL=f"postgresql://ace:hunter2@/ace?cloud_sql={INSTANCE}")
    error = ace("playbook", "export").error
    assert f"Cannot use the store at postgresql://{INSTANCE}/ace" in error
    assert "hunter2" not in error
