"""A command as one line of text, and as the list that the tools take."""

import re
import shlex

_SHELL = ["sh", "-c"]
_LITERAL = re.compile(r"""'[^']*'|"(?:[^"\\$`]|\\.)*"|\\.""")
_OPERATOR = re.compile(r"[|&;<>$`*?~(\n]")


def as_list(line: str) -> list[str]:
    """Only a line that needs a shell gets one, so that the allow-list matches all others."""
    try:
        return [*_SHELL, line] if _needs_shell(line) else shlex.split(line)
    except ValueError:  # the shell will name the open quote
        return [*_SHELL, line]


def as_line(command: list[str]) -> str:
    words = [str(word) for word in command]
    return words[-1] if words[:-1] == _SHELL and _needs_shell(words[-1]) else shlex.join(words)


def _needs_shell(line: str) -> bool:
    return bool(_OPERATOR.search(_LITERAL.sub("", line)))
