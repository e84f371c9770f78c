"""Simulated live traffic under a holdout, written straight into the store."""

from datetime import UTC, datetime, timedelta
from itertools import count

from ace_agent.schemas.holdout import text_mark
from ace_agent.settings import load_settings
from ace_agent.store.database import Database
from ace_agent.store.head import ensure_head
from ace_agent.store.tables import measured_runs

IDS = [f"b-{number}" for number in range(1, 31)]
TEXTS = {bullet: f"Lesson {bullet}." for bullet in IDS}
_NUMBERS = count()


def sessions(
    rng, number, *, share=0.2, base=0.6, effect=0, choose=lambda rng: {}, turns=(1,), texts=TEXTS
):
    """Rated runs. `choose` gives a session's bullets, each with its effect on success.

    Sessions differ in how hard they are, so the turns of one go right or wrong together.
    """
    start = datetime.now(UTC) - timedelta(hours=1)
    names = {bullet: f"{bullet}@{text_mark(text)}" for bullet, text in texts.items()}
    for _ in range(number):
        session, is_held_out, bullets = f"s{next(_NUMBERS)}", rng.random() < share, choose(rng)
        chance = base + (0 if is_held_out else effect + sum(bullets.values()))
        luck = rng.random()
        for _ in range(rng.choice(turns)):
            run, draw = next(_NUMBERS), luck if rng.random() < 0.8 else rng.random()
            yield {
                "invocation_id": f"r{run}",
                "created_at": (start + timedelta(milliseconds=run)).isoformat(),
                "session": session,
                "share": share,
                "is_held_out": is_held_out,
                "score": float(draw < chance),
                "tokens": 900 if is_held_out else 1_200,
                "steps": 3,
                "tool_errors": 0,
                "failures": 0,
                "bullets": " ".join(names[bullet] for bullet in bullets),
            }


def by_topic(effects):
    """Each topic has a bullet of its own and its neighbours' by chance. The last is for all."""

    def choose(rng):
        topic = rng.randrange(6) * 4
        near = [bullet for bullet in IDS[topic + 1 : topic + 4] if rng.random() < 0.6]
        return {
            b: effects.get(b, 0) for b in (IDS[topic], *near, *rng.sample(IDS[24:29], 1), IDS[-1])
        }

    return choose


def store(runs, playbook="default"):
    database = Database(load_settings())
    with database.writing() as connection:
        ours = {"playbook_id": ensure_head(connection, playbook).id}
        connection.execute(measured_runs.insert(), [run | ours for run in runs])
    database.close()
