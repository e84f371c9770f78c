"""The rule that a conversation only grows: what was served stays, and each turn may add to it."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ace_agent.base.text import clip, estimate_tokens, one_line
from ace_agent.prompts import Prompts
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.served import Block
from ace_agent.selection.budget import bullet_tokens, fit

MOST_BUDGETS = 3  # what a whole conversation may gather, in budgets of one turn
_SHARE_OF_ROOM = 6  # a later turn takes a sixth of what is left, so that many turns get some
_RECENT_MESSAGES, _RECENT_CHARS = 4, 600


class Message(NamedTuple):
    """One message of a model's request, in no framework's form."""

    role: Literal["user", "model", "tool"]
    text: str
    has_thinking: bool = False


@dataclass(frozen=True)
class Placement:
    """Where an adapter puts the lessons into a request."""

    system: str  # after the agent's own instruction
    before: dict[int, str]  # at the start of the user's message with that index
    bullets: list[Bullet]  # all that the request holds, but for those withdrawn
    # This many first messages hold thinking that was done under other lessons than these.
    rewritten: int
    # Stores the placement, and blocks. It may run while the model does, and must end before the
    # conversation's next request is placed.
    keep: Callable[[], None]

    @staticmethod
    def of(
        blocks: Sequence[Block],
        messages: Sequence[Message],
        bullets: list[Bullet],
        keep: Callable[[], None],
    ) -> "Placement":
        first, *later = blocks
        before = {block.messages - 1: block.text.rstrip() for block in later if block.text}
        rewritten, _ = _unrecorded(blocks, messages)
        return Placement(first.text.rstrip(), before, bullets, rewritten, keep)


def in_force(blocks: Sequence[Block]) -> dict[str, int]:
    """The revision of each bullet that was served and not withdrawn, by id."""
    served: dict[str, int] = {}
    for block in blocks:
        served = {i: n for i, n in served.items() if i not in block.withdrawn} | block.added
    return served


def next_block(
    blocks: Sequence[Block],
    relevant: Sequence[Bullet],
    current: Mapping[str, Bullet] | None,
    budget: int,
    prompts: Prompts,
    *,
    is_whole_playbook: bool,
) -> Block:
    """What this turn adds: a notice of what no longer holds, then bullets not yet served.

    `current` has the served bullets that are still active, or is None if the store is down.
    """
    served = in_force(blocks)
    withdrawn, rewritten = [], []
    if current is not None:
        withdrawn = [i for i, n in served.items() if i not in current or current[i].revision != n]
        rewritten = [current[i] for i in withdrawn if i in current]
    new = [*rewritten, *(bullet for bullet in relevant if bullet.id not in served)]
    if blocks:
        used = sum(estimate_tokens(block.text) for block in blocks)
        room = min(MOST_BUDGETS * budget - used, budget)
        # What a person pinned or corrected, and the best match, need not wait for a later turn.
        urgent = [*rewritten, *(bullet for bullet in new if bullet.pinned), *new[:1]]
        share = (MOST_BUDGETS * budget - used) // _SHARE_OF_ROOM
        wanted = max(share, sum(map(bullet_tokens, fit(urgent, room))))
        new = fit(new, room if is_whole_playbook else min(room, wanted))
    texts = []
    if withdrawn:
        texts.append(prompts.task("withdrawal", ids=[one_line(i) for i in withdrawn]))
    if new:
        texts.append(prompts.task("plugin", bullets=new))
    return Block(
        text="".join(f"{text}\n\n" for text in texts),
        added={bullet.id: bullet.revision for bullet in new},
        withdrawn=withdrawn,
    )


def digests(messages: Sequence[Message]) -> list[str]:
    """For each number of messages from none to all, a digest of that many."""
    running, found = hashlib.sha256(), [""]
    for message in messages:
        running.update(ascii((message.role, message.text)).encode())
        found.append(running.hexdigest()[:16])
    return found


def blocks_for(
    blocks: Sequence[Block], messages: Sequence[Message], digests: Sequence[str]
) -> tuple[list[Block], bool]:
    """The blocks whose messages the request still starts with, and whether it needs another.

    A compaction or a rewind takes blocks away with their messages.
    """
    is_new_turn = bool(messages) and messages[-1].role == "user"
    # The same question may be asked again with no history, and deserves today's lessons.
    most = len(messages) - is_new_turn
    kept = [b for b in blocks if b.messages <= most and digests[b.messages] == b.digest]
    return kept, not (kept and _unrecorded(kept, messages)[1])


def recent_text(texts: Sequence[str], task: str) -> str:
    """The last few messages before the task, for a search."""
    earlier = [text for text in dict.fromkeys(texts) if text and text != task]
    return "\n".join(clip(text, _RECENT_CHARS) for text in earlier[-_RECENT_MESSAGES:])


def _unrecorded(blocks: Sequence[Block], messages: Sequence[Message]) -> tuple[int, bool]:
    """Where the last thinking that no block accounts for ends, and if the latest turn has one."""
    starts, end = {block.messages for block in blocks}, 0
    has_block = 0 in starts
    for count, message in enumerate(messages, 1):
        if message.has_thinking and not has_block:
            end = count
        has_block = count in starts or (has_block and message.role != "user")
    return end, has_block
