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
from ace_agent.base.projects import project_root
from ace_agent.base.text import one_line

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
        self._project = os.path.normcase(project_root(workspace))
        self._path = home / "allowed" / f"{digest(self._project)}.json"
        self._has_warned = False

    def grants(self) -> list[Grant]:
        try:
            return _Stored.model_validate(json.loads(self._path.read_bytes())).grants
        except FileNotFoundError:
            return []
        except (OSError, ValueError) as error:
            if not self._has_warned:
                logger.warning(
                    "Cannot read %s, so it allows nothing: %s", self._path, one_line(error, 80)
                )
            self._has_warned = True
            return []

    def add(self, grant: Grant) -> None:
        self._change(lambda grants: list(dict.fromkeys([*grants, grant])))

    def revoke(self, revoked: list[Grant]) -> None:
        self._change(lambda grants: [grant for grant in grants if grant not in revoked])

    def _change(self, change: Callable[[list[Grant]], list[Grant]]) -> None:
        try:
            with locked(make_private(self._path.parent) / "lock"):
                stored = _Stored(project=self._project, grants=change(self.grants()))
                write_atomically(self._path, json.dumps(stored.model_dump(), indent=2), mode=0o600)
        except OSError as error:
            raise AceError(f"Cannot write {self._path}: {error.strerror or error}.") from None
