"""The state of each host's hooks. A part that cannot be read is reported in its place."""

import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ace_agent.base.paths import HOSTS, find_home
from ace_agent.base.text import one_line
from ace_agent.errors import AceError
from ace_agent.hooks.events import EVENTS
from ace_agent.hooks.journal import Journal
from ace_agent.hooks.log import last_error
from ace_agent.hooks.profile import read_profile
from ace_agent.hooks.spooling import jobs
from ace_agent.integrations.coding_agents.install import our_entries, settings_path
from ace_agent.integrations.coding_agents.install_command import our_words
from ace_agent.integrations.coding_agents.install_model import readers
from ace_agent.integrations.coding_agents.settings_file import SettingsFile
from ace_agent.settings import Settings, folders_playbook
from ace_agent.store.database import Database
from ace_agent.store.head import all_heads
from ace_agent.store.queue import Queue


def hooks_status(settings: Settings) -> dict[str, Any]:
    hosts = {host: _host(settings, host) for host in HOSTS}
    playbook: dict[str, Any] = {"name": folders_playbook(settings, Path.cwd()), "bullets": None}
    store_error = None
    try:
        playbook["bullets"], queues = _stored(settings, playbook["name"])
        for host, counts in queues.items():
            hosts[host]["queue"] = counts
    except AceError as error:
        store_error = str(error)
    return {
        "home": str(settings.home),
        "hosts": hosts,
        "playbook": playbook,
        "store_error": store_error,
        "last_error": last_error(settings.home),
    }


def is_remote(database: Database) -> bool:
    return str(database).startswith("postgresql://")


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _stored(settings: Settings, playbook: str) -> tuple[int, dict[str, Any]]:
    with closing(Database(settings)) as database:
        if not is_remote(database) and not Path(str(database)).exists():
            return 0, {host: {} for host in HOSTS}  # to open it would create it
        queue, attempts = Queue(database), settings.learn_attempts
        bullets = sum(head.active for head in all_heads(database, [playbook]))
        return bullets, {host: queue.of_sessions(host).counts(attempts) for host in HOSTS}


def _host(settings: Settings, host: str) -> dict[str, Any]:
    home, installed, problems = settings.home, [], []
    for path in dict.fromkeys(settings_path(host, project=project) for project in (False, True)):
        try:
            entries = our_entries(SettingsFile(path).hooks, host)
        except AceError as error:
            problems.append(str(error))
            continue
        if words := next((our_words(entry, host) for entry in entries.values()), None):
            installed.append(_installation(path, words, list(entries)))
    fired, models = {}, []
    try:
        if (home / "hooks" / "journal.db").is_file():
            with closing(Journal(home)) as journal:
                fired = journal.last_fired(host)
        models = [choice.name for choice in readers(settings, read_profile(home, host))]
    except (OSError, ValueError, TypeError, sqlite3.Error) as error:
        problems.append(f"Cannot read the hooks' records in {home / 'hooks'}: {one_line(error)}.")
    return {
        "installed": installed,
        "last_fired": {
            event: iso_time(fired[event]) if event in fired else None for event in EVENTS
        },
        "models": models,
        "spooled": len(jobs(home, host)),
        "queue": None,
        "problems": problems,
    }


def _installation(path: Path, words: list[str], events: list[str]) -> dict[str, Any]:
    return {
        "file": str(path),
        "events": events,
        "program": words[0],
        "program_exists": bool(shutil.which(words[0])),
        "home": str(find_home(*words[3:])),
    }
