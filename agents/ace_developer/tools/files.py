"""The workspace, and the tools for its files. ADK's own come with its unconfined shell."""

import inspect
import os
import shutil
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ace_agent import AceError
from ace_agent.base.files import write_atomically
from ace_agent.base.text import storable
from ace_developer.tools.edits import Edit

MAX_FILE_BYTES = 20_000_000
UNOPENED = {".git", ".venv", "__pycache__", "node_modules"}
EDITS = ("create_file", "append_file", "replace_in_file")
_MOST_ENTRIES = 300


def within(folder: Path, path: str, name: str) -> Path:
    """Where the path leads, through any links. Raises if that is outside the folder."""
    target = (folder / path).resolve()
    if not target.is_relative_to(folder):
        raise PermissionError(f"{path} is outside {name}.")
    return target


class Workspace:
    def __init__(self, folder: Path, output_chars: int, home: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise AceError(f"Cannot use {folder} as the workspace: {error.strerror}.") from None
        self.root = folder.resolve()
        self.output_chars = output_chars  # of one tool's result
        self._home = home.resolve()

    def inside(self, path: str) -> Path:
        return within(self.root, path, "the workspace")

    def changeable(self, path: str, *, follow_link: bool = True) -> Path:
        given = self.root / path
        is_link = not follow_link and given.is_symlink()
        target = self.inside(str(given.parent)) / given.name if is_link else self.inside(path)
        if target == self.root:
            raise PermissionError("That is the workspace itself.")
        # Git runs what its hooks and settings name, and would not ask first.
        if ".git" in (part.lower() for part in target.relative_to(self.root).parts):
            raise PermissionError("Only git itself may change .git.")
        # The agent could otherwise allow itself any command.
        if target.is_relative_to(self._home) and self._home.is_relative_to(self.root):
            raise PermissionError("Only ACE itself may change ACE_HOME.")
        return target


class FileTools:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.before_edit: Callable[[Edit], None] = lambda edit: None
        self.tools: list[Callable[..., Any]] = [
            self.create_file,
            self.read_file,
            self.append_file,
            self.replace_in_file,
            self.delete_file,
            self.create_folder,
            self.list_folder,
            self.delete_folder,
        ]

    def create_file(self, path: str, content: str, overwrite: bool = False) -> dict[str, Any]:
        """Write a text file, and any folders above it."""
        self._apply(self._creating(path, content, overwrite))
        return {"written": path}

    def read_file(self, path: str, offset: int = 0) -> dict[str, Any]:
        """Read a text file. A long one comes in parts: pass next_offset as offset for the next."""
        return read_part(self._workspace.inside(path), offset, self._workspace.output_chars)

    def append_file(self, path: str, content: str) -> dict[str, Any]:
        """Add text to the end of a file, creating it if need be."""
        self._apply(self._appending(path, content))
        return {"appended": path}

    def replace_in_file(self, path: str, old: str, new: str) -> dict[str, Any]:
        """Replace a passage that stands in the file exactly once."""
        self._apply(self._replacing(path, old, new))
        return {"replaced": path}

    def delete_file(self, path: str) -> dict[str, Any]:
        """Delete a file."""
        self._workspace.changeable(path, follow_link=False).unlink()
        return {"deleted": path}

    def create_folder(self, path: str) -> dict[str, Any]:
        """Create a folder, and any above it."""
        self._workspace.changeable(path).mkdir(parents=True, exist_ok=True)
        return {"created": path}

    def list_folder(self, path: str = ".", depth: int = 3) -> dict[str, Any]:
        """Show a folder as a tree."""
        lines = list(islice(_tree(self._workspace.inside(path), depth, ""), _MOST_ENTRIES + 1))
        tree = "\n".join(lines[:_MOST_ENTRIES])[: self._workspace.output_chars]
        if len(tree) < len("\n".join(lines)):
            tree += "\n[cut short: list less deep]"
        return {"tree": tree or "[empty]"}

    def delete_folder(self, path: str) -> dict[str, Any]:
        """Delete a folder with everything in it."""
        shutil.rmtree(self._workspace.changeable(path, follow_link=False))
        return {"deleted": path}

    def planned(self, tool: str, arguments: dict[str, Any]) -> Edit | None:
        """The edit that a call would make. None if it would change nothing, or fail."""
        plans: list[Callable[..., Edit]] = [self._creating, self._appending, self._replacing]
        if not (plan := dict(zip(EDITS, plans, strict=True)).get(tool)):
            return None
        known = inspect.signature(plan).parameters  # ADK drops the other arguments too
        try:
            edit = plan(**{name: value for name, value in arguments.items() if name in known})
        except (OSError, ValueError, TypeError, AttributeError, RuntimeError):
            return None
        return None if edit.before == edit.after else edit

    def _creating(self, path: str, content: str, overwrite: bool = False) -> Edit:
        target = self._workspace.changeable(path)
        if target.exists() and not overwrite:
            raise FileExistsError(f"{path} exists. Use replace_in_file, or set overwrite.")
        return self._edit(target, _read(target) if target.exists() else None, content.encode())

    def _appending(self, path: str, content: str) -> Edit:
        target = self._workspace.changeable(path)
        data = _read(target) if target.exists() else None
        return self._edit(target, data, (data or b"") + content.encode())

    def _replacing(self, path: str, old: str, new: str) -> Edit:
        target = self._workspace.changeable(path)
        data, before, after = _read(target), old.encode(), new.encode()
        if b"\r\n" in data and data.count(b"\r\n") == data.count(b"\n"):
            before, after = (
                t.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for t in (before, after)
            )
        if not before or data.count(before) != 1:
            raise ValueError(f"The passage is in {path} {data.count(before)} times, and not once.")
        return self._edit(target, data, data.replace(before, after))

    def _edit(self, target: Path, before: bytes | None, after: bytes) -> Edit:
        return Edit(target.relative_to(self._workspace.root).as_posix(), target, before, after)

    def _apply(self, edit: Edit) -> None:
        """Whole or not at all, and never through a hard link."""
        if edit.before != edit.after:
            self.before_edit(edit)
            write_atomically(edit.target, edit.after, private_folder=False, keep_mode=True)


def read_text(path: Path) -> str:
    data = _read(path)
    if b"\0" in data[:8192]:
        raise ValueError(f"{path.name} is not UTF-8 text.")
    return data.decode("utf-8-sig", "replace")


def read_part(path: Path, offset: int, chars: int) -> dict[str, Any]:
    text, start = read_text(path), max(offset, 0)
    rest = {"next_offset": start + chars} if start + chars < len(text) else {}
    return {"content": text[start : start + chars], **rest}


def _read(path: Path) -> bytes:
    if not path.is_file():  # a pipe would never end
        raise FileNotFoundError(f"{path.name} is not a file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path.name} is over {MAX_FILE_BYTES:,} bytes. Use a command on it.")
    return path.read_bytes()


def _tree(folder: Path, depth: int, indent: str) -> Iterator[str]:
    for entry in sorted(folder.iterdir()):
        name = storable(entry.name)
        is_folder = not entry.is_symlink() and entry.is_dir()
        yield indent + name + ("/" if is_folder else " (link)" * entry.is_symlink())
        if is_folder and depth > 1 and name not in UNOPENED and os.access(entry, os.R_OK):
            yield from _tree(entry, depth - 1, indent + "  ")
