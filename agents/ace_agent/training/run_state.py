"""What a training run keeps on disk beside its fork, so that it can be resumed."""

import hashlib
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from ace_agent.errors import InputError, StoreError, one_line
from ace_agent.hooks.places import write_atomically
from ace_agent.schemas.task import CurvePoint


class Checkpoint(BaseModel):
    epoch: int  # 0 is the start
    version: int  # of the fork
    scores: list[float | None] = []  # of each validation case; None if it failed

    @property
    def val_accuracy(self) -> float | None:
        return fmean(score or 0 for score in self.scores) if self.scores else None


class RunState(BaseModel):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:12])
    checkpoints: list[Checkpoint] = []
    curve: list[CurvePoint] = []
    failed: set[str] = set()  # the origins of cases that have failed before
    base: int | None = None  # the fork's version that the playbook has been brought up to
    promoting: int | None = None  # and the one that it is being brought up to
    result: dict[str, Any] | None = None  # once the run has reached its end


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.fork = path / "fork"
        self._file = path / "state.json"

    def load(self) -> RunState | None:
        return (
            RunState.model_validate_json(self._file.read_bytes()) if self._file.exists() else None
        )

    def save(self, state: RunState) -> None:
        write_atomically(self._file, state.model_dump_json())

    def drop_fork(self) -> None:
        shutil.rmtree(self.fork, ignore_errors=True)

    def drop(self) -> None:
        self._file.unlink(missing_ok=True)
        self.drop_fork()

    def has_unfinished_sibling(self) -> bool:
        return any(self._file.parent.parent.glob("*/fork"))


@contextmanager
def run_folder(home: Path, playbook: str, job: str) -> Iterator[RunFolder]:
    """The one folder for this job on this playbook, held by this process alone."""
    path = home / "training" / _digest(playbook) / _digest(job)
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path / "lock", timeout=0):
            yield RunFolder(path)
    except Timeout:
        raise InputError("Another process is running this very training.") from None
    except OSError as error:
        raise StoreError(f"Cannot keep the run in {path}: {one_line(error)}.") from error


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
