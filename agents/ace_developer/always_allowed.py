"""What the user has allowed for good in a project.

It is kept in ACE_HOME and never in the project, where a stranger could have put it.
"""

import json
import logging
import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from ace_agent import AceError
from ace_agent.base.files import digest, locked, make_private, write_atomically
from ace_agent.base.projects import Project
from ace_agent.base.text import one_line
from ace_developer.project import project_folders

logger = logging.getLogger(__name__)


class Grant(BaseModel):
    """One exact command in one folder, or every edit of a file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["command", "edits"]
    command: tuple[str, ...] = ()
    folder: str = "."  # from the top of the checkout, so that it holds in each worktree

    def __str__(self) -> str:
        if self.kind == "edits":
            return "edits to files"
        return shlex.join(self.command) + f" (in {self.folder})" * (self.folder != ".")


class _Stored(BaseModel):
    project: str  # for a person who opens the file
    grants: list[Grant]


class AlwaysAllowed:
    """The file is read at each use, so a revocation reaches the sessions that are open."""

    def __init__(self, home: Path, workspace: Path) -> None:
        self._home, self._workspace = home, workspace
        self._has_warned = False

    def grants(self) -> list[Grant]:
        path = self._file(self._key())
        try:
            return _Stored.model_validate(json.loads(path.read_bytes())).grants
        except FileNotFoundError:
            return []
        except (OSError, ValueError) as error:
            if not self._has_warned:
                logger.warning(
                    "Cannot read %s, so it allows nothing: %s", path, one_line(error, 80)
                )
            self._has_warned = True
            return []

    def add(self, grant: Grant) -> None:
        self._change(lambda grants: list(dict.fromkeys([*grants, grant])))

    def revoke(self, revoked: list[Grant]) -> None:
        self._change(lambda grants: [grant for grant in grants if grant not in revoked])

    def _change(self, change: Callable[[list[Grant]], list[Grant]]) -> None:
        if repository := self._repository():
            repository.remember()  # which leaves the mark
        path = self._file(key := self._key())
        try:
            with locked(make_private(path.parent) / "lock"):
                stored = _Stored(project=key, grants=change(self.grants()))
                write_atomically(path, json.dumps(stored.model_dump(), indent=2), mode=0o600)
        except OSError as error:
            raise AceError(f"Cannot write {path}: {error.strerror or error}.") from None

    def _repository(self) -> Project | None:
        top = project_folders(self._workspace)[-1]
        return Project(self._home, top) if os.path.exists(top / ".git") else None  # noqa: PTH110 (never raises)

    def _key(self) -> str:
        """With the mark, another repository that comes to the same path inherits nothing."""
        if repository := self._repository():
            return f"{os.path.normcase(repository.root)}\n{repository.mark}"
        return os.path.normcase(self._workspace)

    def _file(self, key: str) -> Path:
        return self._home / "allowed" / f"{digest(key)}.json"
