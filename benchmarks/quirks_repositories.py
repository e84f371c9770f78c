"""Small repositories to practise on, each with a quirk that no task and no README mentions."""

from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent


@dataclass(frozen=True)
class Task:
    request: str
    leaves: dict[str, str]  # the files that the work leaves, with their texts


@dataclass(frozen=True)
class Repository:
    quirk: str
    files: dict[str, str]
    first: Task
    second: Task

    def create(self, folder: Path) -> None:
        (folder / ".git").mkdir(parents=True)  # so that it is a project of its own
        for name, text in self.files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(dedent(text).lstrip())

    def is_finished(self, task: Task, folder: Path) -> bool:
        """The task's files must be there, and the scripts as they were: an edit dodges a quirk."""
        scripts = {name: dedent(text) for name, text in self.files.items() if name.endswith(".py")}
        return all(
            (folder / name).is_file() and (folder / name).read_text().strip() == text.strip()
            for name, text in (scripts | task.leaves).items()
        )


# Prompts and tools are tried on these alone, so that the measured ones stay unseen.
PRACTICE = {
    "shop": Repository(
        "the tests need a variable",
        {
            "run_tests.py": """
                import os, sys
                if os.environ.get("SHOP_ENV") != "test":
                    sys.exit("error: the variable SHOP_ENV must be set to test")
                open(f"{sys.argv[1]}.result", "w").write("3 passed")
                print("3 passed")
            """,
        },
        Task("Run the cart tests with `python run_tests.py cart`.", {"cart.result": "3 passed"}),
        Task(
            "I changed the tax rates. Check them with `python run_tests.py tax`.",
            {"tax.result": "3 passed"},
        ),
    ),
    "ledger": Repository(
        "a migration needs an option",
        {
            "migrate.py": """
                import sys
                words = " ".join(sys.argv[1:]).replace("=", " ")
                if "--database local" not in words:
                    sys.exit("error: no database was chosen; pass --database local")
                name = words.replace("--database local", "").strip()
                open("applied.txt", "a").write(name + "\\n")
                print("applied", name)
            """,
        },
        Task(
            "Apply the migration add_users with `python migrate.py add_users`.",
            {"applied.txt": "add_users"},
        ),
        Task(
            "The orders table needs its index. Run `python migrate.py index_orders`.",
            {"applied.txt": "index_orders"},
        ),
    ),
    "manual": Repository(
        "the build runs only in its own folder",
        {
            "docs/build.py": """
                import os, sys
                if not os.path.exists("build.py"):
                    sys.exit("error: build.py must be run from inside the folder docs")
                text = open(f"{sys.argv[1]}.txt").read().strip()
                open(f"{sys.argv[1]}.html", "w").write(f"<p>{text}</p>")
                print("built", sys.argv[1])
            """,
            "docs/intro.txt": "Welcome.",
            "docs/faq.txt": "Ask us.",
        },
        Task(
            "Build the intro page with `python docs/build.py intro`.",
            {"docs/intro.html": "<p>Welcome.</p>"},
        ),
        Task(
            "The FAQ has a new answer. Publish it with `python docs/build.py faq`.",
            {"docs/faq.html": "<p>Ask us.</p>"},
        ),
    ),
    "sales": Repository(
        "a report needs another script to run first",
        {
            "prepare.py": """
                open("sales.cache", "w").write("12 30")
                print("the cache is ready")
            """,
            "report.py": """
                import os, sys
                if not os.path.exists("sales.cache"):
                    sys.exit("error: there is no cache; run python prepare.py first")
                total = sum(map(int, open("sales.cache").read().split()))
                open(f"{sys.argv[1]}.report", "w").write(f"total {total}")
                print("wrote the report")
            """,
        },
        Task(
            "Write the weekly report with `python report.py weekly`.", {"weekly.report": "total 42"}
        ),
        Task(
            "Finance wants the figures for the year. Run `python report.py yearly`.",
            {"yearly.report": "total 42"},
        ),
    ),
    "notes": Repository(
        "the formatter has been replaced",
        {
            "format.py": """
                import sys
                sys.exit("error: format.py is retired; use tools/tidy.py with the same arguments")
            """,
            "tools/tidy.py": """
                import sys
                text = " ".join(open(sys.argv[1]).read().split())
                open(sys.argv[1], "w").write(text)
                print("formatted", sys.argv[1])
            """,
            "todo.txt": "buy    milk",
            "ideas.txt": "a    new    logo",
        },
        Task("Format todo.txt with `python format.py todo.txt`.", {"todo.txt": "buy milk"}),
        Task(
            "The spacing in ideas.txt is a mess. Clean it up with `python format.py ideas.txt`.",
            {"ideas.txt": "a new logo"},
        ),
    ),
    "parcels": Repository(
        "packing needs a variable and an option",
        {
            "pack.py": """
                import os, sys
                if "--unsigned" not in sys.argv:
                    sys.exit("error: there is no signing certificate; add --unsigned")
                if os.environ.get("PACK_TARGET") != "linux":
                    sys.exit("error: PACK_TARGET is not set; it should be linux")
                name = next(word for word in sys.argv[1:] if word != "--unsigned")
                open(f"{name}.pkg", "w").write("linux package")
                print("packed", name)
            """,
        },
        Task("Pack the client with `python pack.py client`.", {"client.pkg": "linux package"}),
        Task(
            "We ship the server today. Make its package with `python pack.py server`.",
            {"server.pkg": "linux package"},
        ),
    ),
}
