"""`ace hooks`: installing, removing and restoring a coding agent's hooks."""

import difflib
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ace_agent.base.files import make_private
from ace_agent.base.paths import pointer_folder
from ace_agent.base.projects import Project
from ace_agent.cli.hooks_commands import HostCommands
from ace_agent.cli.hooks_next_steps import say_next_steps
from ace_agent.cli.hooks_status import is_remote, iso_time, status
from ace_agent.cli.terminal import note, say
from ace_agent.errors import InputError, NotFoundError
from ace_agent.hooks.preferences import HookPreferences, read_preferences, write_preferences
from ace_agent.integrations.coding_agents.install_model import (
    prepare_reading_models,
    with_reading_model,
)
from ace_agent.integrations.coding_agents.installer import (
    SettingsBackups,
    hook_arguments,
    settings_paths,
    with_ace_hooks,
    without_ace_hooks,
)
from ace_agent.integrations.coding_agents.settings_file import Hooks, SettingsFile, read_bytes
from ace_agent.settings import load_settings
from ace_agent.store.database import Database

HostName = Annotated[Literal["claude", "codex"], typer.Argument(help="The coding agent.")]
InProject = Annotated[
    bool,
    typer.Option(
        "--project",
        help="Use this worktree's .claude/settings.local.json or .codex/hooks.json, instead "
        "of your user settings.",
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the change, and write nothing.")]

_HELP = """Attach the playbook to Claude Code or Codex.

The hooks act on these events:

- `SessionStart` and `SubagentStart` serve the pinned bullets and up to 15
  of the best.
- `UserPromptSubmit` serves up to 8 more that share words with the prompt.
- `PostToolUseFailure`, or in Codex `PostToolUse`, serves up to 3 that match
  a failed command and its error.
- `Stop`, `PreCompact` and `SessionEnd` hand the new part of the transcript,
  and of those that `SubagentStop` noted, to a background worker.

The hooks read no `.env` or `config.py`, though their worker does. In the
coding agent's own environment, `ACE_HOOKS=off` makes every hook do nothing,
and ACE_PLAYBOOK replaces the project's playbook.

To change the words around the bullets, write `hooks/template.md` in
ACE_HOME, in up to 2,000 bytes, with `{{ bullets }}` where they belong.
"""

app = typer.Typer(help=_HELP, no_args_is_help=True)


@app.command()
def install(
    host: HostName,
    project: InProject = False,
    dry_run: DryRun = False,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The model that reads transcripts. claude-code/NAME and codex/NAME need no key, "
            "local fetches the trial model, and settings goes back to ACE_MODEL.",
        ),
    ] = None,
    use_host_key: Annotated[
        bool,
        typer.Option(
            "--use-host-key",
            help="Read transcripts with the coding agent's own API key, which is then billed.",
        ),
    ] = False,
    learn_on_exit: Annotated[
        bool | None,
        typer.Option(
            help="Learn what is left of a session when it ends. Turning this off also turns off "
            "--learn-each-turn, unless you give that flag."
        ),
    ] = None,
    learn_on_clear: Annotated[
        bool | None,
        typer.Option(
            help="Learn what is left of a session at /clear. Turning this off also turns off "
            "--learn-each-turn, unless you give that flag."
        ),
    ] = None,
    learn_each_turn: Annotated[
        bool | None,
        typer.Option(
            help="Learn after each turn. Otherwise ACE waits for a compaction or the session's "
            "end, which takes fewer model calls."
        ),
    ] = None,
    pointer: Annotated[
        bool | None,
        typer.Option(
            help="Keep a task pointer, which restores the session's goal after a compaction."
        ),
    ] = None,
    commands: Annotated[
        bool | None, typer.Option(help="Add /playbook and its MCP server to the coding agent.")
    ] = None,
) -> None:
    """Add ACE's hooks and the /playbook command to Claude Code or Codex.

    It changes the hooks in `~/.claude/settings.json` or `~/.codex/hooks.json`,
    after making a backup, and adds the MCP server `ace-playbook`. Codex skips
    the hooks until you approve them in `/hooks`. Run this again after you
    upgrade or move ACE. A repeat keeps the choices that it does not name, and
    every switch is on at first.

    Transcripts are read by the model that you name here, or else by the one
    from an earlier install, or else by the one in your settings. Failing those,
    it asks at a terminal whether to use the coding agent's key or sign-in. With
    no model, lessons are served and transcripts wait. No key is stored.

    The hooks see the coding agent's environment, so put what only your shell
    sets in `.env` in ACE_HOME. Put the key there too if
    CLAUDE_CODE_SUBPROCESS_ENV_SCRUB is set, since Claude Code then hides keys
    from hooks. The settings file names ACE by its full path, so keep a
    project's file out of version control.
    """
    settings, (path, *shared) = load_settings(), settings_paths(host, project=project)
    home, arguments = settings.home, hook_arguments(host, settings.home)
    switches: dict[str, Any] = {
        "learn_on_exit": learn_on_exit,
        "learn_on_clear": learn_on_clear,
        "learn_each_turn": learn_each_turn,
        "pointer": pointer,
        "commands": commands,
    }
    given = {name: value for name, value in switches.items() if value is not None}
    earlier = _earlier_preferences(home, host)._replace(**given)
    # A malformed file stops us before any question or download.
    SettingsFile(path)
    old_files = list(map(SettingsFile, shared))
    host_commands = (
        HostCommands(host, project=project)
        if earlier.commands or given.keys() & {"commands"}
        else None
    )
    preferences = with_reading_model(
        earlier,
        settings,
        host,
        named=model,
        use_host_key=use_host_key,
        agrees=lambda question: not dry_run and _agrees(question),
    )._replace(store_is_remote=is_remote(Database(settings)))
    prepare_reading_models(settings, preferences, fetch=not dry_run)
    with _writing():
        if not dry_run:
            make_private(pointer_folder(home))
            write_preferences(home, host, preferences)  # first, so that no hook runs without it
        file = SettingsFile(path)
        hooks = with_ace_hooks(file.hooks, host, arguments)
        if hooks == file.hooks:
            say(f"The hooks are already in {path}.")
        elif dry_run:
            _show_change(file, hooks)
        else:
            backup = SettingsBackups(home, path).replace(file.content, file.with_hooks(hooks))
            say(f"Installed the hooks in {path}.\nBackup: {backup}")
        for old in old_files:
            _remove_hooks(old, host, dry_run=dry_run)
        if host_commands and preferences.commands:
            host_commands.install(home, dry_run=dry_run)
        elif host_commands:
            host_commands.uninstall(dry_run=dry_run)
    say_next_steps(settings, preferences, host, project=project)


