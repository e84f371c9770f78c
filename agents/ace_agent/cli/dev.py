"""`ace dev`."""

import asyncio
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from ace_agent.base.text import storable
from ace_agent.cli.options import PlaybookOption
from ace_agent.errors import InputError
from ace_agent.settings import load_settings


def dev(
    workspace: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Default: ACE_WORKSPACE_DIR, or else ./workspace."),
    ] = None,
    prompt: Annotated[
        str | None,
        typer.Option("--prompt", "-p", metavar="TASK", help="Do this and exit; - reads stdin."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Never ask before an action.")] = False,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="ENTRY", help="The start of a command, a tool or an origin to allow."),
    ] = None,
    max_steps: Annotated[int | None, typer.Option(min=1, help="For one request: 30.")] = None,
    playbook: PlaybookOption = None,
) -> None:
    """Chat with a developer agent that works in a folder, and learns from its commands."""
    settings = load_settings(playbook=playbook, workspace_dir=workspace, dev_max_steps=max_steps)
    allowed = ";".join([settings.dev_allow, *(allow or [])])
    settings = settings.model_copy(update={"dev_allow": allowed})
    if prompt == "-":
        prompt = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    if prompt is not None and not prompt.strip():
        raise InputError("The task is empty.")
    from ace_developer.developer import Developer
    from ace_developer.terminal.chat import Chat

    developer = Developer(
        settings,
        settings.workspace_dir or Path("workspace"),
        allow_all=yes,
        learn="inline" if settings.origin("learn") == "default" else None,
    )
    with asyncio.Runner() as loop, closing(Chat(settings, developer, loop)) as chat:
        if prompt is None:
            chat.run()
        elif not chat.handle(storable(prompt).strip()):
            raise typer.Exit(1)
