"""Which folders belong to the workspace's project."""

import os
from pathlib import Path


def project_folders(workspace: Path) -> list[Path]:
    """From the workspace up to the top of its checkout. In a worktree, that is the worktree's top.

    A repository of dotfiles does not make the whole home folder a project.
    """
    folders = [workspace, *workspace.parents]
    for number, folder in enumerate(folders):
        if is_users_home(folder):
            break
        if os.path.exists(folder / ".git"):  # noqa: PTH110 (never raises)
            return folders[: number + 1]
    return [workspace]


def real_path(path: Path | str) -> Path:
    """Unlike `Path.expanduser` and `Path.resolve`, this survives an unknown user and a loop."""
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


def is_users_home(folder: Path) -> bool:
    return folder == real_path("~")
