"""What the benchmarks share."""

import itertools
import json
import os
import random
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

from dotenv import dotenv_values

from ace_agent.cli.main import main

ROOT = Path(__file__).parents[1]
_SYLLABLES = [c + v for c in "bdfgklmnprtvz" for v in "aiou"]
_VOCABULARY = ["".join(word) for word in itertools.product(_SYLLABLES, repeat=3)][::4]
_ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(_VOCABULARY) + 1)))


def prose(seed: str, length: int) -> str:
    """Made-up words with the frequencies of a real language: a few are in nearly every text."""
    words = random.Random(seed).choices(_VOCABULARY, cum_weights=_ZIPF, k=length // 6)
    return " ".join(words)[:length]


def write_playbook(path: Path, size: int) -> Path:
    """Bullets of 200 characters, in the JSON form that ACE and ace-adk both read."""
    ids = [f"general-{number:05d}" for number in range(1, size + 1)]
    bullets = {i: {"id": i, "section": "general", "content": prose(i, 200)} for i in ids}
    path.write_text(json.dumps({"bullets": bullets, "sections": {"general": ids}, "next_id": size}))
    return path


@contextmanager
def fresh_home(**variables: str) -> Iterator[Path]:
    """An empty ACE_HOME, and no setting but these."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        for name in before:
            if re.match("(ACE|GOOGLE|GEMINI|OPENAI)_", name):
                del os.environ[name]
        os.environ.update(dict.fromkeys(dotenv_values(ROOT / ".env"), ""))
        (config := Path(folder, "empty.py")).touch()
        os.environ.update(ACE_HOME=folder, ACE_CONFIG=str(config), NO_GCE_CHECK="true", **variables)
        try:
            yield Path(folder)
        finally:
            os.environ.clear()
            os.environ.update(before)


def import_playbook(path: Path) -> None:
    """`ace playbook import`, in this process."""
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        try:
            main(["playbook", "import", str(path)])
        except SystemExit as stopped:
            assert not stopped.code, f"cannot import {path}"


def megabytes(pid: int, kind: str = "VmRSS") -> float:
    """A process's resident memory now, or at its peak as `VmHWM`. Linux only."""
    return int(re.findall(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 976.6


def descriptors(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def print_row(cells: Sequence[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
