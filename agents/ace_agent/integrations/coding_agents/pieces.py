"""Cutting a transcript's entries into pieces that a Reflector reads whole."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ace_agent.base.redact import redact_and_clip
from ace_agent.base.text import clip, storable
from ace_agent.integrations.coding_agents.entries import Entry
from ace_agent.integrations.coding_agents.signs import is_correction, is_look, is_retry_of
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Feedback
from ace_agent.schemas.text import ERROR, USER
from ace_agent.selection.echoes import Echoes

# A piece ends at a person's next message once it has the first, and anywhere at the second.
_ENOUGH_CHARS, _MOST_CHARS = 7_000, 10_400
_MOST_ENTRIES = 2_000
_WORDS_CHARS, _FAILURE_CHARS, _DETAIL_CHARS, _OUTLINE_CHARS = 1_400, 700, 500, 100
_DETAILED_STEPS = 5  # after a failure, or after a person's reply to the work
_MOST_UNRESOLVED = 2
_FEW_CALLS, _FEW_CHARS, _MERE_REPLY_CHARS = 3, 200, 12
_LOOKED = "Looked: "


@dataclass
class Piece:
    """Its texts are redacted, and hold no served bullet."""

    earlier_task: str = ""
    unresolved: list[str] = field(default_factory=list)  # failed steps, earlier pieces' too
    keys: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)
    answer: str = ""  # if it is the last thing said
    findings: list[str] = field(default_factory=list)  # what a person or a command bears out
    calls: int = 0
    is_eventful: bool = False
    detail_left: int = 0

    def __post_init__(self) -> None:
        self.steps = [f"Earlier, and not yet mended: {step}" for step in self.unresolved]
        self.detail_left = _DETAILED_STEPS if self.unresolved else 0

    @property
    def task(self) -> str:
        return clip("\n".join(self.prompts), 1_000) or self.earlier_task or "(The work goes on.)"

    @property
    def chars(self) -> int:
        return sum(map(len, self.steps)) + len(self.steps)

    @property
    def is_trivial(self) -> bool:
        """A question and its answer, or a look at a file or two."""
        is_brief = self.calls < _FEW_CALLS and sum(map(len, self.prompts)) < _FEW_CHARS
        return is_brief and not (self.is_eventful or self.findings)

    @property
    def feedback(self) -> Feedback | None:
        comment = "\n".join(self.findings[-6:])
        return Feedback(source="session", comment=comment) if comment else None

    def add(self, entry: Entry, echoes: Echoes) -> None:
        def clean(text: str, limit: int) -> str:
            # Indented, so that no text can pose as a step of its own, such as the user's words.
            text = redact_and_clip(echoes.strip(storable(text)), limit).strip()
            return clip("\n  ".join(text.splitlines()), limit)

        if self.answer:
            self.steps.append(f"Agent: {self.answer}")
        self.keys.append(entry.key)
        self.answer = ""
        if entry.kind == "user":
            self._hear(clean(entry.text, _WORDS_CHARS))
        elif entry.kind == "assistant":
            self.answer = clean(entry.text, _WORDS_CHARS)
        elif entry.status == "ok" or re.fullmatch(r"(?s)\w+: (?:grep|rg) .*", entry.text):
            self._work(clean(entry.text, _DETAIL_CHARS), clean(entry.result, _OUTLINE_CHARS * 2))
        else:
            mark = f"{ERROR} (refused)" if entry.status == "denied" else ERROR
            self._fail(
                f"{mark} {clean(entry.text, 300)}\n  -> {clean(entry.result, _FAILURE_CHARS)}"
            )

    def _hear(self, words: str) -> None:
        self.prompts.append(words)
        self.steps.append(f"{USER} {words}")
        if is_correction(words):
            self.findings.append(f"The developer said: {clip(words, 300)}")
        if (self.calls or self.earlier_task) and len(words) > _MERE_REPLY_CHARS:
            self.is_eventful, self.detail_left = True, _DETAILED_STEPS

    def _fail(self, step: str) -> None:
        self.calls += 1
        self.steps.append(step)
        self.unresolved = [*(s for s in self.unresolved if s != step), step][-_MOST_UNRESOLVED:]
        self.is_eventful, self.detail_left = True, _DETAILED_STEPS

    def _work(self, call: str, result: str) -> None:
        self.calls += 1
        mended = [step for step in self.unresolved if is_retry_of(call, _call_of(step))]
        self.unresolved = [step for step in self.unresolved if step not in mended]
        for step in mended[-1:]:
            self.findings.append(f"Failed: {clip(_call_of(step), 150)}\nWorked: {clip(call, 150)}")
        if is_look(call) and not mended:
            is_another = self.steps and self.steps[-1].startswith(_LOOKED)
            so_far = f"{self.steps.pop()}; " if is_another else _LOOKED
            self.steps.append(clip(so_far + clip(call, _OUTLINE_CHARS), 2 * _OUTLINE_CHARS))
        elif mended or self.detail_left:
            self.is_eventful |= bool(self.unresolved)
            self.detail_left = max(0, self.detail_left - 1)
            self.steps.append(f"Ran {call}\n  -> {result}")
        else:
            self.steps.append(f"Ran {clip(call, _OUTLINE_CHARS)}")


def pieces(entries: Iterable[Entry], served: Sequence[Bullet], first: Piece) -> Iterator[Piece]:
    """Each is told the task of the one before, and what that left unresolved."""
    piece, echoes = first, Echoes(served)
    for entry in entries:
        limit = _ENOUGH_CHARS if entry.kind == "user" else _MOST_CHARS
        if piece.chars + len(piece.answer) >= limit or len(piece.keys) >= _MOST_ENTRIES:
            yield piece
            piece = Piece(piece.task, piece.unresolved)
        piece.add(entry, echoes)
    if piece.keys:
        yield piece


def _call_of(failed_step: str) -> str:
    return re.sub(rf"^{ERROR} (\(refused\) )?", "", failed_step).partition("\n  -> ")[0]
