"""What a bullet's track record is worth, and when it costs the bullet its place."""

from dataclasses import dataclass

from ace_agent.schemas.bullet import STRENGTH, Bullet
from ace_agent.settings import Settings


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

    def should_retire(self, bullet: Bullet) -> bool:
        return not bullet.pinned and self._firm_score(bullet) <= self.retire_at

    def standing(self, bullet: Bullet) -> float | None:
        """The lowest is archived first; evidence breaks ties. None if it cannot be archived."""
        if bullet.pinned or bullet.status != "active":
            return None
        return self._firm_score(bullet) + STRENGTH[bullet.evidence] / 1000

    def _firm_score(self, bullet: Bullet) -> float:
        """Without the harmful tags of weaker evidence, which only lower a bullet's rank."""
        return self.total(bullet.helpful, max(0, bullet.harmful - bullet.doubted), bullet.neutral)
