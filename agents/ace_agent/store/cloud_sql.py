"""Reaching Cloud SQL through Google's connector, which needs no socket and no allowed address.

`postgresql://USER@/NAME?cloud_sql=PROJECT:REGION:INSTANCE` asks for it. With no password, the
login is by IAM.
"""

import atexit
import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError

from ace_agent.base.text import one_line
from ace_agent.errors import SettingsError

if TYPE_CHECKING:
    from google.cloud.sql.connector import Connector

URL_FORM = "postgresql://USER@/DATABASE?cloud_sql=PROJECT:REGION:INSTANCE"


@dataclass(frozen=True)
class ServerRoute:
    """How a URL reaches its server. It holds no password."""

    instance: str | None
    hosts: list[str]
    user: str
    options: list[str]
    has_password: bool
    needs_vpc: bool


def route_to(database_url: str) -> ServerRoute | None:
    """None unless the URL is PostgreSQL's."""
    try:
        url = sa.make_url(database_url)
    except (ArgumentError, ValueError):
        return None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        return None
    query = url.normalized_query
    hosts = [url.host or "", *query.get("host", ()), *query.get("hostaddr", ())]
    return ServerRoute(
        instance=_instance(url),
        hosts=[host for listed in hosts for host in listed.split(",") if host],
        user=url.username or "",
        options=list(query),
        has_password=bool(url.password) or any("password" in option for option in query),
        needs_vpc=url.query.get("ip_type", "public") != "public",
    )


def use_connector_if_named(engine: sa.Engine) -> None:
    if not (instance := _instance(engine.url)):
        return
    try:
        import google.cloud.sql.connector  # noqa: F401
    except ImportError:
        raise SettingsError("A cloud_sql= database needs ace-agent's `gcp` extra.") from None

    @sa.event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, _args: object, given: dict[str, Any]) -> Any:
        options = {"enable_iam_auth": not given.get("password"), **given}
        del options["cloud_sql"]
        options["db"], options["timeout"] = options.pop("dbname"), options.pop("connect_timeout")
        try:
            return _connector().connect(instance, "psycopg", **options)
        except Exception as error:  # its errors share no base class
            raise ConnectionError(one_line(error)) from error


def _instance(url: sa.URL) -> str | None:
    if (instance := url.query.get("cloud_sql")) is None:
        return None
    is_named = re.fullmatch(r"([\w.-]+:)?[\w-]+:[\w-]+:[\w-]+", str(instance))
    if not (is_named and url.username and url.database) or url.host:
        raise SettingsError(f"For Cloud SQL, write ACE_DATABASE_URL as {URL_FORM}.")
    if url.query.get("ip_type", "public") not in ("public", "private", "psc"):
        raise SettingsError("In ACE_DATABASE_URL, ip_type must be public, private or psc.")
    return str(instance)


@cache
def _connector() -> "Connector":
    from google.cloud.sql.connector import Connector

    # Lazy, since a serverless instance may get no processor time between requests.
    connector = Connector(refresh_strategy="lazy")
    atexit.register(connector.close)
    return connector
