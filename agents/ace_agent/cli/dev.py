"""`ace dev`."""

import asyncio
import sys
from collections.abc import Container
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ace_agent.base.text import storable
from ace_agent.cli.options import PlaybookOption
from ace_agent.errors import InputError, StoreError
from ace_agent.playbook.changes import diff_text
from ace_agent.settings import Settings, load_settings

if TYPE_CHECKING:
    from google.adk.apps import App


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
    from ace_developer.terminal.repl import Repl

    developer = Developer(
        settings,
        settings.workspace_dir or Path("workspace"),
        allow_all=yes,
        learn="inline" if settings.origin("learn") == "default" else None,
    )
    access = _PlaybookAccess(settings.model_copy(update={"playbook": developer.playbook}))
    with asyncio.Runner() as loop, closing(Repl(settings, developer, access, loop)) as repl:
        if prompt is None:
            repl.run()
        elif not repl.handle(storable(prompt).strip()):
            raise typer.Exit(1)


class _PlaybookAccess:
    """Gives the prompt the chat's commands and the playbook's history. See `PlaybookAccess`."""

    def __init__(self, settings: Settings) -> None:
        from ace_agent.chat.commands import COMMANDS
        from ace_agent.store.playbooks import StoredPlaybook

        self._settings, self._stored = settings, StoredPlaybook.of(settings)
        self.command_names: Container[str] = {name for c in COMMANDS for name in c.names}
        self.command_help = "\n".join(map(str, COMMANDS))

    def command_app(self) -> "App":
        from google.adk.apps import App

        from ace_agent.agent import build_cycle
        from ace_agent.core import Core

        return App(name="ace_agent", root_agent=build_cycle(Core(self._settings)))

    def version(self) -> int | None:
        try:
            return self._stored.head().version
        except StoreError:  # the plugin says so, and works on without it
            return None

    def lessons_since(self, version: int) -> str:
        try:
            changes = self._stored.history.between(version)
        except StoreError:
            return ""
        return diff_text(change for change in changes if change.kind != "tag")
