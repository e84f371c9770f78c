"""Erasing a session or a user."""

from contextlib import closing

from ace_agent.base.text import storable
from ace_agent.errors import InputError
from ace_agent.selection.retriever import Retriever
from ace_agent.settings import Settings
from ace_agent.store.erasing import Erased, erase
from ace_agent.store.head import all_heads
from ace_agent.store.playbooks import StoredPlaybook

NOT_COVERED = (
    "ADK's own session records are separate: delete those through its session service. "
    "Backups, exports, unfinished training runs, training's cache of replies and the log of "
    "model calls are untouched too."
)


def forget(
    stored: StoredPlaybook,
    settings: Settings,
    *,
    session_id: str | None,
    user_id: str | None,
    playbook: str | None = None,
    dry_run: bool = False,
) -> list[Erased]:
    """Blocks. In every playbook of the store, unless one is named. Safe to repeat."""
    if not (session_id or user_id) or "" in (session_id, user_id):
        raise InputError("Name a session or a user to forget.")
    database = stored.database
    erased = erase(
        database,
        stored.scoring,
        session_id=session_id and storable(session_id),
        user_id=user_id and storable(user_id),
        playbook=playbook,
        dry_run=dry_run,
    )
    if not dry_run:
        for head in all_heads(database):
            if head.erasures:
                each = StoredPlaybook(database, head.name, stored.scoring)
                with closing(Retriever(each, settings)) as retriever:
                    retriever.purge()
        database.scrub()
    return erased
