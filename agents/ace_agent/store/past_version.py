"""A playbook as it was at one version, for serving under `ACE_PLAYBOOK_VERSION`."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import sqlalchemy as sa

from ace_agent.errors import SettingsError
from ace_agent.schemas.bullet import Bullet
from ace_agent.store.commit import is_active
from ace_agent.store.copying import Mark, Page, page_of_all
from ace_agent.store.head import Head
from ace_agent.store.playbooks import StoredPlaybook
from ace_agent.store.tables import commits


class PastVersion(StoredPlaybook):
    """It answers only what serving asks. What has been erased since is gone from it too."""

    def __init__(self, stored: StoredPlaybook, version: int) -> None:
        super().__init__(stored.database, stored.name, stored.scoring)
        self._version = version
        self._past = Head(stored.name)
        # Rewinding a bullet replays every vote since, and only an erasure changes the result.
        self._rewound_bullets: dict[str, Bullet | None] = {}

    def head(self) -> Head:
        return self.as_served(super().head())

    def as_served(self, head: Head) -> Head:
        if self._version > head.version:
            raise SettingsError(
                f"ACE_PLAYBOOK_VERSION is {self._version}, "
                f"but the latest version of {self.name} is {head.version}."
            )
        past = self._past
        if (past.uid, past.erasures) != (head.uid, head.erasures):
            self._rewound_bullets = {}
            self._past = past = self._rewound(head)
        return replace(head, version=past.version, stamp=past.stamp, active=past.active)

    def get(self, ids: Collection[str], *, include_inactive: bool = False) -> list[Bullet]:
        known = self._rewound_bullets
        if missing := [i for i in ids if i not in known]:
            latest = {bullet.id: bullet for bullet in super().get(missing, include_inactive=True)}
            earlier = self._earlier(list(latest))
            known.update({i: earlier.get(i, latest.get(i)) for i in missing})
        found = (known[i] for i in ids)
        return [bullet for bullet in found if bullet and (include_inactive or is_active(bullet))]

    def pinned(self) -> list[Bullet]:
        """Without those that have lost their pin since."""
        return [b for b in self.get([bullet.id for bullet in super().pinned()]) if b.pinned]

    def next_page(self, mark: Mark) -> Page:
        head = self.head()
        if mark.has_reached(head):
            return Page(mark)
        is_begun = mark.stamp == head.stamp
        mark = mark if is_begun else Mark(head.version, head.stamp, head.erasures, after=0)
        with self.database.reading() as connection:
            page = page_of_all(connection, head, mark)
        earlier = self._earlier([bullet.id for _, bullet in page.bullets])
        then = ((position, earlier.get(bullet.id, bullet)) for position, bullet in page.bullets)
        return Page(page.mark, [(p, b) for p, b in then if b], from_scratch=not is_begun)

    def holding_words(self, head: Head, words: Sequence[str], limit: int) -> list[Bullet]:
        return self.get([bullet.id for bullet in super().holding_words(head, words, limit)])

    def _earlier(self, ids: list[str]) -> dict[str, Bullet | None]:
        """Of those that have changed since. None for one that did not exist."""
        since = self.history.between(self._version, among=ids) if ids else []
        return {change.after.id: change.before for change in since}

    def _rewound(self, head: Head) -> Head:
        query = sa.select(commits.c.stamp).filter_by(playbook_id=head.id, version=self._version)
        with self.database.reading() as connection:
            stamp = connection.scalar(query) or ""
        since = self.history.between(self._version, head.version)
        growth = sum(is_active(change.after) - is_active(change.before) for change in since)
        return replace(head, version=self._version, stamp=stamp, active=head.active - growth)
