"""Cutting a transcript's entries into pieces that a Reflector reads whole."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ace_agent.base.text import clip, storable
from ace_agent.integrations.coding_agents.transcript_entries import TranscriptEntry
from ace_agent.playbook.rules import overlap
from ace_agent.redaction import redact_and_clip
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Feedback
from ace_agent.schemas.text import ERROR, USER
from ace_agent.selection.quotes import QuotedBullets

# With enough characters a piece ends at the person's next message, and with the most, at once.
_ENOUGH_CHARS, _MOST_CHARS = 7_000, 10_400
_MOST_ENTRIES = 2_000
_WORDS_CHARS, _FAILURE_CHARS, _DETAIL_CHARS, _OUTLINE_CHARS = 1_400, 700, 500, 100
_DETAILED_STEPS = 5  # after a failure, or after a person's reply to the work
_MOST_UNRESOLVED = 2
_FEW_CALLS, _FEW_CHARS, _MERE_REPLY_CHARS = 3, 200, 12
_LOOKED = "Looked: "
# It only keeps a session's short opening message from being skipped. The Reflector judges it.
_SOUNDS_LIKE_A_RULE = re.compile(
    r"(?i)(?:^|[.!\n] *)(?:no|nope|wrong|stop|actually)\b[,.! ]|, not \w"
    r"|\b(?:don[\u2019']?t|do not|never|always|must|instead|rather than|from now on|remember)\b"
    r"|\b(?:i (?:said|told you|prefer)|we (?:use|prefer)|should(?:n[\u2019']?t| not))\b"
    r"|\b(?:is wrong|not what|that broke)\b|不对|不要|错了|应该|记住|違う|ではなく"
)
_QUESTION = re.compile(r"(?:^|(?<=[.!?\n]))[^.!?\n]*\?")
_READING_CALL = re.compile(
    r"(?:Read|Glob|Grep|LS|WebFetch|WebSearch|view_image|read_file|list_dir|grep_files): "
    r"|\w+: (?:cat|ls|rg|grep|head|tail|nl|wc|pwd|sed -n|git (?:status|diff|log|show))\b[^>]*$"
)
_RETRY_OVERLAP = 0.34


@dataclass
class Piece:
    """A part of a transcript, as steps. Its texts are redacted, and hold no served bullet."""

    earlier_task: str = ""
    unresolved: list[str] = field(default_factory=list)  # failed steps, here or in earlier pieces
    earlier_answer: str = ""  # which the person may be replying to
    keys: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)
    prompts: list[str] = field(default_factory=list)
    answer: str = ""  # the agent's message, if that is the last entry
    findings: list[str] = field(default_factory=list)  # retries that worked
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
        """Whether it is only a question and its answer, or a look at a file or two."""
        is_brief = self.calls < _FEW_CALLS and sum(map(len, self.prompts)) < _FEW_CHARS
        return is_brief and not (self.is_eventful or self.findings)

    @property
    def feedback(self) -> Feedback | None:
        comment = "\n".join(self.findings[-6:])
        return Feedback(source="session", comment=comment) if comment else None

    def add(self, entry: TranscriptEntry, quoted: QuotedBullets) -> None:
        def clean(text: str, limit: int) -> str:
            # Indented, so that no text can pose as a step of its own, such as the user's words.
            text = redact_and_clip(quoted.strip(storable(text)), limit).strip()
            return clip("\n  ".join(text.splitlines()), limit)

        if self.earlier_answer and entry.kind == "user" and not self.keys:
            self.steps.append(
                f"Earlier, the agent said: {clip(self.earlier_answer, _DETAIL_CHARS)}"
            )
        if self.answer:
            self.steps.append(f"Agent: {self.answer}")
        is_reply = bool(self.keys or self.earlier_task)
        self.keys.append(entry.key)
        self.answer = ""
        if entry.kind == "user":
            self._add_prompt(clean(entry.text, _WORDS_CHARS), is_reply=is_reply)
        elif entry.kind == "brief":
            self.earlier_task = clean(entry.text, _DETAIL_CHARS)
            self.steps.append(f"The main agent asked this sub-agent: {self.earlier_task}")
        elif entry.kind == "assistant":
            self.answer = clean(entry.text, _WORDS_CHARS)
        elif entry.status == "ok" or re.fullmatch(r"(?s)\w+: (?:grep|rg) .*", entry.text):
            self._add_successful_call(
                clean(entry.text, _DETAIL_CHARS), clean(entry.result, _OUTLINE_CHARS * 2)
            )
        else:
            mark = f"{ERROR} (refused)" if entry.status == "denied" else ERROR
            self._add_failed_call(
                f"{mark} {clean(entry.text, 300)}\n  -> {clean(entry.result, _FAILURE_CHARS)}"
            )

    def _add_prompt(self, words: str, *, is_reply: bool) -> None:
        self.prompts.append(words)
        self.steps.append(f"{USER} {words}")
        may_correct = is_reply and len(words) > _MERE_REPLY_CHARS
        if may_correct or _SOUNDS_LIKE_A_RULE.search(_QUESTION.sub("", words)):
            self.is_eventful, self.detail_left = True, _DETAILED_STEPS

    def _add_failed_call(self, step: str) -> None:
        self.calls += 1
        self.steps.append(step)
        self.unresolved = [*(s for s in self.unresolved if s != step), step][-_MOST_UNRESOLVED:]
        self.is_eventful, self.detail_left = True, _DETAILED_STEPS

    def _add_successful_call(self, call: str, result: str) -> None:
        self.calls += 1
        mended = [step for step in self.unresolved if _is_retry_of(call, _call_of(step))]
        self.unresolved = [step for step in self.unresolved if step not in mended]
        for step in mended[-1:]:
            self.findings.append(f"Failed: {clip(_call_of(step), 150)}\nWorked: {clip(call, 150)}")
        if _only_reads(call) and not mended:
            is_another = self.steps and self.steps[-1].startswith(_LOOKED)
            so_far = f"{self.steps.pop()}; " if is_another else _LOOKED
            self.steps.append(clip(so_far + clip(call, _OUTLINE_CHARS), 2 * _OUTLINE_CHARS))
        elif mended or self.detail_left:
            self.is_eventful |= bool(self.unresolved)
            self.detail_left = max(0, self.detail_left - 1)
            self.steps.append(f"Ran {call}\n  -> {result}")
        else:
            self.steps.append(f"Ran {clip(call, _OUTLINE_CHARS)}")


def cut_into_pieces(
    entries: Iterable[TranscriptEntry], served: Sequence[Bullet], first: Piece
) -> Iterator[Piece]:
    """Yields the pieces. Each starts with the task and the unresolved steps of the one before."""
    piece, quoted = first, QuotedBullets(served)
    for entry in entries:
        limit = _ENOUGH_CHARS if entry.kind == "user" else _MOST_CHARS
        if piece.chars + len(piece.answer) >= limit or len(piece.keys) >= _MOST_ENTRIES:
            yield piece
            piece = Piece(piece.task, piece.unresolved, piece.answer)
        piece.add(entry, quoted)
    if piece.keys:
        yield piece


def _call_of(failed_step: str) -> str:
    return re.sub(rf"^{ERROR} (\(refused\) )?", "", failed_step).partition("\n  -> ")[0]


def _only_reads(call: str) -> bool:
    return bool(_READING_CALL.match(call))


def _is_retry_of(call: str, failed: str) -> bool:
    """Whether the call uses the same tool, with the same program or with words in common."""
    (tool, _, given), (failed_tool, _, failed_given) = call.partition(": "), failed.partition(": ")
    if tool != failed_tool or (_only_reads(call) and not _only_reads(failed)):
        return False
    is_same_program = given.split()[:1] == failed_given.split()[:1] and not given.startswith("{")
    return is_same_program or overlap(given, failed_given) >= _RETRY_OVERLAP
