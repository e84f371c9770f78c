"""Whether an Agent Engine instance can reach the database and the models. No name is looked up."""

import ipaddress
import re

from ace_agent.deploy.secret_references import ask_for_reference
from ace_agent.deploy.target import Target
from ace_agent.errors import SettingsError
from ace_agent.store.cloud_sql import URL_FORM, route_to

_THIS_MACHINE = re.compile(r"[/@].*|(.*\.)?localhost|.*\.local|host\.docker\.internal")
_FILE_OPTIONS = {"passfile", "service", "sslcert", "sslkey", "sslrootcert"}
_USE_CLOUD_SQL = f"Set ACE_DATABASE_URL={URL_FORM}."


def check_host(what: str, host: str, target: Target, advice: str) -> None:
    host = host.lower().rstrip(".")
    try:
        address = ipaddress.ip_address(host)
        is_local, is_private = address.is_loopback or address.is_unspecified, address.is_private
    except ValueError:
        is_local = bool(_THIS_MACHINE.fullmatch(host))
        is_private = "." not in host or host.endswith(".internal")
    if is_local:
        raise SettingsError(f"{what} is on this machine, out of Agent Engine's reach. {advice}")
    if is_private:
        target.require_vpc(what)


def check_database(url: str | None, target: Target) -> None:
    """Passes only a URL that is safe to show: Cloud SQL with an IAM login."""
    if url is None or url.startswith("sqlite"):
        raise SettingsError(
            "The store is SQLite, and Agent Engine's instances have no shared or lasting disk: "
            f"each would learn alone, and forget when it stops. {_USE_CLOUD_SQL}"
        )
    if not (route := route_to(url)):
        raise SettingsError(f"ACE_DATABASE_URL is not a PostgreSQL URL. {_USE_CLOUD_SQL}")
    if any(host.startswith("/cloudsql/") for host in route.hosts):
        raise SettingsError(f"Agent Engine has no /cloudsql socket. {_USE_CLOUD_SQL}")
    if files := _FILE_OPTIONS.intersection(route.options):
        raise SettingsError(
            f"{min(files)} in ACE_DATABASE_URL needs a file of this machine. {_USE_CLOUD_SQL}"
        )
    if not route.instance:
        for host in route.hosts or ["localhost"]:
            check_host(
                "The database", re.sub(r"^([^:]+):\d+$", r"\1", host), target, _USE_CLOUD_SQL
            )
    elif route.needs_vpc:
        target.require_vpc("The database")
    if route.has_password or not route.instance:
        reason = "ACE_DATABASE_URL is shipped as it is only for Cloud SQL with no password."
        ask_for_reference("ACE_DATABASE_URL", reason)
    _check_iam_user(route.user, target.service_account)


def _check_iam_user(user: str, service_account: str | None) -> None:
    suffix = ".gserviceaccount.com"
    user = user.removesuffix(suffix)
    if service_account:
        expected = service_account.removesuffix(suffix)
        if user != expected:
            raise SettingsError(
                "With no password the engine logs in as its service account, so the user in "
                f"ACE_DATABASE_URL must be {expected.replace('@', '%40')}."
            )
    elif not user.endswith("@gcp-sa-aiplatform-re.iam"):  # the platform's default identity
        account = user + suffix if user.endswith(".iam") else "EMAIL"
        raise SettingsError(
            "With no password in ACE_DATABASE_URL the engine logs in as its service account. "
            f"Add --service-account {account}."
        )
