"""`ace playbook`."""

from collections.abc import Callable

import typer

from ace_agent.cli.playbook import editing, files, refining, viewing

# In the order that --help lists them.
_COMMANDS: dict[str, Callable[..., None]] = {
    "list": viewing.list_playbooks,
    "status": viewing.status,
    "show": viewing.show,
    "search": viewing.search,
    "add": editing.add,
    "edit": editing.edit,
    "remove": editing.remove,
    "restore": editing.restore,
    "pin": editing.pin,
    "unpin": editing.unpin,
    "task": editing.task,
    "clear": editing.clear,
    "history": viewing.history,
    "diff": viewing.diff,
    "undo": editing.undo,
    "rollback": editing.rollback,
    "why": viewing.why,
    "import": files.import_file,
    "export": files.export,
    "sync": files.sync,
}

app = typer.Typer(help="Read and change what was learned.", no_args_is_help=True)
for name, command in _COMMANDS.items():
    app.command(name)(command)
app.add_typer(refining.app)
