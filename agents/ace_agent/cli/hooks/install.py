"""`ace hooks install`, `uninstall` and `rollback`."""

import difflib
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from ace_agent.base.files import make_private
from ace_agent.base.paths import pointer_folder
from ace_agent.cli.hooks.advice import advise
from ace_agent.cli.terminal import note, say
from ace_agent.errors import InputError, NotFoundError
from ace_agent.hooks.profile import Profile, read_profile, write_profile
from ace_agent.integrations.coding_agents.backups import Backups
from ace_agent.integrations.coding_agents.install import settings_path, with_ours, without_ours
from ace_agent.integrations.coding_agents.install_command import hook_words
from ace_agent.integrations.coding_agents.install_model import prepare_readers, with_model
from ace_agent.integrations.coding_agents.settings_file import Hooks, SettingsFile, read_bytes
from ace_agent.integrations.coding_agents.status import is_remote, iso_time
from ace_agent.settings import load_settings
from ace_agent.store.database import Database

HostName = Annotated[Literal["claude", "codex"], typer.Argument(help="The coding agent.")]
Project = Annotated[bool, typer.Option("--project", help="This worktree's settings, not yours.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the change, and write nothing.")]


def install(
    host: HostName,
    project: Project = False,
    dry_run: DryRun = False,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The model that reads transcripts; local fetches the trial model, "
            "and settings goes back to ACE_MODEL.",
        ),
    ] = None,
    use_host_key: Annotated[
        bool, typer.Option("--use-host-key", help="Bill the host's own API key for reading.")
    ] = False,
    learn_on_exit: Annotated[bool | None, typer.Option(help="Learn when a session ends.")] = None,
    learn_on_clear: Annotated[bool | None, typer.Option(help="Learn at /clear.")] = None,
) -> None:
    """Add ACE's hooks to a coding agent. A repeat keeps the choices that it does not name."""
    settings, path = load_settings(), settings_path(host, project=project)
    home, words = settings.home, hook_words(host, settings.home)
    SettingsFile(path)  # a malformed one stops us before any question or download
    earlier = _earlier_profile(home, host)
    profile = with_model(
        earlier,
        settings,
        host,
        named=model,
        use_host_key=use_host_key,
        agrees=lambda question: not dry_run and _agrees(question),
    )._replace(
        learn_on_exit=earlier.learn_on_exit if learn_on_exit is None else learn_on_exit,
        learn_on_clear=earlier.learn_on_clear if learn_on_clear is None else learn_on_clear,
        store_is_remote=is_remote(Database(settings)),
    )
    prepare_readers(settings, profile, fetch=not dry_run)
    with _writing():
        if not dry_run:
            make_private(pointer_folder(home))
            write_profile(home, host, profile)  # first, so that no hook runs without it
        file = SettingsFile(path)
        hooks = with_ours(file.hooks, host, words)
        if hooks == file.hooks:
            say(f"The hooks are already in {path}.")
        elif dry_run:
            _show_change(file, hooks)
        else:
            backup = Backups(home, path).replace(file.content, file.with_hooks(hooks))
            say(f"Installed the hooks in {path}.\nBackup: {backup}")
    advise(settings, profile, host, project=project)


def uninstall(host: HostName, project: Project = False, dry_run: DryRun = False) -> None:
    """Remove ACE's hooks, and no others. What was learned stays."""
    file = SettingsFile(settings_path(host, project=project))
    hooks = without_ours(file.hooks, host)
    if hooks == file.hooks:
        say(f"ACE has no hooks in {file.path}.")
    elif dry_run:
        _show_change(file, hooks)
    else:
        backups, content = Backups(load_settings().home, file.path), file.with_hooks(hooks)
        with _writing():
            made_by_us = 1 in backups.numbered() and backups.content(1) is None
            is_litter = made_by_us and content.strip() == b"{}"
            backup = backups.replace(file.content, None if is_litter else content)
        say(f"Removed the hooks from {file.path}.\nBackup: {backup}")


def rollback(
    host: HostName,
    project: Project = False,
    to: Annotated[
        int | None, typer.Option(metavar="N", help="This backup, not the latest.")
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="Only list the backups.")] = False,
) -> None:
    """Restore a backup of the host's settings file. What it replaces is backed up too."""
    path = settings_path(host, project=project)
    backups = Backups(load_settings().home, path)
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


def _earlier_profile(home: Path, host: str) -> Profile:
    try:
        return read_profile(home, host)
    except (OSError, ValueError, TypeError):
        note("Warning: your earlier choices cannot be read, so the defaults apply.")
        return Profile()


def _agrees(question: str) -> bool:
    return sys.stdin.isatty() and typer.confirm(question, err=True)


def _show_change(file: SettingsFile, hooks: Hooks) -> None:
    # Only our own lines: those around them may hold a key.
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
