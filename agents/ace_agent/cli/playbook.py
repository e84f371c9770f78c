"""`ace playbook`."""

from typing import Annotated, Literal

import typer

from ace_agent.cli.options import PlaybookOption
from ace_agent.cli.terminal import note, say_json
from ace_agent.settings import load_settings
from ace_agent.store.database import Database
from ace_agent.store.playbooks import StoredPlaybook

app = typer.Typer(help="Read what was learned.", no_args_is_help=True)


@app.command()
def export(
    file_format: Annotated[Literal["json"], typer.Option("--format")] = "json",
    playbook: PlaybookOption = None,
) -> None:
    """Print the whole playbook."""
    settings = load_settings(playbook=playbook)
    loaded = StoredPlaybook(Database(settings), settings.playbook).load()
    if not loaded.version:
        note(f"The playbook {settings.playbook} is empty.")
    say_json(loaded.to_dict())
