"""A small index for one question, straight from the store, while the real one is not ready."""

from collections.abc import Sequence

from ace_agent.base.keywords import terms
from ace_agent.schemas.bullet import Bullet
from ace_agent.selection.index import Index
from ace_agent.selection.index_keeper import Searchable
from ace_agent.store.copying import PAGE, Mark
from ace_agent.store.head import Head
from ace_agent.store.playbooks import StoredPlaybook

_WORDS, _BULLETS = 8, 100


def excerpt_for(
    stored: StoredPlaybook, head: Head, question: str, earlier: Sequence[Bullet]
) -> Searchable:
    """`earlier` is what the index would serve as it stands. Those are read again. It blocks."""
    if head.active < PAGE and (page := stored.next_page(Mark())).mark.after is None:
        return Searchable(Index.of([bullet for _, bullet in page.bullets]))
    # A stem is the start of its word, but for the i that stands in for a y.
    stems = dict.fromkeys(term.removesuffix("i") or term for term in terms(question))
    words = sorted(list(stems)[: 3 * _WORDS], key=len, reverse=True)[:_WORDS]
    found = [
        *stored.pinned(),
        *stored.get([bullet.id for bullet in earlier]),
        *(stored.holding_words(head, words, _BULLETS) if words else []),
    ]
    return Searchable(Index.of(list({b.id: b for b in found}.values())), is_excerpt=True)
