"""Train and evaluate on the ACE paper's Formula or FiNER files. This needs a strong model."""

import argparse
import json
import re
import sys
from pathlib import Path

import ace_agent

TASKS = {
    "formula": {
        "instruction": "Answer with one plain number, rounded to two decimals, with no unit. "
        "Write large amounts in full.",
        "metric": "numeric:0",
    },
    "finer": {"instruction": "Answer with the tags alone, in order.", "metric": "list"},
}


def read(path: Path, task: str) -> list[tuple[str, str]]:
    rows = map(json.loads, filter(str.strip, path.read_text(encoding="utf-8").splitlines()))
    cases = [(row["context"], row["target"]) for row in rows]
    if task == "formula":
        # Each published row gives its formula away. The paper asks the bare question.
        return [(re.sub(r'(?s).*?Question: "?(.*?)"?\. Answer:.*', r"\1", q), a) for q, a in cases]
    return cases


def show(news: object) -> None:
    print(news, file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("files", type=Path, nargs=3, metavar="FILE", help="train, val and test")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--limit", type=int, help="use only the first so many cases of each file")
    parser.add_argument("--playbook", help="default: the task's name")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--restart", action="store_true")
    arguments = parser.parse_args()
    task = arguments.task
    train, val, test = (read(path, task)[: arguments.limit] for path in arguments.files)
    options = {"playbook": arguments.playbook or task, "progress": show, **TASKS[task]}
    run = {"epochs": arguments.epochs, "resume": arguments.resume, "restart": arguments.restart}
    ace_agent.train(train, val=val, **run, **options)
    for name, arm in ace_agent.evaluate(test, compare=True, **options).arms.items():
        print(f"{name}: {arm.accuracy:.1%}")


if __name__ == "__main__":
    try:
        main()
    except (ace_agent.AceError, OSError) as error:
        sys.exit(f"Error: {error}")
