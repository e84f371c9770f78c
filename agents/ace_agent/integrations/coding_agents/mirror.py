"""Keeping this machine's indexes up with a store that other machines write to."""

from contextlib import closing
from pathlib import Path

from ace_agent.base.files import make_private
from ace_agent.base.paths import GLOBAL, index_path
from ace_agent.hooks.journal import Journal
from ace_agent.playbook.rules import Scoring
from ace_agent.selection.retriever import Retriever
from ace_agent.settings import Settings
from ace_agent.store.database import Database
from ace_agent.store.head import all_heads
from ace_agent.store.playbooks import StoredPlaybook


class Mirror:
    """Of the playbooks that hooks have asked for here."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings.model_copy(update={"embeddings": "none"})
        self._database = database
        self._stamps: dict[str, str] = {}

    def refresh(self) -> None:
        """Blocks."""
        home = self._settings.home
        if not (home / "hooks").is_dir():
            return
        with closing(Journal(home)) as journal:
            wanted = {GLOBAL, *journal.playbooks()}
        for head in all_heads(self._database, wanted):
            if self._stamps.get(head.name) != head.stamp or not _has_index(home, head.name):
                stored = StoredPlaybook(self._database, head.name, Scoring.of(self._settings))
                with closing(Retriever(stored, self._settings)) as retriever:
                    retriever.refresh()
                self._stamps[head.name] = head.stamp
        make_private(home / "index")


def _has_index(home: Path, playbook: str) -> bool:
    try:
        return index_path(home, playbook).exists()
    except (OSError, ValueError):
        return False
