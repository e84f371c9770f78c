"""Serving the user's own agent, and remembering what each conversation was served.

Everything here blocks, but for no longer than `Database.in_time` allows. A store that is down
raises nothing: this process then goes by what it last saw.
"""

import json
import logging
import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial

from ace_agent.base.files import digest
from ace_agent.base.text import clip, storable
from ace_agent.errors import StoreError
from ace_agent.prompts import Prompts
from ace_agent.redaction import pseudonym, redact_and_clip
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.holdout import Arm, Exposure
from ace_agent.schemas.served import Block, Conversation, Selection, ServedTo, StoredSelection
from ace_agent.schemas.text import HISTORY_CHARS, TEXT_CHARS
from ace_agent.selection.budget import agent_budget
from ace_agent.selection.conversation import (
    Message,
    Placement,
    blocks_for,
    chosen,
    in_force,
    next_block,
    placed,
    recent_text,
)
from ace_agent.selection.quotes import without_blocks
from ace_agent.selection.retriever import Retriever
from ace_agent.settings import Settings
from ace_agent.store.database import Database
from ace_agent.store.head import Head
from ace_agent.store.served import expire_served, read_conversation, write_served

logger = logging.getLogger(__name__)

KEPT_DAYS = 30  # a selection, and a conversation that nobody goes on with
_REMEMBERED = 500  # conversations, for when the store is down
_EXPIRY_SECONDS = 3_600


@dataclass(frozen=True)
class _Known:
    """A conversation, with what the store said of its playbook."""

    conversation: Conversation
    bullets: dict[str, Bullet]  # those in force; as they now are, if there is a head
    head: Head | None = None  # None while the store is out of reach
    last_answer: str = ""

    @property
    def served(self) -> list[Bullet]:
        return self._unchanged(in_force(self.conversation.blocks))

    @property
    def exposure(self) -> Exposure | None:
        arm = self.conversation.arm
        return arm.choosing(self._unchanged(chosen(self.conversation.blocks))) if arm else None

    def _unchanged(self, revisions: dict[str, int]) -> list[Bullet]:
        found = ((self.bullets.get(i), revision) for i, revision in revisions.items())
        return [bullet for bullet, revision in found if bullet and bullet.revision == revision]

    def with_arm(self, arm: Arm | None) -> "_Known":
        return replace(self, conversation=self.conversation.model_copy(update={"arm": arm}))

    def with_blocks(self, blocks: list[Block]) -> "_Known":
        return replace(self, conversation=self.conversation.model_copy(update={"blocks": blocks}))

    def continuing(self, other: "_Known") -> "_Known":
        """This conversation's row, holding what the other conversation was served."""
        known = self.with_blocks(other.conversation.blocks).with_arm(other.conversation.arm)
        return replace(known, bullets=other.bullets, head=self.head and other.head)


