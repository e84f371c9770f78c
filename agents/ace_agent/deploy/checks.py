"""Whether a deployed instance can reach its database and its models."""

import ipaddress
import re

from google.genai import Client, errors, types

from ace_agent.base.text import one_line
from ace_agent.deploy.secret_references import ask_for_reference
from ace_agent.deploy.target import Target
from ace_agent.errors import SettingsError
from ace_agent.models.choice import ModelChoice
from ace_agent.store.cloud_sql import URL_FORM, route_to

_THIS_MACHINE = re.compile(r"[/@].*|(.*\.)?localhost|.*\.local|host\.docker\.internal")
_FILE_OPTIONS = {"passfile", "service", "sslcert", "sslkey", "sslrootcert"}
_USE_CLOUD_SQL = f"Set ACE_DATABASE_URL={URL_FORM}."
_EVERYWHERE = ("global", "us", "eu")
_OUTSIDE_THE_EU = ("europe-west2", "europe-west6")  # London and Zurich
_REGIONAL_MODELS = re.compile(r"gemini-(2\.|embedding-001)")
_SECONDS = 60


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


def vertex_location(named: str | None, region: str, models: list[ModelChoice]) -> str:
    """Current models are not served from regions, so a region gives way to the area around it.

    A location that the user named never gives way to `global`: their data may have to stay.
    """
    wanted = named or region
    if all(_REGIONAL_MODELS.match(choice.name) for choice in models) or wanted in _EVERYWHERE:
        return wanted
    if wanted.startswith("europe-") and wanted not in _OUTSIDE_THE_EU:
        return "eu"
    return "us" if wanted.startswith("us-") else named or "global"


def check_on_vertex(choice: ModelChoice, project: str, location: str) -> str:
    """By a real call, since Vertex AI lists models at locations that do not serve them."""
    options = types.HttpOptions(timeout=_SECONDS * 1000)
    client = Client(vertexai=True, project=project, location=location, http_options=options)
    try:
        if "embedding" in choice.name:
            client.models.embed_content(model=choice.model, contents="Hello")
        else:
            config = types.GenerateContentConfig(
                max_output_tokens=16,
                automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            )
            client.models.generate_content(model=choice.model, contents="Hello", config=config)
    except Exception as error:
        if isinstance(error, errors.APIError) and error.code == 404:
            advice = "Check its name."
            if location != "global":
                advice = "Check its name, or set GOOGLE_CLOUD_LOCATION=global and give --region."
            raise SettingsError(
                f"Vertex AI does not serve {choice.name} to {project} at the location {location}, "
                f"so the deployment could not use it. {advice}"
            ) from None
        # The engine has an identity of its own, and checks again as it starts.
        return f"Warning: {choice.name} could not be tried from here ({one_line(error, 160)})."
    return f"{choice.name} answers at the location {location}."
