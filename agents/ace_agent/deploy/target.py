"""Which engine to create or update."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ace_agent.base.text import one_line
from ace_agent.errors import InputError

# The platform's other keys would bring in variables and files that nothing here has checked.
_OPTIONS = (
    "build_config",
    "container_concurrency",
    "description",
    "labels",
    "max_instances",
    "min_instances",
    "psc_interface_config",
    "resource_limits",
)
_ENGINE = re.compile(r"(?:projects/([^/]+)/locations/([^/]+)/reasoningEngines/)?[\w-]+")


@dataclass(frozen=True)
class EngineTarget:
    project: str
    region: str
    display_name: str
    engine: str | None
    service_account: str | None
    options: dict[str, Any]

    def require_vpc(self, what: str) -> None:
        if not self.options.get("psc_interface_config"):
            raise InputError(
                f"{what} is on a private network, which Agent Engine cannot reach by default. "
                "Give a psc_interface_config in --engine-config."
            )


def choose_target(
    *,
    project: str | None,
    region: str | None,
    display_name: str,
    engine: str | None,
    service_account: str | None,
    engine_config: Path | None,
) -> EngineTarget:
    """Flags come first, then the engine's full name, then Google's variables."""
    if engine:
        if not (named := _ENGINE.fullmatch(engine)):
            raise InputError("--engine takes an id, or projects/P/locations/R/reasoningEngines/ID.")
        if region and named[2] and region != named[2]:
            raise InputError(f"--region is {region}, but that engine is in {named[2]}.")
        project, region = project or named[1], region or named[2]
    project = project or os.environ.get("GOOGLE_CLOUD_PROJECT")
    region = region or os.environ.get("GOOGLE_CLOUD_LOCATION")
    service_account = service_account or os.environ.get("GOOGLE_CLOUD_SERVICE_ACCOUNT") or None
    if not project or not re.fullmatch(r"[a-z0-9][a-z0-9.:-]*", project):
        raise InputError("Give a Google Cloud project's id in --project or GOOGLE_CLOUD_PROJECT.")
    if not region or not re.fullmatch(r"[a-z]+(-[a-z]+)+\d+", region):
        problem = f", and {region} is not one" if region else ""
        raise InputError(f"Agent Engine needs a region{problem}. Try --region us-central1.")
    if service_account and not re.fullmatch(r"[\w.+-]+@[\w.-]+\.[a-z]+", service_account):
        raise InputError("--service-account takes NAME@PROJECT.iam.gserviceaccount.com.")
    options = _read_options(engine_config) if engine_config else {}
    return EngineTarget(project, region, display_name, engine, service_account, options)


def _read_options(path: Path) -> dict[str, Any]:
    try:
        options = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as JSON: {one_line(error)}.") from None
    if not isinstance(options, dict) or options.keys() - set(_OPTIONS):
        raise InputError(f"{path} must be an object with no keys but {', '.join(_OPTIONS)}.")
    return options
