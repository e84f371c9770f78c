"""`ace doctor`."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import typer

from ace_agent.cli.options import JsonOption, PlaybookOption
from ace_agent.cli.terminal import say, say_json
from ace_agent.errors import AceError
from ace_agent.models.choice import ModelChoice, choose_model
from ace_agent.playbook.markdown import count
from ace_agent.settings import ROLES, Settings, load_settings


def doctor(playbook: PlaybookOption = None, as_json: JsonOption = False) -> None:
    """Check the settings, the store and each model, and say how to mend what is wrong."""
    findings = []
    for finding in _examine(playbook):
        findings.append(finding)
        if not as_json:
            say(f"{'ok' if finding['ok'] else 'FAIL':5}{finding['check']:10}{finding['detail']}")
    if as_json:
        say_json(findings)
    raise typer.Exit(0 if all(finding["ok"] for finding in findings) else 1)


def _examine(playbook: str | None) -> Iterator[dict[str, Any]]:
    finding = _check("settings", lambda: f"home is {load_settings(playbook=playbook).home}")
    yield finding
    if not finding["ok"]:
        return
    settings = load_settings(playbook=playbook, retries=0)
    yield _check("prompts", partial(_prompts, settings))
    yield _check("store", partial(_store, settings))
    for choice in dict.fromkeys(choose_model(settings, role) for role in ROLES):
        yield _check("model", partial(_model, settings, choice))
    yield _check("search", partial(_embeddings, settings))


def _check(name: str, probe: Callable[[], str]) -> dict[str, Any]:
    try:
        return {"check": name, "ok": True, "detail": probe()}
    except AceError as error:
        return {"check": name, "ok": False, "detail": str(error)}


def _prompts(settings: Settings) -> str:
    from ace_agent.prompts import Prompts

    Prompts(settings.prompts_dir)
    return f"overridden from {settings.prompts_dir}" if settings.prompts_dir else "built in"


def _store(settings: Settings) -> str:
    from ace_agent.store.playbooks import StoredPlaybook

    stored = StoredPlaybook.of(settings)
    stored.database.check()
    detail = (
        f"{stored.database}: playbook {stored.name} has {count(stored.head().active, 'bullet')}"
    )
    if waiting := stored.queue.count_waiting():
        detail += f"; {count(waiting, 'experience')} waiting, so run `ace retry`"
    return detail


def _embeddings(settings: Settings) -> str:
    from ace_agent.models.embeddings import Embedder

    embedder = Embedder.of(settings)
    if embedder is None:
        return "keywords only"
    logging.getLogger("ace_agent.models.embeddings").setLevel(logging.ERROR)  # said below
    return f"keywords, and {embedder.choice.name} ({embedder.embed(['test']).size} dimensions)"


def _model(settings: Settings, choice: ModelChoice) -> str:
    from ace_agent.models.local.files import cached_file
    from ace_agent.models.local.server import require_local_extra

    if choice.is_embedded:
        require_local_extra()
        if cached_file(choice.model, settings.home) is None:
            return f"{choice.name} is not fetched yet; `ace serve` or `ace ask` will fetch it"
    started = time.monotonic()
    asyncio.run(_try_model(settings, choice))
    return f"{choice.name} replied in {time.monotonic() - started:.1f} s"


async def _try_model(settings: Settings, choice: ModelChoice) -> None:
    from google.adk.models.llm_request import LlmRequest
    from google.genai import types

    from ace_agent.models.endpoint import Endpoint
    from ace_agent.models.reliable import ReliableLlm
    from ace_agent.models.usage import Usage
    from ace_agent.schemas.replies import GeneratorOutput
    from ace_agent.sub_agents.reply_schema import list_of, reply_schema, text

    short = {"reasoning": list_of(text(40), 0), "bullet_ids": list_of(text(40), 0)}
    config = types.GenerateContentConfig(
        response_mime_type="application/json",
        response_schema=reply_schema(
            GeneratorOutput, short | {"final_answer": text(20, 1)} if choice.is_embedded else {}
        ),
    )
    question = types.UserContent('Reply in JSON, with "OK" as the final_answer.')
    model = ReliableLlm(
        model=choice.name, endpoint=Endpoint(choice, settings, Usage()), reply_type=GeneratorOutput
    )
    await model.ask_until_valid(LlmRequest(contents=[question], config=config))
