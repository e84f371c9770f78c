"""`app:playbook`: the store's playbook as session state shows it."""

import asyncio
import json
from functools import lru_cache
from typing import Any

from google.adk.sessions import Session

from ace_agent.errors import StoreError
from ace_agent.playbook.examples import without_question
from ace_agent.schemas.bullet import Bullet
from ace_agent.store.playbooks import StoredPlaybook

KEY = "app:playbook"
# ADK copies the whole value into every event that changes it.
MAX_BYTES = 16_000
_MOST_THAT_FIT = 80
# Every user of the app sees the view, so nothing that quotes a question belongs here.
_PUBLIC_FIELDS = {
    *("id", "section", "content", "helpful", "harmful", "neutral"),
    *("created_at", "updated_at", "evidence", "pinned"),
}


async def view_update(playbook: StoredPlaybook, session: Session) -> dict[str, Any]:
    """The state change that makes the view true, whatever a client has written there."""
    try:
        view = await asyncio.to_thread(lambda: _view(playbook, playbook.head().stamp))
    except StoreError:
        return {}  # reported by the step that needs the store
    return {} if session.state.get(KEY) == view else {KEY: json.loads(json.dumps(view))}


@lru_cache(1)
def _view(playbook: StoredPlaybook, stamp: str) -> dict[str, Any]:
    head, newest = playbook.newest(_MOST_THAT_FIT)
    view: dict[str, Any] = {
        "version": head.version,
        "next_id": head.next_id,
        "total_bullets": head.active,
        "truncated": False,
        "bullets": {},
        "sections": {},
    }
    room, shown = MAX_BYTES - len(json.dumps(view)), []
    for bullet in newest:
        entry, size = _entry(bullet)
        room -= size
        if room < 0:
            break
        shown.append(entry)
    for entry in reversed(shown):
        view["bullets"][entry["id"]] = entry
        view["sections"].setdefault(entry["section"], []).append(entry["id"])
    view["truncated"] = len(shown) < head.active
    return view


@lru_cache(2 * _MOST_THAT_FIT)
def _entry(bullet: Bullet) -> tuple[dict[str, Any], int]:
    """With the bytes that it takes in the view."""
    entry = bullet.model_dump(mode="json", include=_PUBLIC_FIELDS)
    entry["content"] = without_question(bullet)
    return entry, len(json.dumps({bullet.id: entry})) + len(
        json.dumps({bullet.section: [bullet.id]})
    )