class Selector:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        prompts: Prompts,
        spool: Callable[[StoredSelection], object],
        note_budget: Callable[[str], None],
    ) -> None:
        """`spool` keeps a selection that the store cannot take now."""
        self._note_budget = note_budget
        self._settings, self._database, self._prompts = settings, database, prompts
        self._spool, self._is_recording = spool, settings.records
        self._remembered: OrderedDict[str, _Known] = OrderedDict()
        self._lock = threading.Lock()
        self._expire_at = time.monotonic() + 60

    def select(
        self,
        retriever: Retriever,
        task: str,
        session_id: str | None,
        user_id: str | None,
        *,
        afresh: bool,
    ) -> Selection:
        """For a caller that builds its own requests. Its session's text only grows."""
        retriever.expect(task)
        owner = _owner(retriever, session_id, user_id, view="")
        kept_task = redact_and_clip(storable(task), TEXT_CHARS)
        selection_id = f"sel-{uuid.uuid4().hex}"
        while True:
            known = self._in_its_arm(self._read(retriever, owner), session_id, user_id)
            earlier = known.conversation
            blocks = [] if afresh else earlier.blocks
            context = recent_text([*earlier.tasks, known.last_answer], task)
            block, known = self._next_block(retriever, known, blocks, task, context)
            blocks = [*blocks, block] if block != Block() or not blocks else blocks
            tasks = [*earlier.tasks[-1:], clip(kept_task, HISTORY_CHARS)]
            turn = {"blocks": blocks, "tasks": tasks, "selection_id": selection_id}
            known = replace(known, conversation=earlier.model_copy(update=turn))
            selection = StoredSelection(
                **owner.model_dump() | {"id": selection_id},
                task=kept_task,
                history=[(asked, known.last_answer) for asked in earlier.tasks[-1:]],
                previous=earlier.selection_id,
                served=in_force(blocks),
                exposure=known.exposure,
            )
            if self._write(known, selection, keep_conversation=session_id is not None):
                return Selection(
                    id=selection_id,
                    text="".join(block.text for block in blocks),
                    bullets=known.served,
                    added=block.text,
                    version=known.head.version if known.head else 0,
                )

    def place(
        self,
        retriever: Retriever,
        task: str,
        messages: Sequence[Message],
        session_id: str | None,
        user_id: str | None,
        *,
        view: str,
        earlier: Sequence[str] = (),
    ) -> Placement:
        """For an adapter that sees each request. Each then starts with the one before it.

        `view` tells apart the agents of a session, which each see messages of their own.
        `earlier` has texts of the conversation that the messages may lack.
        """
        owner = _owner(retriever, session_id, user_id, view)
        known = self._in_its_arm(self._read(retriever, owner), session_id, user_id)
        blocks, needs_block = blocks_for(known.conversation.blocks, messages)
        if needs_block:
            block = Block()  # in the middle of a turn, there is no place for more
            if not blocks or messages[-1].role == "user":
                said = [without_blocks(m.text) for m in messages[-20:] if m.role != "tool"]
                context = recent_text([*earlier, *said], task)
                block, known = self._next_block(retriever, known, blocks, task, context)
            blocks.append(placed(block, messages))
        known = known.with_blocks(blocks)
        keep = partial(self._overwrite, retriever, owner, known) if needs_block else None
        return Placement.of(blocks, messages, known.served, keep, known.exposure)

    def branch(
        self,
        retriever: Retriever,
        sources: Sequence[str],
        view: str,
        session_id: str | None,
        user_id: str | None,
    ) -> None:
        """Let `view` go on from the first of the views `sources` that has been served.

        For a conversation that has no lasting name, and is known only by what was said in it.
        """
        *origins, owner = (_owner(retriever, session_id, user_id, v) for v in (*sources, view))
        found = (self._read(retriever, origin) for origin in origins)
        if source := next((known for known in found if known.conversation.blocks), None):
            known = self._read(retriever, owner).continuing(source)
            self._overwrite(retriever, owner, known)

    def _in_its_arm(self, known: _Known, session_id: str | None, user_id: str | None) -> _Known:
        """One that began before the holdout stays out of it. Ending the holdout ends it for all."""
        share = self._settings.holdout
        if known.conversation.blocks and share:
            return known
        return known.with_arm(Arm.of(share, session_id, user_id))

    def _overwrite(self, retriever: Retriever, owner: ServedTo, known: _Known) -> None:
        """These blocks have been sent to a model, so they replace any that a rival has written."""
        while not self._write(known, None, keep_conversation=True):
            known = self._read(retriever, owner).continuing(known)

    def _next_block(
        self, retriever: Retriever, known: _Known, blocks: list[Block], task: str, context: str
    ) -> tuple[Block, _Known]:
        head, budget = known.head, agent_budget(self._settings)
        few = retriever.serves_few(is_agent=True)

        def search() -> list[Bullet]:
            if head is None:
                return retriever.select_offline(task, budget, context, few=few)
            return retriever.select(task, budget, context, head, few=few)

        try:
            relevant = self._database.in_time(search)
            if head and head.id and head.agent_budget != budget:
                self._note_budget(retriever.stored.name)
        except StoreError as error:
            logger.warning("Answering without new lessons. %s", error)
            relevant = []
        current = known.bullets if head else None
        is_whole = bool(head and len(relevant) == head.active)
        arm = known.conversation.arm
        block = next_block(
            blocks,
            relevant,
            current,
            budget,
            self._prompts,
            is_whole_playbook=is_whole,
            is_held_out=bool(arm and arm.is_held_out),
        )
        added = {b.id: b for b in relevant if block.added.get(b.id) == b.revision}
        return block, replace(known, bullets=known.bullets | added)

    def _read(self, retriever: Retriever, owner: ServedTo) -> _Known:
        with self._lock:
            ours = self._remembered.get(owner.id)

        def read() -> _Known:
            head, stored = read_conversation(self._database, owner)
            head = retriever.stored.as_served(head)
            stored = stored or Conversation(**owner.model_dump())
            stored = stored.model_copy(update={"erasures": head.erasures})
            # Ours may hold turns that the store was down for, unless it has moved on since.
            if ours and all(
                getattr(ours.conversation, name) == getattr(stored, name)
                for name in ("revision", "erasures")
            ):
                stored = ours.conversation
            ids = {i for block in stored.blocks for i in block.added}
            if ours and ours.head == head and ours.conversation.blocks == stored.blocks:
                bullets = ours.bullets  # nothing has been committed since they were read
            else:
                bullets = {bullet.id: bullet for bullet in retriever.stored.get(ids)}
            last = stored.selection_id and retriever.stored.experiences.get(stored.selection_id)
            return _Known(stored, bullets, head, clip(last.answer, HISTORY_CHARS) if last else "")

        try:
            return self._database.in_time(read)
        except StoreError as error:
            logger.warning("Going on without the store, from what was last seen. %s", error)
            empty = _Known(Conversation(**owner.model_dump()), {})
            return replace(ours, head=None, last_answer="") if ours else empty

    def _write(
        self, known: _Known, selection: StoredSelection | None, *, keep_conversation: bool
    ) -> bool:
        """False if a rival has added to the conversation first, so that it must be read again."""
        selection = selection if self._is_recording else None
        ours = known.conversation.model_copy(update={"revision": known.conversation.revision + 1})
        stored = ours if self._is_recording else ours.model_copy(update={"tasks": []})
        is_stored = False
        try:
            if known.head and (keep_conversation or selection):
                rows = stored if keep_conversation else None, selection
                if not self._database.in_time(lambda: write_served(self._database, *rows)):
                    return False
                is_stored = True
                self._expire_now_and_then()
        except StoreError as error:
            logger.warning("What was served is kept on this machine for now. %s", error)
        if selection and not is_stored:
            self._spool(selection)
        if keep_conversation:
            with self._lock:
                self._remembered[ours.id] = (
                    replace(known, conversation=ours) if is_stored else known
                )
                self._remembered.move_to_end(ours.id)
                if len(self._remembered) > _REMEMBERED:
                    self._remembered.popitem(last=False)
        return True

    def _expire_now_and_then(self) -> None:
        """Here as well as in workers, since none runs while learning is off."""
        if time.monotonic() > self._expire_at:
            self._expire_at = time.monotonic() + _EXPIRY_SECONDS
            with suppress(StoreError):
                self._database.in_time(lambda: expire_old(self._database, self._settings))


def expire_old(database: Database, settings: Settings) -> None:
    age = timedelta(days=min(KEPT_DAYS, settings.retention_days or KEPT_DAYS))
    expire_served(database, (datetime.now(UTC) - age).isoformat(timespec="microseconds"))


def _owner(
    retriever: Retriever, session_id: str | None, user_id: str | None, view: str
) -> ServedTo:
    playbook = retriever.stored.name
    return ServedTo(
        id=digest(json.dumps([playbook, session_id, user_id, view]), 32),
        playbook=playbook,
        session_id=session_id and pseudonym(session_id),
        user_id=user_id and pseudonym(user_id),
    )
