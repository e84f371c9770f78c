"""Chat commands that read the playbook."""

import asyncio

from ace_agent.base.text import count, plain
from ace_agent.chat.context import CommandContext
from ace_agent.errors import InputError
from ace_agent.learning import manual
from ace_agent.learning.taught import review_hint
from ace_agent.playbook.render import bullet_item, record
from ace_agent.schemas.bullet import Bullet
from ace_agent.selection.lookup import look_up

_PAGE = 50
_SECTIONS_SHOWN = 15
_NEWEST_SHOWN = 5
_MATCHES_SHOWN = 10
_EMPTY = "The playbook is empty. Ask a question, then answer it with `/correct`."


async def summary(chat: CommandContext, _: str) -> str:
    head, newest = await asyncio.to_thread(chat.playbook.newest, _NEWEST_SHOWN)
    sections = await asyncio.to_thread(chat.playbook.section_sizes)
    waiting = await asyncio.to_thread(chat.playbook.queue.count_waiting)
    parts = [
        f"**Playbook {plain(head.name)}**: {count(head.active, 'bullet')} "
        f"in {count(len(sections), 'section')}, version {head.version}."
    ]
    if newest:
        sizes = [f"{plain(name)} ({size:,})" for name, size in sections.items()]
        more = ", …" if len(sizes) > _SECTIONS_SHOWN else ""
        parts += [
            f"Sections: {', '.join(sizes[:_SECTIONS_SHOWN])}{more}",
            "Newest:",
            await _list(chat, newest),
        ]
    else:
        parts.append(_EMPTY)
    if waiting:
        parts.append(f"{count(waiting, 'experience')} waiting to be learned: type `/retry`.")
    if held := await asyncio.to_thread(chat.playbook.held.count):
        parts.append(review_hint(held))
    return "\n\n".join([*parts, *chat.page_link])


async def show(chat: CommandContext, which: str) -> str:
    if which and not (which.isdecimal() and len(which) < 9):
        found = await asyncio.to_thread(chat.playbook.get, [which.strip("[]`")])
        if not found:
            raise InputError(f"There is no active bullet {which[:60]}. Try /pbq to search.")
        return await _list(chat, found)
    page = max(1, int(which or 1))
    head, bullets = await asyncio.to_thread(chat.playbook.newest, _PAGE, skip=(page - 1) * _PAGE)
    pages = -(-head.active // _PAGE)
    if not head.active:
        return _EMPTY
    if not bullets:
        raise InputError(f"The playbook has only {count(pages, 'page')}.")
    sections: dict[str, list[Bullet]] = {}
    for bullet in bullets:
        sections.setdefault(bullet.section, []).append(bullet)
    contested = await asyncio.to_thread(chat.playbook.contested)
    parts = [f"**{plain(name)}**\n\n{_items(group, contested)}" for name, group in sections.items()]
    if page < pages:
        parts.append(f"Page {page} of {pages:,}. Type `/pbs {page + 1}` for the next.")
    return "\n\n".join(parts)


async def search(chat: CommandContext, words: str) -> str:
    found = await asyncio.to_thread(look_up, chat.core.retriever(), words, _MATCHES_SHOWN)
    return await _list(chat, found) if found else "No bullet matches."


async def clear(chat: CommandContext, reply: str) -> str:
    chat.require_learning()
    if not chat.core.settings.destructive_commands:
        raise InputError("Clearing from the chat is turned off. Use `ace playbook clear`.")
    head = await asyncio.to_thread(chat.playbook.head)
    if not head.active:
        return "The playbook is already empty."
    if chat.awaiting != "playbook-clear" or not reply:
        chat.asks = "playbook-clear"
        return (
            f"Clear {count(head.active, 'bullet')} from {plain(head.name)}, for every user? "
            "Reply `yes` to go ahead."
        )
    if reply.lower().rstrip(".!") not in ("y", "yes", "confirm"):
        return "The playbook stays as it is."
    commit = await asyncio.to_thread(manual.clear, chat.playbook, chat.commit_key)
    return (
        f"Cleared {count(len(commit.changes), 'bullet')}. `/undo` brings them back. "
        f"Later on, `/undo {commit.version}` does, and keeps what was learned meanwhile."
    )


async def _list(chat: CommandContext, bullets: list[Bullet]) -> str:
    return _items(bullets, await asyncio.to_thread(chat.playbook.contested))


def _items(bullets: list[Bullet], contested: set[str]) -> str:
    return "\n".join(f"{bullet_item(bullet)} *({record(bullet, contested)})*" for bullet in bullets)
