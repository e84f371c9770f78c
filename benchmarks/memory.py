"""A server's peak memory while it embeds a large playbook and answers from it. Linux only."""

import argparse
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from ace_agent.selection.vector_cache import VectorCache

from ace_agent.models.embeddings import Embedder
from ace_agent.settings import load_settings
from benchmarks.support import fresh_home, import_playbook, prose, write_playbook
from tests.support.chat import Chat
from tests.support.model_server import ModelServer
from tests.support.processes import serving


def seed_cache(home: Path, size: int) -> None:
    """Random vectors take the same room as real ones, and save half an hour."""
    real, chance = Embedder.of(load_settings()), np.random.default_rng(0)
    assert real
    dimensions = real.embed(["probe"]).size
    stand_in = SimpleNamespace(
        identity=real.identity,
        embed=lambda texts: chance.normal(0, dimensions**-0.5, (len(texts), dimensions)),
    )
    texts = [prose(f"general-{number:05d}", 200) for number in range(1, size + 1)]
    VectorCache(home / "index", stand_in).fill(texts)


def embedded(home: Path) -> int:
    with closing(sqlite3.connect(home / "index" / "vectors.db", timeout=60)) as db:
        return int(db.execute("SELECT max(rowid) FROM vectors").fetchone()[0] or 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--uncached", type=int, default=2_000, help="bullets left to embed")
    arguments = parser.parse_args()
    size = arguments.size
    with (
        ModelServer() as model,
        fresh_home(ACE_MODEL="openai/x", ACE_BASE_URL=model.url, ACE_EMBEDDINGS="local") as home,
    ):
        import_playbook(write_playbook(home / "seed.json", size))
        seed_cache(home, size - arguments.uncached)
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
