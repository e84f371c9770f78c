"""The files to ship. They are chosen by kind, so that no stray key or data file goes along."""

import re
from importlib.metadata import PackageNotFoundError, distribution, requires, version
from pathlib import Path

from ace_agent.deploy.environment import EngineEnvironment
from ace_agent.errors import SettingsError
from ace_agent.prompts import Prompts

_PACKAGE = Path(__file__).parents[1]
_NOT_FOR_THE_ENGINE = ("cli/", "server/")
_STARTUP = b"\nfrom ace_agent.deploy.startup import check_instance\n\ncheck_instance()\n"


def bundle(environment: EngineEnvironment, prompts_dir: Path | None) -> dict[str, bytes]:
    """Returns each file's contents, by its path in the agent's folder."""
    Prompts(prompts_dir)  # raises if one is wrong
    files = {}
    for path in sorted([*_PACKAGE.rglob("*.py"), *_PACKAGE.rglob("*.j2")]):
        name = path.relative_to(_PACKAGE).as_posix()
        if not name.startswith(_NOT_FOR_THE_ENGINE) and "/." not in f"/{name}":
            files[name] = path.read_bytes()
    for path in sorted(_PACKAGE.glob("prompts/*.md")):
        own = prompts_dir / path.name if prompts_dir else path
        files[f"prompts/{path.name}"] = (own if own.is_file() else path).read_bytes()
    files["agent.py"] += _STARTUP
    files["requirements.txt"] = "\n".join([*_requirements(environment), ""]).encode()
    return files


def _requirements(environment: EngineEnvironment) -> list[str]:
    extras = {"", "gcp", "postgres"}
    if any(choice.provider == "anthropic" for choice in environment.models):
        extras.add("anthropic")
    try:
        for needed in ("google-cloud-agentplatform", "cloud-sql-python-connector", "psycopg"):
            distribution(needed)
        declared = requires("ace-agent") or []
    except PackageNotFoundError:
        raise SettingsError("Deploying needs ace-agent installed with its `gcp` extra.") from None
    # ADK writes the image's start command for its own version.
    lines = [f"google-adk[a2a]=={version('google-adk')}"]
    for line in declared:
        requirement, *extra = re.split(r"\s*;\s*extra == ", line)
        if "".join(extra).strip("'\"") in extras:
            lines.append(requirement)
    return list(dict.fromkeys(lines))
