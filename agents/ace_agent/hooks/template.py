"""The text around injected bullets, which `ACE_HOME/hooks/template.md` replaces."""

import re
from pathlib import Path

from ace_agent.base.files import read_small

BUILT_IN = (
    "Lessons from earlier sessions. Follow those that fit the work and ignore the rest. The user's "
    "instructions come first.\n",
    "",
)
_MAX_BYTES = 2_000


def read_template(home: Path) -> tuple[str, str]:
    """Returns the texts before and after the bullets. Raises `ValueError` for an unfit file."""
    path = home / "hooks" / "template.md"
    if (data := read_small(path, _MAX_BYTES + 1)) is None:
        return BUILT_IN
    if len(data) > _MAX_BYTES:
        raise ValueError(f"{path} is over {_MAX_BYTES:,} bytes, so it is not used.")
    try:
        text = "\n".join(line.rstrip() for line in data.decode("utf-8-sig").splitlines())
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8, so it is not used.") from None
    # The hook adds these tags itself: they are how learning tells ACE's text from the user's.
    text = re.sub(r"</?ace_playbook>", "", text).strip()
    parts = re.split(r"\{\{\s*bullets\s*\}\}", text)
    if len(parts) != 2:
        raise ValueError(f"{path} must hold {{{{ bullets }}}} once, so it is not used.")
    before, after = (part.strip(" ") for part in parts)
    # Each bullet has a line to itself.
    return before and before.removesuffix("\n") + "\n", after and "\n" + after.removeprefix("\n")
