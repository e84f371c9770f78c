"""`ace playbook`."""

import typer

from ace_agent.cli.playbook import editing, files, history, reading, refining

app = typer.Typer(help="Read and change what was learned.", no_args_is_help=True)
for module in (reading, editing, history, files, refining):
    app.add_typer(module.app)
