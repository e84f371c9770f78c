"""A person's search for a bullet, which may be its id or a word that they did not finish."""

import re

from ace_agent.base.keywords import UNSPACED
from ace_agent.schemas.bullet import Bullet
from ace_agent.selection.retriever import Retriever
from ace_agent.store.browsing import BulletFilter, find_bullets

_MOST_CHARS = 500
_MOST_READ = 2_000


def look_up(retriever: Retriever, typed: str, limit: int) -> list[Bullet]:
    """Those that have every word come first, and then the ones that are merely near. It blocks."""
    stored = retriever.stored
    words = [word for part in typed[:_MOST_CHARS].split() if (word := part.strip("[]`*\"'?,."))]
    if named := stored.get([*dict.fromkeys([*words, *map(str.lower, words)])]):
        return named[:limit]
    starts = [re.compile(rf"(?i)(?<![^\W_{UNSPACED}]){re.escape(word)}") for word in words]

    def has_all(bullet: Bullet) -> bool:
        return all(start.search(f"{bullet.id} {bullet.content}") for start in starts)

    near = retriever.search(typed, limit)
    exact = [*filter(has_all, near)]
    if words and len(exact) < limit:
        wanted = BulletFilter(q=" ".join(words))
        exact += filter(
            has_all, find_bullets(stored.database, stored.name, wanted, slice(0, _MOST_READ))
        )
    return list({bullet.id: bullet for bullet in [*exact, *near]}.values())[:limit]
