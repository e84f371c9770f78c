"""`/playbook` and its short forms inside a host: files that tell the agent which tool to call."""

import re
from contextlib import suppress
from pathlib import Path

from ace_agent.base.files import read_small, write_atomically

SERVER = "ace-playbook"  # not `ace`, under which people add the general `ace mcp` themselves
_MARK = "Written by `ace hooks install`, which replaces or removes this file while this line stays."
# So Codex leaves the skill to the person, and waits for the server, which it otherwise does not.
_CODEX_SETTINGS = f"""# {_MARK}
policy:
  allow_implicit_invocation: false
dependencies:
  tools:
    - type: mcp
      value: {SERVER}
"""
_SHOW = "Call `show_lessons`, with the page if one is given."
_SEARCH = "Call `search_lessons` with the words."
_CLEAR = (
    "Call `clear_lessons` with no version, ask the user what it says to ask, and call it again "
    "only after they agree."
)
_ANY = f"""Go by the first word:
- none, or `show`: {_SHOW}
- `search`: {_SEARCH}
- `add`: Call `remember` with the user's words, changed only so that they stand alone.
- `flag` or `remove`: Call `flag_lesson` with the lesson's id. Given words, search for it first.
- `clear`: {_CLEAR}
- any other: {_SEARCH}"""
_USAGE = "[show | search WORDS | add LESSON | flag ID | clear]"
# Each name's description, arguments and instruction.
_COMMANDS = {
    "playbook": ("See or change the lessons that ACE has learned here", _USAGE, _ANY),
    "pb": ("Short for playbook", _USAGE, _ANY),
    "pbs": ("Show the lessons that ACE has learned here", "[PAGE]", _SHOW),
    "pbq": ("Search the lessons that ACE has learned here", "WORDS", _SEARCH),
    "pbc": ("Clear the lessons that ACE has learned here, after asking", "", _CLEAR),
}
_TYPED = re.compile(rf"[/$](?:{'|'.join(_COMMANDS)})(?:\s|\Z)")


def is_playbook_command(message: str) -> bool:
    return bool(_TYPED.match(message))


class CommandFiles:
    """They are commands for Claude Code, and skills for Codex. A user's own file is left alone."""

    def __init__(self, host: str, folder: Path) -> None:
        self._host, self._folder = host, folder
        self._files: dict[Path, bytes] = {}
        for name in _COMMANDS:
            path = folder / (
                f"commands/{name}.md" if host == "claude" else f"skills/{name}/SKILL.md"
            )
            self._files[path] = self._text(name).encode()
            if host == "codex" and path not in self.taken():
                self._files[path.parent / "agents" / "openai.yaml"] = _CODEX_SETTINGS.encode()

    def ours(self) -> list[Path]:
        return [path for path in self._files if _MARK.encode() in _content(path)]

    def taken(self) -> list[Path]:
        ours = self.ours()
        return [path for path in self._files if path.exists() and path not in ours]

    def outdated(self) -> list[Path]:
        taken = self.taken()
        return [p for p, text in self._files.items() if p not in taken and _content(p) != text]

    def write(self) -> None:
        for path in self.outdated():
            write_atomically(path, self._files[path], private_folder=False)

    def remove(self) -> None:
        for path in self.ours():
            path.unlink()
            with suppress(OSError):  # at the first that holds something else
                for folder in path.relative_to(self._folder).parents[:-1]:
                    (self._folder / folder).rmdir()

    def _text(self, name: str) -> str:
        description, usage, instruction = _COMMANDS[name]
        if self._host == "claude":
            fields = f'argument-hint: "{usage}"\ndisable-model-invocation: true'
            typed = f"The user typed: /{name} $ARGUMENTS"
        else:
            fields, typed = f"name: {name}", f"Go by what the user typed after ${name}."
        return (
            f"---\n{fields}\ndescription: {description}\n---\n<!-- {_MARK} -->\n\n{typed}\n\n"
            f"Use the tools of the MCP server `{SERVER}`. {instruction}\n\n"
            "Show the user the result as it is, ids included, and do nothing else.\n"
        )


def _content(path: Path) -> bytes:
    return read_small(path, 100_000) or b""
