"""A server's peak memory while it embeds a large playbook and answers from it. Linux only."""

import argparse
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from benchmarks.support import fresh_home, import_playbook, prose, write_playbook
from tests.support.chat import Chat
from tests.support.model_server import ModelServer
from tests.support.processes import serving


def embedded(home: Path) -> int:
    with closing(sqlite3.connect(home / "index" / "vectors.db", timeout=60)) as db:
        return int(db.execute("SELECT max(rowid) FROM vectors").fetchone()[0] or 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    size = parser.parse_args().size
    with (
        ModelServer() as model,
        fresh_home(ACE_MODEL="openai/x", ACE_BASE_URL=model.url, ACE_EMBEDDINGS="local") as home,
    ):
        import_playbook(write_playbook(home / "seed.json", size))
        with serving() as client:
            started = time.monotonic()
            Chat(client).say(prose("first", 100))
            print(f"First turn: {time.monotonic() - started:.0f} s", flush=True)
            while embedded(home) < size:
                time.sleep(5)
                Chat(client).say(prose(f"{time.monotonic()}", 100))
            print(f"All embedded after {time.monotonic() - started:.0f} s")
            for number in range(20):
                Chat(client).say(prose(f"question {number}", 100))
            status = Path(f"/proc/{client.process.pid}/status").read_text()
    kilobytes = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
    print(f"Peak resident memory at {size:,} bullets: {kilobytes * 1024 / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
