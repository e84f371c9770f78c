"""A change to one file, and its diff."""

import difflib
import re
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

from ace_agent.base.files import digest

_CONTEXT_LINES = 3
_MOST_COMPARED = 4_000  # lines, beyond which difflib can take minutes


@dataclass(frozen=True)
class Edit:
    name: str  # its path in the workspace, through any links
    target: Path
    before: bytes | None  # None if the file is new
    after: bytes

    @property
    def fingerprint(self) -> str:
        return digest(repr(self))

    def diff(self) -> list[str]:
        """The lines of a unified diff. They may hold any character but a line feed."""
        old, new = _lines(self.before or b""), _lines(self.after)
        is_crlf = all(line.endswith("\r\n") for line in old + new if line.endswith("\n"))
        ending = "\r\n" if is_crlf else "\n"  # only the ending of every line goes without saying
        start = max(_shared(old, new) - _CONTEXT_LINES, 0)
        old, new = old[start:], new[start:]
        end = max(_shared(old[::-1], new[::-1]) - _CONTEXT_LINES, 0)
        old, new = old[: len(old) - end], new[: len(new) - end]
        if len(old) + len(new) > _MOST_COMPARED:
            heading = f"@@ -1,{len(old)} +1,{len(new)} @@"
            hunks = [heading, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
        else:
            hunks = list(islice(difflib.unified_diff(old, new, n=_CONTEXT_LINES), 2, None))
        lines = [f"--- {'/dev/null' if self.before is None else self.name}", f"+++ {self.name}"]
        for line in hunks:
            if line.startswith("@@"):
                lines.append(
                    re.sub(r"(?<=[-+])\d+", lambda n: str(int(n[0]) + start), line.strip())
                )
            elif line.endswith("\n"):
                lines.append(line.removesuffix(ending))
            else:
                lines += [line, "\\ No newline at end of file"]
        return lines


def _lines(data: bytes) -> list[str]:
    """`splitlines` would also split at a lone carriage return, and so hide it."""
    return re.findall(r"[^\n]*\n|[^\n]+", data.decode(errors="backslashreplace"))


def _shared(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, old, new)))
