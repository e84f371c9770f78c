"""What the user chose when installing one host's hooks."""

import json
from pathlib import Path
from typing import NamedTuple

from ace_agent.base.files import write_atomically


class HookPreferences(NamedTuple):
    """The choices of `ace hooks install`. The defaults apply to hooks that were set up by hand."""

    model: str | None = None  # a model for this host alone; None uses ACE's settings
    needs_named_model: bool = False  # if so, Google credentials alone do not choose a model
    learn_on_exit: bool = True
    learn_on_clear: bool = True
    store_is_remote: bool = False
    learn_each_turn: bool | None = None  # read it as `learns_each_turn`
    pointer: bool = True
    commands: bool = True  # the MCP server, and /playbook with its short forms

    @property
    def learns_each_turn(self) -> bool:
        """By default not for someone who keeps some sessions from being learned."""
        if self.learn_each_turn is None:
            return self.learn_on_exit and self.learn_on_clear
        return self.learn_each_turn


def read_preferences(home: Path, host: str) -> HookPreferences:
    try:
        fields = json.loads(_file(home, host).read_bytes())
    except FileNotFoundError:
        return HookPreferences()
    return HookPreferences(
        **{name: fields[name] for name in HookPreferences._fields if name in fields}
    )


def write_preferences(home: Path, host: str, preferences: HookPreferences) -> None:
    write_atomically(_file(home, host), json.dumps(preferences._asdict(), indent=2) + "\n")


def _file(home: Path, host: str) -> Path:
    return home / "hooks" / f"{host}.json"
