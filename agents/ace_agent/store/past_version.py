"""A playbook as it was at one version, for serving under `ACE_PLAYBOOK_VERSION`."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

import sqlalchemy as sa

from ace_agent.errors import SettingsError
from ace_agent.playbook.playbook import Playbook
from ace_agent.schemas.bullet import Bullet
from ace_agent.store.head import Head
from ace_agent.store.playbooks import StoredPlaybook, Updates
from ace_agent.store.tables import commits


class PastVersion(StoredPlaybook):
    """It answers only what serving asks. What has been erased since is gone from it too."""

    def __init__(self, stored: StoredPlaybook, version: int) -> None:
        super().__init__(stored.database, stored.name, stored.scoring)
        self._version = version
        self._read = lru_cache(1)(self._load)

    def head(self) -> Head:
        return self.as_served(super().head())

    def as_served(self, head: Head) -> Head:
        if self._version > head.version:
            raise SettingsError(
                f"ACE_PLAYBOOK_VERSION is {self._version}, "
                f"but the latest version of {self.name} is {head.version}."
            )
        stamp, _, active = self._read(head.id, head.uid, head.erasures)
        return replace(head, version=self._version, stamp=stamp, active=active)

    def get(self, ids: Collection[str], *, include_inactive: bool = False) -> list[Bullet]:
        playbook = self._playbook(self.head()) if ids else Playbook()
        found = (playbook.get_bullet(i, include_inactive=include_inactive) for i in ids)
        return [bullet for bullet in found if bullet]

    @contextmanager
    def updates_since(self, version: int, stamp: str) -> Iterator[Updates]:
        head = self.head()
        yield Updates(head, True, enumerate(self._playbook(head).bullets(), 1))

    def _playbook(self, head: Head) -> Playbook:
        return self._read(head.id, head.uid, head.erasures)[1]

    def _load(self, playbook_id: int, *_: object) -> tuple[str, Playbook, int]:
        """The other arguments tell the cache when to read again."""
        query = sa.select(commits.c.stamp).filter_by(playbook_id=playbook_id, version=self._version)
        with self.database.reading() as connection:
            stamp = connection.scalar(query) or ""
        playbook = self.at_version(self._version)
        return stamp, playbook, len(playbook.bullets())
