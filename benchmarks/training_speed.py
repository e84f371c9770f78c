"""`ace train` on 64 cases, against a loopback model that takes 200 ms a call."""

import argparse
import json
import time

from benchmarks.support import fresh_home, print_row, prose
from tests.support.model_server import ModelServer, lesson
from tests.support.processes import BIN, run

CASES = [(prose(f"case {number}", 80), f"label{number % 8}") for number in range(64)]


def measure(concurrency: int, embeddings: str) -> float:
    with (
        ModelServer() as model,
        fresh_home(ACE_MODEL="openai/x", ACE_BASE_URL=model.url, ACE_EMBEDDINGS=embeddings) as home,
    ):
        model.delay = 0.2
        rows = (json.dumps({"question": question, "answer": label}) for question, label in CASES)
        (home / "cases.jsonl").write_text("\n".join(rows))
        started = time.monotonic()
        done = run(BIN / "ace", "train", home / "cases.jsonl", "--concurrency", concurrency)
        seconds = time.monotonic() - started
        assert done.returncode == 0, done.stderr
        bullets = json.loads(run(BIN / "ace", "playbook", "export").stdout)["bullets"].values()
    kept = {bullet["content"] for bullet in bullets} & {lesson(*case) for case in CASES}
    print_row([concurrency, f"{seconds:.1f}", f"{len(model.calls) / len(CASES):.2f}", len(kept)])
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embeddings", default="none")
    embeddings = parser.parse_args().embeddings
    print_row(["Concurrency", "Seconds, with start-up", "Calls a case", "Lessons kept"])
    parallel, serial = measure(32, embeddings), measure(1, embeddings)
    print(f"{serial / parallel:.1f} times faster")


if __name__ == "__main__":
    main()
