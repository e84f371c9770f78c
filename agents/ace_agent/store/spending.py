"""What learning has spent today, counted over every process that shares the store."""

from datetime import UTC, datetime, timedelta

from ace_agent.errors import CapError
from ace_agent.settings import Settings
from ace_agent.store.database import Database, insert_once
from ace_agent.store.tables import spending
from ace_agent.store.usage import today

_KEPT_FOR_FEEDBACK = 0.2


def require_room(unit: str, spent: float, cap: float, shown: str, *, is_feedback: bool) -> None:
    """Raise `CapError` if so much is over the cap, or reaches into the share kept for feedback."""
    kept = cap * _KEPT_FOR_FEEDBACK if unit == "dollars" else int(cap * _KEPT_FOR_FEEDBACK)
    if spent > cap - (0 if is_feedback else kept):
        but = "" if spent > cap else " but for the fifth that is kept for feedback,"
        raise CapError(
            f"Learning has reached ACE_LEARN_{unit.upper()}_PER_DAY ({shown}),{but} "
            "and goes on after midnight UTC."
        )


def spend(database: Database, settings: Settings, tokens: int, *, is_feedback: bool) -> None:
    """Count a model call that is about to be made, or raise `CapError`."""
    caps = {"calls": settings.learn_calls_per_day, "tokens": settings.learn_tokens_per_day}
    day = today()
    update = spending.update().where(spending.c.day == day)
    update = update.values(calls=spending.c.calls + 1, tokens=spending.c.tokens + tokens)
    with database.writing() as connection:
        insert_once(connection, spending, {"day": day, "calls": 0, "tokens": 0})
        spent = connection.execute(update.returning(spending.c.calls, spending.c.tokens)).one()
        for unit, cap in caps.items():
            if cap is not None:
                require_room(unit, getattr(spent, unit), cap, f"{cap:,}", is_feedback=is_feedback)


def refund(database: Database, tokens: int) -> None:
    """Take back a call that the model never took, or a long outage would use up the day."""
    update = spending.update().where(spending.c.day == today(), spending.c.tokens >= tokens)
    with database.writing() as connection:
        connection.execute(
            update.values(calls=spending.c.calls - 1, tokens=spending.c.tokens - tokens)
        )


def seconds_until_reset() -> float:
    now = datetime.now(UTC)
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
    return (midnight - now).total_seconds()
