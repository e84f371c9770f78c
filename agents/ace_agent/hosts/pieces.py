"""Cutting a transcript's entries into pieces of a size that a Reflector can read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ace_agent.hosts.entries import Entry
from ace_agent.playbook.echoes import Echoes
from ace_agent.playbook.redact import redact_and_clip
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Feedback
from ace_agent.schemas.steps import ERROR, USER
from ace_agent.schemas.text import clip, storable

# A piece ends at a person's next message once it has the first, and anywhere at the second.
_ENOUGH_CHARS, _MOST_CHARS = 24_000, 48_000
_MOST_ENTRIES = 2_000
_WORDS_CHARS, _CALL_CHARS, _FAILURE_CHARS, _OUTPUT_CHARS = 1_500, 400, 800, 160
_FEW_CALLS, _FEW_CHARS = 3, 200
_CORRECTION = re.compile(
    r"(?i)(?:^|[.!\n] *)(?:no|nope|wrong|stop|actually)\b[,.! ]"
    r"|\b(?:don[\u2019']?t|do not|never|always|instead|rather than|i (?:said|told you|prefer))\b"
    r"|\b(?:we (?:use|prefer)|from now on|remember|should(?:n[\u2019']?t| not)|is wrong|not what)\b"
    r"|不对|不要|错了|应该|记住|違う|ではなく"
)


@dataclass
class Piece:
    """Its texts are redacted, and hold no served bullet."""

    keys: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)
    answer: str = ""
    corrections: list[str] = field(default_factory=list)
    calls: int = 0
    failures: int = 0
    has_recovered: bool = False  # a call has worked since one failed
    chars: int = 0

    @property
    def is_trivial(self) -> bool:
        """A question and its answer, or a look at a file or two."""
        is_brief = len(self.prompts) < 2 or sum(map(len, self.prompts)) < _FEW_CHARS
        return not (self.failures or self.corrections) and self.calls < _FEW_CALLS and is_brief

    @property
    def feedback(self) -> Feedback | None:
        """What a person or a command said of the work, if either did."""
        found = [f"The developer said: {clip(words, 300)}" for words in self.corrections[-4:]]
        if self.has_recovered:
            found.append("A step failed, and a later one worked.")
        return Feedback(source="session", comment="\n".join(found)) if found else None

    def add(self, entry: Entry, echoes: Echoes) -> None:
        def clean(text: str, limit: int) -> str:
            return redact_and_clip(echoes.strip(storable(text)), limit).strip()

        if entry.kind == "user":
            step = f"{USER} {self._hear(clean(entry.text, _WORDS_CHARS))}"
        elif entry.kind == "assistant":
            self.answer = clean(entry.text, _WORDS_CHARS)
            step = f"Agent: {self.answer}"
        else:
            call = clean(entry.text, _CALL_CHARS)
            result = clean(entry.result, _OUTPUT_CHARS if entry.status == "ok" else _FAILURE_CHARS)
            mark = {"ok": "Ran", "failed": ERROR, "denied": f"{ERROR} (refused)"}[entry.status]
            step = f"{mark} {call}\n-> {result}"
            self.calls += 1
            self.has_recovered |= entry.status == "ok" and self.failures > 0
            self.failures += entry.status != "ok"
        self.keys.append(entry.key)
        # Indented, so that no output can pose as a step of its own, such as the user's words.
        self.steps.append("\n  ".join(step.splitlines()))
        self.chars += len(step)

    def _hear(self, words: str) -> str:
        self.prompts.append(words)
        if _CORRECTION.search(words):
            self.corrections.append(words)
        return words


def pieces(entries: Iterable[Entry], served: Sequence[Bullet]) -> Iterator[Piece]:
    piece, echoes = Piece(), Echoes(served)
    for entry in entries:
        is_full = piece.chars >= (_ENOUGH_CHARS if entry.kind == "user" else _MOST_CHARS)
        if is_full or len(piece.keys) >= _MOST_ENTRIES:
            yield piece
            piece = Piece()
        piece.add(entry, echoes)
    if piece.keys:
        yield piece
