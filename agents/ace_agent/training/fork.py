"""A private copy of a playbook, and the way back for what it learns."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import SecretStr

from ace_agent.playbook import rules
from ace_agent.playbook.changes import Change
from ace_agent.playbook.playbook import Playbook
from ace_agent.schemas.bullet import COUNTERS, STRENGTH, Bullet
from ace_agent.schemas.task import Task
from ace_agent.settings import Settings
from ace_agent.store.playbooks import StoredPlaybook
from ace_agent.sub_agents.resources import Resources

_WORDING = ("content", "section", "status", "note", "evidence", "barred")


def open_fork(settings: Settings, folder: Path) -> Resources:
    """A store of its own, so that no server sees it and no worker takes its experiences."""
    url = SecretStr(f"sqlite:///{folder / 'fork.db'}")
    # Training is the operator's own act, with its own cap on calls.
    unwatched = {"review": False, "learn_calls_per_day": None, "learn_tokens_per_day": None}
    settings = settings.model_copy(update={"database_url": url, **unwatched})
    return Resources(settings, index_folder=folder)


def fill_fork(fork: StoredPlaybook, bullets: Iterable[Bullet], task: Task, next_id: int) -> int:
    """Returns the fork's version. It may be done again, after an interruption."""
    fork.save_task(task)
    if not fork.head().version:
        with fork.editing("fork") as draft:
            draft.playbook.next_id = next_id
            for bullet in bullets:
                draft.playbook.put_bullet(bullet)
    return fork.head().version


def promote(changes: list[Change], target: StoredPlaybook, key: str) -> None:
    """Apply a fork's changes once, keeping whatever the playbook has learned meanwhile."""
    if not changes or target.history.of_experience(key):
        return
    ids, texts = [c.after.id for c in changes], [c.after.content for c in changes]
    texts += [change.before.content for change in changes if change.before]
    with target.editing("train", ids=ids, texts=texts, key=key) as draft:
        first_free = draft.playbook.next_id + 1
        numbers = [rules.id_number(c.after.id) for c in changes if c.before is None]
        draft.playbook.next_id = max([draft.playbook.next_id, *numbers])
        # Removals first, so that a bullet may take over the text of one that it replaced.
        for change in sorted(changes, key=lambda change: change.after.status == "active"):
            if change.before:
                _carry_over(draft.playbook, change.before, change.after)
            elif change.after.status == "active":
                _add(draft.playbook, change.after, rules.id_number(change.after.id) >= first_free)


def _add(playbook: Playbook, bullet: Bullet, keep_id: bool) -> None:
    if twin := playbook.find_bullet(bullet.content):
        strongest = max(twin.evidence, bullet.evidence, key=STRENGTH.__getitem__)
        playbook.amend_bullet(twin, evidence=strongest, **rules.combined_record(twin, bullet))
    else:
        bullet_id = bullet.id if keep_id else playbook.new_id(bullet.section)
        playbook.put_bullet(bullet.model_copy(update={"id": bullet_id}))


def _carry_over(playbook: Playbook, before: Bullet, after: Bullet) -> None:
    ours = playbook.get_bullet(after.id, include_inactive=True)
    if ours is None or ours.created_at != before.created_at:
        ours = playbook.find_bullet(before.content)  # an earlier promotion gave it another id
    is_rewritten = after.status == "active" and after.content != before.content
    twin = playbook.find_bullet(after.content) if is_rewritten else None
    is_untouched = ours and all(getattr(ours, n) == getattr(before, n) for n in _WORDING[:3])
    if ours and is_untouched and not twin and not ours.pinned:
        ours = playbook.amend_bullet(ours, **{name: getattr(after, name) for name in _WORDING})
    elif is_rewritten:
        # Both sides rewrote it. Both texts are kept, for `refine` to settle.
        _add(playbook, after, keep_id=False)
        return
    if ours:
        gains = {n: getattr(ours, n) + getattr(after, n) - getattr(before, n) for n in COUNTERS}
        playbook.amend_bullet(
            ours,
            sources=rules.joined_sources(ours.sources, after.sources),
            **{name: max(0, total) for name, total in gains.items()},
        )
