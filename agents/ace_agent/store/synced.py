"""What a playbook and one shared file last agreed on, and their conflicts that wait for review."""

from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from ace_agent.base.files import digest
from ace_agent.playbook.merging import Agreed
from ace_agent.store.head import playbook_id
from ace_agent.store.held import HeldLesson
from ace_agent.store.playbooks import Draft, StoredPlaybook
from ace_agent.store.tables import held, synced_files


class SyncRecord:
    def __init__(self, stored: StoredPlaybook, path: str) -> None:
        self._database, self._playbook = stored.database, playbook_id(stored.name)
        self._path = digest(path)
        self.key = f"sync/{digest(f'{stored.name} {path}')}"  # the `experience_id` of its conflicts
        self._ours = sa.and_(
            synced_files.c.playbook_id == self._playbook, synced_files.c.path == self._path
        )
        self._held = (held.c.playbook_id == self._playbook) & (held.c.experience_id == self.key)

    def base(self) -> dict[str, Agreed]:
        with self._database.reading() as connection:
            data = connection.scalar(sa.select(synced_files.c.data).where(self._ours)) or {}
        return {key: Agreed(*fields) for key, fields in data.items()}

    def borrowed_base(self, keys: Collection[str]) -> dict[str, Agreed]:
        """For a file that has moved: which bullet each key means, with no claim on its text."""
        query = sa.select(synced_files.c.data).where(synced_files.c.playbook_id == self._playbook)
        with self._database.reading() as connection:
            known = {
                key: fields for data in connection.scalars(query) for key, fields in data.items()
            }
        return {key: Agreed(*known[key])._replace(text="", asked="") for key in known.keys() & keys}

    def waiting(self, draft: Draft) -> set[str]:
        return set(draft.connection.scalars(sa.select(held.c.id).where(self._held)))

    def save(
        self, draft: Draft, base: Mapping[str, Agreed], conflicts: Sequence[HeldLesson]
    ) -> None:
        """Conflicts that are not named any more have settled themselves."""
        execute, waiting = draft.connection.execute, self.waiting(draft)
        execute(synced_files.delete().where(self._ours))
        execute(
            synced_files.insert().values(playbook_id=self._playbook, path=self._path, data=base)
        )
        for settled in waiting - {lesson.id for lesson in conflicts}:
            execute(held.delete().where(held.c.id == settled))
        for lesson in conflicts:
            if lesson.id not in waiting:
                execute(held.insert().values(**lesson.row(), playbook_id=self._playbook))
