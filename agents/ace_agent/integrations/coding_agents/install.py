"""Where a host keeps its hooks, and what they are with ours and without."""

import os
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from ace_agent.hooks.events import EVENTS
from ace_agent.integrations.coding_agents.install_command import command_fields, our_words
from ace_agent.integrations.coding_agents.settings_file import Hooks


class Host(NamedTuple):
    title: str
    folder_variable: str
    file_name: str
    end_seconds: int  # the user waits for SessionEnd, and Codex grants it 3 at most
    model: str  # the one that its key pays for


HOST_FACTS = {
    "claude": Host(
        "Claude Code", "CLAUDE_CONFIG_DIR", "settings.json", 5, "anthropic/claude-sonnet-5-6"
    ),
    "codex": Host("Codex", "CODEX_HOME", "hooks.json", 3, "openai/gpt-6.1-terra"),
}
_SECONDS = {"SessionStart": 10, "UserPromptSubmit": 10, "PreCompact": 30}


def settings_path(host: str, *, project: bool) -> Path:
    facts = HOST_FACTS[host]
    if project:
        here = Path.cwd()
        top = next((f for f in (here, *here.parents) if os.path.lexists(f / ".git")), here)
        return top / f".{host}" / facts.file_name
    folder = os.environ.get(facts.folder_variable) or f"~/.{host}"
    return Path(os.path.expanduser(folder), facts.file_name).absolute()  # noqa: PTH111 (never raises)


def our_entries(hooks: Hooks, host: str) -> dict[str, dict[str, Any]]:
    """One for each event that has any."""
    return {
        event: entry
        for event in EVENTS
        for group in hooks.get(event, [])
        for entry in group.get("hooks", [])
        if our_words(entry, host)
    }


def with_ours(hooks: Hooks, host: str, words: list[str]) -> Hooks:
    """An old entry is mended in place, so it keeps a time-out or a matcher that the user gave."""
    hooks, fields = deepcopy(hooks), command_fields(words)
    ours = our_entries(hooks, host)
    for event in EVENTS:
        if event not in ours:
            seconds = _SECONDS.get(event, HOST_FACTS[host].end_seconds)
            ours[event] = {"type": "command", **fields, "timeout": seconds}
            hooks.setdefault(event, []).append({"hooks": [ours[event]]})
        elif our_words(ours[event], host) != words:
            for stale in ("args", "shell"):
                ours[event].pop(stale, None)
            ours[event].update(fields)
    return without_ours(hooks, host, spared=ours)


def without_ours(hooks: Hooks, host: str, spared: dict[str, Any] | None = None) -> Hooks:
    """A group or an event goes too, if it held nothing else."""
    left: Hooks = {}
    for event, groups in hooks.items():
        kept, keeper = [], (spared or {}).get(event)
        for group in groups:
            entries = group.get("hooks", [])
            others = [entry for entry in entries if entry is keeper or not our_words(entry, host)]
            if others or not entries:
                kept.append({**group, "hooks": others} if entries else group)
        if kept or not groups:
            left[event] = kept
    return left
