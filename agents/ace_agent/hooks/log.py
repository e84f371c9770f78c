"""The hooks' log of errors, one to a line."""

import time
from pathlib import Path

from ace_agent.base.files import make_private

_MAX_BYTES = 1_000_000


def log_file(home: Path) -> Path:
    return make_private(home / "logs") / "hooks.log"


def log_error(home: Path, message: str) -> None:
    path = log_file(home)
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        path.replace(path.with_suffix(".old"))
    line = " ".join([time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), *message[:2000].split()])
    with path.open("a", encoding="utf-8", errors="replace") as log:
        log.write(line + "\n")


def last_error(home: Path) -> str | None:
    path = home / "logs" / "hooks.log"
    lines = path.read_text(encoding="utf-8", errors="replace").split("\n") if path.is_file() else []
    return next(filter(None, reversed(lines)), None)
