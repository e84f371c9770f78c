"""What the user chose when installing one host's hooks."""

import json
from pathlib import Path
from typing import NamedTuple

from ace_agent.base.files import write_atomically


class Profile(NamedTuple):
    """The defaults hold for hooks that were set up by hand."""

    model: str | None = None  # one for this host alone; None means that of ACE's settings
    needs_named_model: bool = False  # the installer found none, so stray credentials do not count
    learn_on_exit: bool = True
    learn_on_clear: bool = True
    store_is_remote: bool = False


def read_profile(home: Path, host: str) -> Profile:
    try:
        fields = json.loads(_file(home, host).read_bytes())
    except FileNotFoundError:
        return Profile()
    return Profile(**{name: fields[name] for name in Profile._fields if name in fields})


def write_profile(home: Path, host: str, profile: Profile) -> None:
    write_atomically(_file(home, host), json.dumps(profile._asdict(), indent=2) + "\n")


def _file(home: Path, host: str) -> Path:
    return home / "hooks" / f"{host}.json"
