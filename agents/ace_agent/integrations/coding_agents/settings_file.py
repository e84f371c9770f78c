"""A host's JSON settings. Only the value of one key is rewritten: the rest keeps its bytes."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from ace_agent.base.files import write_atomically
from ace_agent.base.text import one_line
from ace_agent.errors import InputError
from ace_agent.text_files import json_members

Hooks = dict[str, list[dict[str, Any]]]  # by event, groups that each list their own `hooks`

_BOM = "\ufeff"


class JsonKey:
    """One key of a file's object, whose value is an object too. Raises `ValueError` otherwise."""

    def __init__(self, content: bytes | None, key: str) -> None:
        text = (content or b"").decode()
        self._text, self._key = text if text.removeprefix(_BOM).strip() else "{}\n", key
        document = json.loads(
            self._text.removeprefix(_BOM),
            object_pairs_hook=_without_repeats,
            parse_constant=_refuse,
        )
        if not isinstance(document, dict):
            raise ValueError("it must hold one JSON object")
        self.value: dict[str, Any] = document.get(key, {})
        if not isinstance(self.value, dict):
            raise ValueError(f'"{key}" must be an object')

    def replaced(self, replacement: dict[str, Any]) -> bytes:
        """The file with another value. An empty one takes the key out."""
        text, key = self._text, self._key
        members = json_members(text, text.index("{"))
        place = next((n for n, member in enumerate(members) if member.key == key), None)
        inside = text.index("{") + 1
        newline = "\r\n" if "\r\n" in text else "\n"
        lead = text[inside : text.index('"', inside)] if members else f"{newline}  "
        indent = lead.rpartition("\n")[2] if "\n" in lead else None
        value = json.dumps(replacement, indent=indent, ensure_ascii=False)
        value = value.replace("\n", f"{newline}{indent}")
        if place is None and members:
            start, end, new = members[-1].end, members[-1].end, f',{lead}"{key}": {value}'
        elif place is None:
            start, end, new = inside, text.rindex("}"), f'{lead}"{key}": {value}{newline}'
        elif replacement:
            start, end, new = members[place].start, members[place].end, value
        elif place:
            start, end, new = members[place - 1].end, members[place].end, ""
        else:
            start, end, new = inside, text.rindex("}"), ""
            if len(members) > 1:
                start, end = text.index('"', inside), text.index('"', members[0].end)
        # Half a surrogate pair goes back to being an escape.
        return (text[:start] + new + text[end:]).encode(errors="backslashreplace")


class SettingsFile:
    def __init__(self, path: Path) -> None:
        self.path, self.content = path, read_bytes(path)
        try:
            self._member = JsonKey(self.content, "hooks")
            self.hooks = _checked(self._member.value)
        except (ValueError, RecursionError) as error:
            problem = "it is not UTF-8" if isinstance(error, UnicodeError) else one_line(error)
            raise InputError(f"{path} is malformed, and was left alone: {problem}.") from None

    def with_hooks(self, hooks: Hooks) -> bytes:
        return self._member.replaced(hooks)


def read_bytes(path: Path) -> bytes | None:
    """None if there is no file."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file.")
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def write_bytes(path: Path, content: bytes | None) -> None:
    """Whole or not at all, through a link, and with the mode that it had. None deletes it."""
    target = path.resolve()
    if content is None:
        target.unlink(missing_ok=True)
        return
    write_atomically(
        target, content, durably=True, private_folder=False, mode=0o600, keep_mode=True
    )


def _checked(hooks: dict[str, Any]) -> Hooks:
    for event, groups in hooks.items():
        if not _lists_objects(groups):
            raise ValueError(f'"{event}" must be a list of objects')
        if not all(_lists_objects(group.get("hooks", [])) for group in groups):
            raise ValueError(f'each "hooks" in "{event}" must be a list of objects')
    return hooks


def _lists_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, times in Counter(key for key, _ in pairs).items():
        if times > 1:
            raise ValueError(f'the key "{key}" is there twice')
    return dict(pairs)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")
