"""The `ace` command. Commands import ADK only once they need a model."""

import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from ace_agent.base.collector import collect_rarely
from ace_agent.cli.terminal import note, say
from ace_agent.errors import AceError
from ace_agent.models.waiting import listening, without_repeats

# Each command's function or group, in `ace_agent.cli`. Only the one that is run is imported.
_COMMANDS = {
    "serve": "serve:serve",
    "mcp": "mcp:mcp",
    "ask": "ask:ask",
    "dev": "dev:dev",
    "train": "training:train",
    "eval": "training:evaluate",
    "impact": "impact:impact",
    "learn": "learn:learn",
    "worker": "worker:worker",
    "queue": "worker:queue",
    "retry": "worker:retry",
    "forget": "forget:forget",
    "deploy": "deploy:deploy",
    "config": "config:config",
    "doctor": "doctor:doctor",
    "playbook": "playbook:app",
    "review": "review:app",
    "hooks": "hooks:app",
    "pointer": "pointer:app",
    "data": "data:app",
    "example": "example:example",
}


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        say(version("ace-agent"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def _app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        help="Agents that get better from experience, by keeping a playbook of lessons.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in _COMMANDS.keys() & arguments[:1] or _COMMANDS:
        module, _, attribute = _COMMANDS[name].partition(":")
        command = getattr(import_module(f"ace_agent.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    collect_rarely()
    logging.basicConfig(format="%(levelname)s: %(message)s")
    warnings.filterwarnings("ignore", r".*\[EXPERIMENTAL\]")  # ADK, about its own parts
    try:
        with listening(without_repeats(note)):
            _app(sys.argv[1:] if arguments is None else arguments)(arguments, prog_name="ace")
    except AceError as error:
        note(f"Error: {error}")
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
