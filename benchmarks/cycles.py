"""Runs learning cycles of one system, in that system's own environment, for `scale`."""

import asyncio
import json
import sqlite3
import statistics
import sys
import time
from contextlib import closing
from importlib import import_module
from pathlib import Path

from google.adk.runners import Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai import types

WARM_UP = 2


def stored_bytes(home: Path) -> int:
    total = 0
    for path in home.rglob("*.db"):
        with closing(sqlite3.connect(path)) as db:
            query = "SELECT (page_count - freelist_count) * page_size"
            sizes = "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            total += db.execute(f"{query} {sizes}").fetchone()[0]
    return total


async def main(module: str, home: Path, questions: list[str], seed: object) -> None:
    sessions = SqliteSessionService(str(home / "sessions.db"))
    runner = Runner(agent=import_module(module).root_agent, app_name="b", session_service=sessions)
    if seed:
        await sessions.create_session(app_name="b", user_id="u", state={"app:playbook": seed})
    seconds = []
    for number, question in enumerate(questions):
        if number == WARM_UP:
            before = stored_bytes(home)
        started = time.process_time()
        session = await sessions.create_session(app_name="b", user_id="u")
        message = types.UserContent(question)
        async for event in runner.run_async(
            user_id="u", session_id=session.id, new_message=message
        ):
            assert not (event.error_message or event.custom_metadata), event
        seconds.append(time.process_time() - started)
    measured = seconds[WARM_UP:]
    growth = (stored_bytes(home) - before) / len(measured)
    print(json.dumps({"cpu": statistics.mean(measured), "bytes": growth}))


if __name__ == "__main__":
    seed = json.loads(Path(sys.argv[3]).read_text()) if len(sys.argv) > 3 else None
    asyncio.run(main(sys.argv[1], Path(sys.argv[2]), json.load(sys.stdin), seed))