@app.command()
def uninstall(host: HostName, project: InProject = False, dry_run: DryRun = False) -> None:
    """Remove ACE's hooks and commands from a coding agent. What was learned stays."""
    files = list(map(SettingsFile, settings_paths(host, project=project)))
    with _writing():
        if not sum(_remove_hooks(file, host, dry_run=dry_run) for file in files):
            say(f"ACE has no hooks in {files[0].path}.")
        HostCommands(host, project=project).uninstall(dry_run=dry_run)


@app.command()
def off() -> None:
    """Switch ACE off for this repository: nothing is served, and nothing is learned."""
    project = Project(load_settings().home, Path.cwd())
    with _writing():
        project.switch(is_on=False)
    say(f"ACE is off for {project.root}, in both Claude Code and Codex. Its playbook stays.")


@app.command()
def on() -> None:
    """Switch ACE back on for this repository."""
    project = Project(load_settings().home, Path.cwd())
    with _writing():
        project.switch(is_on=True)
    say(f"ACE is on for {project.root}, wherever its hooks are installed.")


@app.command()
def rollback(
    host: HostName,
    project: InProject = False,
    to: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Restore the backup with this number, instead of the latest."
        ),
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="Only list the backups.")] = False,
) -> None:
    """Restore a backup of the coding agent's hook settings.

    The file that it replaces is backed up too, so a second rollback undoes the
    first. Backups are in `hooks/backups` in ACE_HOME. The list of MCP servers
    is left alone.
    """
    home, paths = load_settings().home, settings_paths(host, project=project)
    path = next((each for each in paths if SettingsBackups(home, each).numbered()), paths[0])
    backups = SettingsBackups(home, path)
    if not (numbered := backups.numbered()):
        raise NotFoundError(f"There is no backup of {path}.")
    if listing:
        for number, file in numbered.items():
            say(f"{number:<4}{iso_time(file.stat().st_mtime)}  {file}")
        return
    number = max(numbered) if to is None else to
    with _writing():
        now, then = read_bytes(path), backups.content(number)
        if now == then:
            say(f"{path} is already as in backup {number}.")
            return
        backup = backups.replace(now, then)
    say(f"Restored backup {number} of {path}{': there was no file' if then is None else ''}.")
    say(f"What it replaced is in {backup}; another rollback brings that back.")


app.command()(status)


def _remove_hooks(file: SettingsFile, host: str, *, dry_run: bool) -> bool:
    """False if the file has none of ours."""
    if (hooks := without_ace_hooks(file.hooks, host)) == file.hooks:
        return False
    if dry_run:
        _show_change(file, hooks)
        return True
    backups = SettingsBackups(load_settings().home, file.path)
    kept = hooks.keys() | backups.empty_events()
    content = file.with_hooks(
        {event: hooks.get(event, []) for event in file.hooks if event in kept}
    )
    made_by_us = 1 in backups.numbered() and backups.content(1) is None
    is_litter = made_by_us and content.strip() == b"{}"
    backup = backups.replace(file.content, None if is_litter else content)
    say(f"Removed the hooks from {file.path}.\nBackup: {backup}")
    return True


def _earlier_preferences(home: Path, host: str) -> HookPreferences:
    try:
        return read_preferences(home, host)
    except (OSError, ValueError, TypeError):
        note("Warning: your earlier choices cannot be read, so the defaults apply.")
        return HookPreferences()


def _agrees(question: str) -> bool:
    return sys.stdin.isatty() and typer.confirm(question, err=True)


def _show_change(file: SettingsFile, hooks: Hooks) -> None:
    # Only the changed lines are shown, since those around them may hold a key.
    old, new = (
        json.dumps({"hooks": each}, indent=2, ensure_ascii=False).split("\n")
        for each in (file.hooks, hooks)
    )
    say("\n".join(difflib.unified_diff(old, new, str(file.path), str(file.path), n=0, lineterm="")))
    say("A dry run: nothing was written.")


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or 'a file'}: {error.strerror}.") from None
