"""`ace hooks`."""

import typer

from ace_agent.cli.hooks.install import install, rollback, uninstall
from ace_agent.cli.hooks.status import status

app = typer.Typer(help="Attach the playbook to Claude Code or Codex.", no_args_is_help=True)
for command in (install, uninstall, rollback, status):
    app.command()(command)
