"""Handing the files to ADK's own deploy."""

import io
import json
import re
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from pathlib import Path

import google.auth
from google.adk.cli.cli_deploy import to_agent_engine
from google.auth.exceptions import DefaultCredentialsError
from google.genai import Client, errors, types

from ace_agent.base.text import one_line
from ace_agent.deploy.environment import EngineEnvironment
from ace_agent.deploy.target import EngineTarget
from ace_agent.errors import AceError, SettingsError
from ace_agent.models.choice import ModelChoice

_TRIAL_SECONDS = 60


def send(
    files: Mapping[str, bytes],
    environment: EngineEnvironment,
    target: EngineTarget,
    report: Callable[[str], None],
) -> str:
    """Creates or updates the engine, and returns its resource name."""
    try:
        google.auth.default()
    except DefaultCredentialsError:
        advice = "Run `gcloud auth application-default login`."
        raise AceError(f"No Google Cloud credentials were found. {advice}") from None
    for choice in environment.models:
        if environment.location and choice.provider == "gemini" and not choice.base_url:
            report(_check_on_vertex(choice, target.project, environment.location))
    progress = _AdkOutput(report)
    with tempfile.TemporaryDirectory(prefix="ace-deploy-") as root:
        folder, config = Path(root, "ace_agent"), Path(root, "engine.json")
        for name, contents in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(contents)
        variables = {**environment.plain, **environment.secrets}
        config.write_text(json.dumps(target.options | {"env_vars": variables}))
        try:
            with redirect_stdout(progress), warnings.catch_warnings(action="ignore"):
                to_agent_engine(
                    agent_folder=str(folder),
                    agent_engine_config_file=str(config),
                    project=target.project,
                    region=target.region,
                    display_name=target.display_name,
                    service_account=target.service_account,
                    agent_engine_id=target.engine,
                    update_if_exists=not target.engine,
                    python_version=f"{sys.version_info.major}.{sys.version_info.minor}",
                    skip_agent_import_validation=False,
                )
        except Exception as error:
            problem = str(error).replace("replace --update_if_exists with", "add")
            problem = problem.replace(" for --update_if_exists", "")
            problem = problem.replace("--agent_engine_id", "--engine")
            raise AceError(f"The deployment failed: {one_line(problem, 800)}") from error
    if not progress.engine:  # ADK reports some failures only by printing them
        raise AceError("ADK's deploy ended without naming an engine. Its messages are above.")
    return progress.engine


class _AdkOutput(io.TextIOBase):
    """Passes on what ADK prints, which is also the only place that it names the engine."""

    def __init__(self, report: Callable[[str], None]) -> None:
        self._report = report
        self.engine: str | None = None

    def write(self, text: str) -> int:
        if found := re.search(r"projects/\S+/reasoningEngines/[\w-]+", text):
            self.engine = found[0]
        if text.strip():
            self._report(text.strip())
        return len(text)


def _check_on_vertex(choice: ModelChoice, project: str, location: str) -> str:
    """Makes a real call, since Vertex AI lists models at locations that do not serve them."""
    options = types.HttpOptions(timeout=_TRIAL_SECONDS * 1000)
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
