"""Experiences that wait on this machine's disk while the store is out of reach."""

import logging
import uuid
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ace_agent.base.files import digest, write_atomically
from ace_agent.schemas.experience import Experience, redact_experience
from ace_agent.store.database import Database
from ace_agent.store.experiences import Experiences

logger = logging.getLogger(__name__)


class _Entry(BaseModel):
    playbook: str
    experience: Experience


class Spool:
    def __init__(self, database: Database, home: Path) -> None:
        self._database = database
        self._folder = home / "spool" / digest(str(database), 16)

    def put(self, playbook: str, experience: Experience) -> None:
        entry = _Entry(playbook=playbook, experience=redact_experience(experience))
        path = self._folder / f"{uuid.uuid4().hex}.json"
        write_atomically(path, entry.model_dump_json(), durably=True)

    def flush(self) -> None:
        """Any process may, at any time: the store keeps an experience once."""
        for path in self._folder.glob("*.json"):
            try:
                entry = _Entry.model_validate_json(path.read_bytes())
            except FileNotFoundError:
                continue
            except ValidationError:
                logger.warning("%s is damaged, and is set aside.", path)
                path.replace(path.with_suffix(".damaged"))
                continue
            Experiences(self._database, entry.playbook).enqueue(entry.experience)
            path.unlink(missing_ok=True)
