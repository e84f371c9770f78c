"""`/undo`."""

import asyncio
import re

from ace_agent.base.text import count, fenced
from ace_agent.chat.context import CommandContext
from ace_agent.errors import InputError
from ace_agent.learning import undo as undoing
from ace_agent.playbook.changes import Change, diff_text

_SHOWN = 10
_OFF = "This chat may undo only what it taught. Use `ace playbook undo`."


async def undo(chat: CommandContext, argument: str) -> str:
    chat.require_learning()
    given = re.fullmatch(r"(?i)(?:v(?:ersion )?)?([0-9]{1,9})(?: (y|yes|n|no)[.!]*)?", argument)
    if argument and not given:
        raise InputError("Usage: /undo, or /undo VERSION for an earlier change.")
    if given and (given[2] or "").lower().startswith("n"):
        return "The playbook stays as it is."
    return await asyncio.to_thread(_undo, chat, int(given[1]) if given else None)


def _undo(chat: CommandContext, version: int | None) -> str:
    stored, session = chat.playbook, chat.session
    own = stored.history.edits_of_session(session.id, session.user_id, chat.commit_key)
    if version is None:
        if stored.experiences.is_learning_from(session.id, session.user_id):
            raise InputError(
                "This conversation is still being learned from. Try again in a moment, or type "
                "/retry first."
            )
        if held := stored.held.latest_of_session(session.id, session.user_id):
            raise InputError(
                "This conversation has a lesson that waits for review, and is not in the playbook. "
                f"To drop it, run: ace review reject {held} --playbook {stored.name}"
            )
        version = next((v for v in own if not undoing.is_undone(stored, v)), None)
    if version is None:
        return _offer_latest(chat, has_undone=bool(own))
    if version not in own and not chat.core.settings.destructive_commands:
        raise InputError(_OFF)
    undone = undoing.undo(stored, version)
    parts = [f"**Undid version {version}**", _diff(list(undone.commit.changes))]
    if not undone.commit.changes:
        parts = ["**Playbook unchanged**"]
    if undone.left:
        names = ", ".join(f"`{bullet_id}`" for bullet_id in undone.left[:_SHOWN])
        more = ", …" * (len(undone.left) > _SHOWN)
        parts.append(f"Changed or taught again since version {version}, and so left: {names}{more}")
    if not undone.commit.changes and version in own:
        first = stored.history.made_together(version)[0]
        if older := next((v for v in own if v < first and not undoing.is_undone(stored, v)), None):
            parts.append(f"`/undo {older}` takes back the change before that one.")
    if undone.commit.changes and chat.core.settings.destructive_commands:
        parts.append(f"`/undo {undone.commit.version}` puts it back.")
    return "\n\n".join(parts)


def _offer_latest(chat: CommandContext, *, has_undone: bool) -> str:
    """The playbook's last change may be someone else's, so it is shown first."""
    nothing = "This conversation has no change left to undo."
    latest = chat.playbook.history.latest_edit()
    if has_undone or latest is None or not chat.core.settings.destructive_commands:
        return nothing
    chat.asks = f"undo {latest}"
    changes = _diff(undoing.changes_of(chat.playbook, latest))
    offer = f"{nothing} The playbook's last one is version {latest}:"
    return f"{offer}\n\n{changes}\n\nReply `yes` to undo it."


def _diff(changes: list[Change]) -> str:
    more = f"\n\n… and {count(len(changes) - _SHOWN, 'other')}." if len(changes) > _SHOWN else ""
    return fenced(diff_text(changes[:_SHOWN]), "diff") + more
