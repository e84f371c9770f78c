"""What makes a bullet valid, and what makes two bullets the same."""

import hashlib
import re
import unicodedata

from ace_agent.errors import RuleError
from ace_agent.schemas.text import storable

MAX_CONTENT_CHARS = 4_000
MAX_SECTION_CHARS = 100
DEFAULT_SECTION = "general"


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


def make_id(section: str, number: int) -> str:
    word = re.search(r"[a-z]+", section.lower())
    return f"{word[0][:12] if word else 'note'}-{number:05d}"


def id_number(bullet_id: str) -> int:
    digits = re.search(r"-([0-9]{1,9})$", bullet_id)
    return int(digits[1]) if digits else 0
