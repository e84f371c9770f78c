"""What learning has spent today, counted over every process that shares the store."""

from datetime import UTC, datetime, timedelta

from ace_agent.errors import CapError
from ace_agent.settings import Settings
from ace_agent.store.database import Database, insert_once
from ace_agent.store.tables import spending
from ace_agent.store.usage import today


def spend(database: Database, settings: Settings, tokens: int) -> None:
    """Count a model call that is about to be made, or raise `CapError`."""
    most_calls, most_tokens = settings.learn_calls_per_day, settings.learn_tokens_per_day
    day = today()
    update = spending.update().where(spending.c.day == day)
    update = update.values(calls=spending.c.calls + 1, tokens=spending.c.tokens + tokens)
    with database.writing() as connection:
        insert_once(connection, spending, {"day": day, "calls": 0, "tokens": 0})
        spent = connection.execute(update.returning(spending.c.calls, spending.c.tokens)).one()
        for unit, most in (("calls", most_calls), ("tokens", most_tokens)):
            if most is not None and getattr(spent, unit) > most:
                raise CapError(
                    f"Learning has reached ACE_LEARN_{unit.upper()}_PER_DAY ({most:,}), "
                    "and goes on after midnight UTC."
                )


def seconds_until_reset() -> float:
    now = datetime.now(UTC)
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
    return (midnight - now).total_seconds()
