"""The folder that the agent works in."""

from pathlib import Path

from ace_agent.errors import InputError


def within(folder: Path, path: str, name: str) -> Path:
    """Where the path leads, through any links. Raises if that is outside the folder."""
    target = (folder / path).resolve()
    if not target.is_relative_to(folder):
        raise PermissionError(f"{path} is outside {name}.")
    return target


class Workspace:
    def __init__(self, folder: Path, output_chars: int) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot use {folder} as the workspace: {error.strerror}.") from None
        self.root = folder.resolve()
        self.output_chars = output_chars  # of one tool's result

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
        return target
