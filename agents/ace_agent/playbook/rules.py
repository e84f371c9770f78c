"""What makes a bullet valid, what makes two the same, and what a track record is worth."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ace_agent.base.text import clip, storable
from ace_agent.errors import RuleError
from ace_agent.redaction import redact
from ace_agent.schemas.bullet import COUNTERS, STRENGTH, Bullet, Source
from ace_agent.settings import Settings

MAX_CONTENT_CHARS = 4_000
MAX_SECTION_CHARS = 100
MAX_SOURCES = 12
MAX_SOURCE_CHARS = 1_000
DEFAULT_SECTION = "general"
WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def valid_content(content: str | None) -> str:
    content = storable(content or "").strip()
    if not content:
        raise RuleError("the bullet has no content")
    if len(content) > MAX_CONTENT_CHARS:
        raise RuleError(
            f"the bullet is too long: {len(content):,} characters, of {MAX_CONTENT_CHARS:,} allowed"
        )
    return content


def valid_section(section: str) -> str:
    section = " ".join(storable(section).split()) or DEFAULT_SECTION
    if len(section) > MAX_SECTION_CHARS:
        raise RuleError(f"the section's name is too long: over {MAX_SECTION_CHARS} characters")
    return section


def text_key(content: str) -> str:
    """Equal for texts that differ only in case and spacing."""
    folded = " ".join(unicodedata.normalize("NFC", storable(content)).casefold().split())
    return hashlib.sha256(folded.encode()).hexdigest()[:32]


def make_source(question: str, experience_id: str | None) -> Source:
    return Source(question=clip(redact(question), MAX_SOURCE_CHARS), experience_id=experience_id)


def joined_sources(*groups: Iterable[Source]) -> tuple[Source, ...]:
    """Each question once. Past the limit, the first and the latest stay."""
    unique: dict[str, Source] = {}
    for source in chain(*groups):
        unique.setdefault(source.question.casefold(), source)
    sources, half = tuple(unique.values()), MAX_SOURCES // 2
    return sources if len(sources) <= MAX_SOURCES else sources[:half] + sources[-half:]


def combined_record(first: Bullet, second: Bullet) -> dict[str, Any]:
    """The counters and sources of one bullet that stands for both."""
    counters = {name: getattr(first, name) + getattr(second, name) for name in COUNTERS}
    return {**counters, "sources": joined_sources(first.sources, second.sources)}


def words_in(text: str) -> set[str]:
    return set(WORD.findall(text.casefold()))


def overlap(first: str, second: str) -> float:
    """The share of their words that two texts have in common, from 0 to 1."""
    ours, theirs = words_in(first), words_in(second)
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)


def make_id(section: str, number: int) -> str:
    word = re.search(r"[a-z]+", section.lower())
    return f"{word[0][:12] if word else 'note'}-{number:05d}"


def id_number(bullet_id: str) -> int:
    digits = re.search(r"-([0-9]{1,9})$", bullet_id)
    return int(digits[1]) if digits else 0


@dataclass(frozen=True)
class Scoring:
    helpful: float
    harmful: float
    neutral: float
    retire_at: float
    max_bullets: int

    @staticmethod
    def of(settings: Settings) -> "Scoring":
        return Scoring(
            settings.helpful_score,
            settings.harmful_score,
            settings.neutral_score,
            settings.retire_score,
            settings.max_bullets,
        )

    def total(self, helpful: int, harmful: int, neutral: int) -> float:
        return helpful * self.helpful + harmful * self.harmful + neutral * self.neutral

    def score(self, bullet: Bullet) -> float:
        return self.total(bullet.helpful, bullet.harmful, bullet.neutral)

    def should_retire(self, bullet: Bullet, uncounted_helpful: int = 0) -> bool:
        score = self._firm_score(bullet) - self.helpful * min(uncounted_helpful, bullet.helpful)
        return not bullet.pinned and score <= self.retire_at

    def standing(self, bullet: Bullet) -> float | None:
        """The lowest is archived first; evidence breaks ties. None if it cannot be archived."""
        if bullet.pinned or bullet.status != "active":
            return None
        return self._firm_score(bullet) + STRENGTH[bullet.evidence] / 1000

    def _firm_score(self, bullet: Bullet) -> float:
        """Without the harmful tags of weaker evidence, which only lower a bullet's rank."""
        return self.total(bullet.helpful, max(0, bullet.harmful - bullet.doubted), bullet.neutral)
