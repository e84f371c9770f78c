"""A three-way merge of a playbook with a shared file, against what both held at the last sync.

The file's keys are tied to this playbook's ids only here, so clones may number bullets alike.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from ace_agent.base.files import digest
from ace_agent.playbook.examples import is_example
from ace_agent.playbook.formats.synced import new_key
from ace_agent.playbook.importing import NOT_IN_FILE, OVER_SIZE, add_from_file
from ace_agent.playbook.playbook import Playbook
from ace_agent.playbook.rules import WORD
from ace_agent.schemas.bullet import Bullet

_TELLING_CHARS, _TELLING_WORDS = 20, 7  # less may turn up in a lesson by chance


class Agreed(NamedTuple):
    """What both sides last held for one key."""

    bullet_id: str
    text: str  # a digest, so that nothing is left to erase
    section: str
    pinned: bool
    asked: str = ""  # the conflict that was sent to review


@dataclass(frozen=True)
class Conflict:
    id: str
    ours: Bullet  # perhaps inactive
    theirs: Bullet | None  # None if the file has dropped it


class Merge:
    """Edits the playbook, which must hold its active bullets and all that `base` or `file` name.

    `waiting` holds the ids of the conflicts that are still in review.
    """

    def __init__(
        self,
        playbook: Playbook,
        file: Mapping[str, Bullet],
        base: Mapping[str, Agreed],
        waiting: Collection[str],
        name: str,
    ) -> None:
        self._playbook, self._base, self._waiting, self._name = playbook, base, waiting, name
        self._paired: set[str] = set()
        self.file: dict[str, Bullet] = {}  # what the file is to hold
        self.base: dict[str, Agreed] = {}
        self.conflicts: list[Conflict] = []
        self.private = 0  # bullets that are kept out of the file
        left = dict(file)
        for pair in (self._pair_unedited, self._pair_by_text, self._pair_by_key):
            left = {key: theirs for key, theirs in left.items() if not pair(key, theirs)}
        for key, agreed in base.items():
            if (ours := self._unpaired(agreed)) and ours.status == "active":
                self._drop(key, ours)
        for key, theirs in left.items():
            self._take(key, theirs)
        taken = {*file, *self.base}
        for ours in playbook.bullets():
            if ours.id in self._paired:
                continue
            if _is_private(ours):
                self.private += 1
            else:
                taken.add(key := new_key(ours.content, taken))
                self._agree(key, ours, ours)

    def _pair_unedited(self, key: str, theirs: Bullet) -> bool:
        agreed = self._base.get(key)
        if not agreed or agreed.text != digest(theirs.content):
            return False
        if ours := self._unpaired(agreed):  # otherwise it was erased, and leaves the file too
            self._send(key, ours, theirs)
        return True

    def _pair_by_text(self, key: str, theirs: Bullet) -> bool:
        ours = self._playbook.find_bullet(theirs.content)
        # One that is paired is on its way into the file, where this line would repeat it.
        if ours and ours.id not in self._paired:
            self._send(key, self._playbook.amend_bullet(ours, content=theirs.content), theirs)
        return ours is not None

    def _pair_by_key(self, key: str, theirs: Bullet) -> bool:
        if not (ours := self._unpaired(self._base.get(key))):
            return False
        if self._is_changed(key, ours):
            self._conflict(key, ours, theirs)
        else:
            evidence = "feedback" if ours.evidence == "verified" else ours.evidence
            edited = {"content": theirs.content, "evidence": evidence, "status": "active"}
            self._send(key, self._playbook.amend_bullet(ours, **edited, note=""), theirs)
        return True

    def _drop(self, key: str, ours: Bullet) -> None:
        if not self._is_changed(key, ours):
            self._playbook.remove_bullet(ours.id, status="archived", note=NOT_IN_FILE)
        elif key not in self.base:  # a key that has passed to another bullet leaves this one new
            self._conflict(key, ours, None)

    def _take(self, key: str, theirs: Bullet) -> None:
        if not (twins := self._playbook.twins(theirs.content)):
            self._agree(key, add_from_file(self._playbook, theirs), theirs)
            return
        ours = twins[-1]
        # After the first sync, a removal has been in the file, so the line is a later decision.
        if ours.status == "retired" or (ours.status == "removed" and not self._base):
            self._conflict(key, ours, theirs)
        else:
            restored = self._playbook.restore_bullet(ours.id)
            self._send(key, self._playbook.amend_bullet(restored, content=theirs.content), theirs)

    def _send(self, key: str, ours: Bullet, theirs: Bullet) -> None:
        """Our text stands. The section and the pin are the file's, unless only we changed them."""
        if ours.status != "active":
            if ours.note == OVER_SIZE:  # one clone's limit is no decision for the team
                self._agree(key, ours, theirs)
            return
        agreed = self._base.get(key)
        changed = {
            name: getattr(theirs, name)
            for name in ("section", "pinned")
            if not agreed or getattr(theirs, name) != getattr(agreed, name)
        }
        if not agreed:
            changed["pinned"] = ours.pinned or theirs.pinned
        ours = self._playbook.amend_bullet(ours, **changed)
        is_withheld = ours.content != theirs.content and _is_private(ours)
        self.private += is_withheld
        self._agree(key, ours, theirs if is_withheld else ours)

    def _conflict(self, key: str, ours: Bullet, theirs: Bullet | None) -> None:
        """Each side keeps its own until the review. If that turned the file's down, ours stands."""
        sides = f"{self._name} {ours.id} {ours.revision} {key} {theirs.content if theirs else ''}"
        conflict = Conflict(digest(sides, 10), ours, theirs)
        agreed = self._base.get(key) or Agreed(ours.id, "", ours.section, ours.pinned)
        if agreed.asked == conflict.id and conflict.id not in self._waiting:
            if theirs:
                self._send(key, ours, theirs)
            return
        self._paired.add(ours.id)
        self.conflicts.append(conflict)
        self.base[key] = agreed._replace(bullet_id=ours.id, asked=conflict.id)
        if theirs:
            self.file[key] = theirs

    def _agree(self, key: str, ours: Bullet, written: Bullet) -> None:
        self._paired.add(ours.id)
        self.file[key] = written
        self.base[key] = Agreed(ours.id, digest(written.content), written.section, written.pinned)

    def _unpaired(self, agreed: Agreed | None) -> Bullet | None:
        if not agreed or agreed.bullet_id in self._paired:
            return None
        return self._playbook.get_bullet(agreed.bullet_id, include_inactive=True)

    def _is_changed(self, key: str, ours: Bullet) -> bool:
        is_gone = ours.status != "active" and ours.note != OVER_SIZE
        return is_gone or digest(ours.content) != self._base[key].text


def _is_private(bullet: Bullet) -> bool:
    """Whether its text quotes someone's question: a sentence of it, or several words in a row."""
    if is_example(bullet):
        return True
    text = f" {' '.join(_words(bullet.content))} " if bullet.sources else ""
    for source in bullet.sources:
        words = _words(source.question)
        runs = (words[n : n + _TELLING_WORDS] for n in range(len(words) - _TELLING_WORDS + 1))
        sentences = map(_words, [source.question, *re.split(r"[.?!。\uff1f\n]", source.question)])
        quotes = (" ".join(part) for part in chain(runs, sentences))
        if any(len(quote) >= _TELLING_CHARS and f" {quote} " in text for quote in quotes):
            return True
    return False


def _words(text: str) -> list[str]:
    return WORD.findall(text.casefold())
