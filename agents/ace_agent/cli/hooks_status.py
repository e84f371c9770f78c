"""`ace hooks status`. A part of the report that cannot be read is listed as a problem."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ace_agent.base.paths import HOSTS, find_home
from ace_agent.base.projects import Project
from ace_agent.base.text import count, one_line
from ace_agent.cli.hooks_commands import HostCommands
from ace_agent.cli.options import JsonOption
from ace_agent.cli.terminal import say, say_json
from ace_agent.errors import AceError
from ace_agent.hooks.events import EVENTS
from ace_agent.hooks.handover import spooled_jobs
from ace_agent.hooks.journal import last_error, last_fired
from ace_agent.hooks.preferences import read_preferences
from ace_agent.hooks.shared_lessons import offer
from ace_agent.hooks.template import read_template
from ace_agent.integrations.coding_agents.install_model import reading_models
from ace_agent.integrations.coding_agents.installer import (
    HOST_FACTS,
    ace_hook_arguments,
    ace_hook_entries,
    settings_paths,
)
from ace_agent.integrations.coding_agents.settings_file import SettingsFile
from ace_agent.settings import Settings, folders_playbook, load_settings
from ace_agent.store.database import Database
from ace_agent.store.head import all_heads
from ace_agent.store.queue import Queue


def status(as_json: JsonOption = False) -> None:
    """Show where the hooks are, when each last fired, pending work and the last error."""
    report = _status_report(load_settings())
    if as_json:
        say_json(report)
        return
    for host, state in report["hosts"].items():
        say(HOST_FACTS[host].title)
        for label, text in _host_lines(host, state):
            say(f"  {label:17} {text}")
    bullets = report["playbook"]["bullets"]
    size = "size unknown" if bullets is None else count(bullets, "bullet")
    say(f"{'Playbook':20}{report['playbook']['name']} ({size})")
    if report["is_off"]:
        say(f"{'Off':20}for this project; `ace hooks on` switches it back on")
    for notice in report["notices"]:
        say(f"{'Notice':20}{notice}")
    if report["store_error"]:
        say(f"{'Store':20}{report['store_error']}")
    say(f"{'Last error':20}{report['last_error'] or 'none'}")


def _host_lines(host: str, state: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield from (("installed", place["file"]) for place in state["installed"])
    if not state["installed"]:
        yield "installed", "no"
    yield from (("problem", problem) for problem in state["problems"])
    pending = {"spooled": state["spooled"], **(state["queue"] or {})}
    has_fired = any(state["last_fired"].values())
    if not (state["installed"] or has_fired or any(pending.values())):
        return
    for event, when in state["last_fired"].items():
        yield event, when or "never fired"
    if host == "codex" and not state["last_fired"]["SessionStart"]:
        yield "hint", "Codex skips hooks until you approve them in /hooks."
    yield "commands", "installed" if state["commands"] else "not installed"
    yield "model", ", ".join(state["models"]) or "none chosen, so transcripts wait"
    yield "pending", ", ".join(f"{number:,} {name}" for name, number in pending.items())


def _status_report(settings: Settings) -> dict[str, Any]:
    hosts = {host: _host_report(settings, host) for host in HOSTS}
    name = folders_playbook(settings, Path.cwd(), remember=False)
    playbook: dict[str, Any] = {"name": name, "bullets": None}
    project, store_error = Project(settings.home, Path.cwd()), None
    notices = [offer(settings.home, project, once=False)]
    try:
        read_template(settings.home)
    except ValueError as error:
        notices.append(str(error))
    try:
        playbook["bullets"], queues = _store_counts(settings, playbook["name"])
        for host, counts in queues.items():
            hosts[host]["queue"] = counts
    except AceError as error:
        store_error = str(error)
    return {
        "home": str(settings.home),
        "hosts": hosts,
        "playbook": playbook,
        "is_off": project.is_off,
        "notices": list(filter(None, notices)),
        "store_error": store_error,
        "last_error": last_error(settings.home),
    }


def is_remote(database: Database) -> bool:
    return str(database).startswith("postgresql://")


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _store_counts(settings: Settings, playbook: str) -> tuple[int, dict[str, Any]]:
    with closing(Database(settings)) as database:
        if not is_remote(database) and not Path(str(database)).exists():
            return 0, {host: {} for host in HOSTS}  # to open it would create it
        queue, attempts = Queue(database), settings.learn_attempts
        bullets = sum(head.active for head in all_heads(database, [playbook]))
        return bullets, {host: queue.of_sessions(host).counts(attempts) for host in HOSTS}


def _host_report(settings: Settings, host: str) -> dict[str, Any]:
    home, installed, problems = settings.home, [], []
    paths = (*settings_paths(host, project=False), *settings_paths(host, project=True))
    for path in dict.fromkeys(paths):
        try:
            entries = ace_hook_entries(SettingsFile(path).hooks, host)
        except AceError as error:
            problems.append(str(error))
            continue
        if words := next((ace_hook_arguments(entry, host) for entry in entries.values()), None):
            installed.append(_installation(path, words, list(entries)))
            problems += _problems_of(installed[-1], host, home)
    fired, models, has_commands = {}, [], False
    try:
        has_commands = any(HostCommands(host, project=p).is_installed for p in (False, True))
    except AceError as error:
        problems.append(str(error))
    try:
        fired = last_fired(home, host)
        models = [choice.name for choice in reading_models(settings, read_preferences(home, host))]
    except (OSError, ValueError, TypeError, sqlite3.Error) as error:
        problems.append(f"Cannot read the hooks' records in {home / 'hooks'}: {one_line(error)}.")
    return {
        "installed": installed,
        "last_fired": {
            event: iso_time(fired[event]) if event in fired else None for event in EVENTS[host]
        },
        "commands": has_commands,
        "models": models,
        "spooled": len(spooled_jobs(home, host)),
        "queue": None,
        "problems": problems,
    }


def _problems_of(place: dict[str, Any], host: str, home: Path) -> Iterator[str]:
    is_users = Path(place["file"]) in settings_paths(host, project=False)
    again = f"Run `ace hooks install {host}{'' if is_users else ' --project'}` again."
    if not place["program_exists"]:
        yield f"{place['program']} no longer exists. {again}"
    if missing := [event for event in EVENTS[host] if event not in place["events"]]:
        yield f"{place['file']} has no hook for {', '.join(missing)}. {again}"
    if place["home"] != str(home):
        yield f"The hooks in {place['file']} use {place['home']}. Set ACE_HOME to it to see them."


def _installation(path: Path, words: list[str], events: list[str]) -> dict[str, Any]:
    return {
        "file": str(path),
        "events": events,
        "program": words[0],
        "program_exists": bool(shutil.which(words[0])),
        "home": str(find_home(*words[3:])),
    }
