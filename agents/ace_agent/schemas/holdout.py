"""Which side of the holdout a conversation is on, and what that meant for one run."""

import json
import uuid
from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from ace_agent.base.files import digest
from ace_agent.schemas.bullet import Bullet


def text_mark(text: str) -> str:
    """Tells one bullet's texts apart. Its revision would also rise with a move or an undo."""
    return digest(" ".join(text.split()), 4)


class Arm(BaseModel):
    model_config = ConfigDict(frozen=True)

    session: str  # a digest; its runs are not independent of each other
    share: float  # its chance of being held out
    is_held_out: bool

    @staticmethod
    def of(share: float, session_id: str | None, user_id: str | None) -> "Arm | None":
        """The same in every process and playbook. Without a session, it is drawn at random."""
        if not share:
            return None
        session = digest(json.dumps([session_id or uuid.uuid4().hex, user_id]), 12)
        return Arm(session=session, share=share, is_held_out=int(session, 16) < share * 16**12)

    def choosing(self, bullets: Iterable[Bullet]) -> "Exposure":
        marks = {bullet.id: text_mark(bullet.content) for bullet in bullets if not bullet.pinned}
        return Exposure(arm=self, bullets=marks)


class Exposure(BaseModel):
    """The bullets that a run was served, or would have been. Pins go to all, and are left out."""

    model_config = ConfigDict(frozen=True)

    arm: Arm
    bullets: dict[str, str] = {}  # the `text_mark` of each, by id


def joined(earlier: Exposure | None, later: Exposure | None) -> Exposure | None:
    """Of a run that made several requests."""
    if not (earlier and later):
        return earlier or later
    return Exposure(arm=earlier.arm, bullets=earlier.bullets | later.bullets)
