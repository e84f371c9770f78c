"""The `ace` command. Commands import ADK only once they need a model."""

import atexit
import gc
import logging
import os
import sys
import warnings
from collections.abc import Sequence

import typer

from ace_agent.cli import data, hooks, playbook, pointer, review, training
from ace_agent.cli.ask import ask
from ace_agent.cli.config import config
from ace_agent.cli.deploy import deploy
from ace_agent.cli.doctor import doctor
from ace_agent.cli.forget import forget
from ace_agent.cli.learn import learn
from ace_agent.cli.retry import retry
from ace_agent.cli.serve import serve
from ace_agent.cli.terminal import note
from ace_agent.cli.worker import queue, worker
from ace_agent.errors import AceError

app = typer.Typer(
    help="Agents that get better from experience, by keeping a playbook of lessons.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (serve, ask, learn, worker, queue, retry, forget, config, doctor, deploy):
    app.command()(command)
app.command()(training.train)
app.command("eval")(training.evaluate)
app.add_typer(playbook.app, name="playbook")
app.add_typer(review.app, name="review")
app.add_typer(data.app, name="data")
app.add_typer(hooks.app, name="hooks")
app.add_typer(pointer.app, name="pointer")


def main(arguments: Sequence[str] | None = None) -> None:
    # Python's default rescans every imported module and loaded bullet many times over.
    gc.set_threshold(100_000, 10, 10)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(levelname)s: %(message)s")
    warnings.filterwarnings("ignore", r".*\[EXPERIMENTAL\]")  # ADK, about its own parts
    try:
        app(arguments, prog_name="ace")
    except AceError as error:
        note(f"Error: {error}")
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
