"""Held-out repositories, each with a quirk that only a failure reveals. A model wrote them."""

from benchmarks.quirks_repositories import Repository, Task

MEASURED = {
    "trails": Repository(
        "the library is not installed, so src must be on PYTHONPATH",
        {
            "scripts/measure.py": """
                import sys
                from trailkit import length
                name = sys.argv[1]
                open(f"{name}.distance", "w").write(f"{length(name)} km")
                print(f"{name}: {length(name)} km")
            """,
            "src/trailkit.py": """
                def length(name):
                    return sum(map(int, open(f"routes/{name}.legs").read().split()))
            """,
            "routes/ridge.legs": "4 7 3",
            "routes/lakeside.legs": "2 2 5",
        },
        Task(
            "how long is the ridge route? `python scripts/measure.py ridge` should save it",
            {"ridge.distance": "14 km"},
        ),
        Task(
            "We're reprinting the signposts and need the lakeside distance on file. Could you "
            "run `python scripts/measure.py lakeside` for me? Thanks!",
            {"lakeside.distance": "9 km"},
        ),
    ),
    "radio": Repository(
        "the shell script is not executable, so it must be given to bash",
        {
            "playlist.sh": """
                #!/usr/bin/env bash
                set -euo pipefail
                show="${1:?usage: playlist.sh SHOW}"
                mapfile -t tracks < "shows/$show.list"
                printf '%s\\n' '#EXTM3U' "${tracks[@]}" > "$show.m3u"
                echo "$show.m3u: ${#tracks[@]} tracks"
            """,
            "shows/breakfast.list": "sunrise.ogg\nkettle.ogg\n",
            "shows/midnight.list": "owls.ogg\nlast_train.ogg\n",
        },
        Task(
            "On air in ten, need the breakfast playlist: `./playlist.sh breakfast`",
            {"breakfast.m3u": "#EXTM3U\nsunrise.ogg\nkettle.ogg"},
        ),
        Task(
            "Priya has picked her tracks for tonight. Please turn them into a playlist "
            "(`./playlist.sh midnight`).",
            {"midnight.m3u": "#EXTM3U\nowls.ogg\nlast_train.ogg"},
        ),
    ),
    "clinic": Repository(
        "the ignored settings file must be made from its sample",
        {
            ".gitignore": "settings.ini\n*.reminder\n",
            "settings.ini.sample": """
                [practice]
                name = Elm Street Vets
            """,
            "remind.py": """
                import configparser, sys
                settings = configparser.ConfigParser()
                with open("settings.ini") as file:
                    settings.read_file(file)
                pet, practice = sys.argv[1], settings["practice"]["name"]
                open(f"{pet}.reminder", "w").write(f"{pet.title()} is due at {practice}.")
                print(f"drafted {pet}.reminder")
            """,
        },
        Task(
            "Hello, I'm covering reception and was told that `python remind.py biscuit` drafts "
            "the vaccination reminder for Biscuit. Would you do that, please?",
            {"biscuit.reminder": "Biscuit is due at Elm Street Vets."},
        ),
        Task(
            "Mochi's check-up is overdue -> draft a reminder, `python remind.py mochi`",
            {"mochi.reminder": "Mochi is due at Elm Street Vets."},
        ),
    ),
    "gauges": Repository(
        "the data has semicolons, so the delimiter must be given",
        {
            "peak.py": """
                import argparse, csv, pathlib, sys
                parser = argparse.ArgumentParser()
                parser.add_argument("file", type=pathlib.Path)
                parser.add_argument("--delimiter", default=",")
                args = parser.parse_args()
                rows = csv.DictReader(args.file.open(), delimiter=args.delimiter)
                if "level_cm" not in rows.fieldnames:
                    sys.exit(
                        f"ColumnNotFoundError: 'level_cm' is not among {rows.fieldnames} "
                        f"(parsed with delimiter={args.delimiter!r}; see --help)"
                    )
                peak = max(int(row["level_cm"]) for row in rows)
                open(f"{args.file.stem}.peak", "w").write(f"{peak} cm")
                print(f"peak level {peak} cm, saved to {args.file.stem}.peak")
            """,
            "readings/weir.csv": "day;level_cm\nmon;112\ntue;187\nwed;140\n",
            "readings/harbour.csv": "day;level_cm\nmon;301\ntue;296\nwed;344\n",
        },
        Task(
            "Record this week's highest water level at the weir. The command is "
            "`python peak.py readings/weir.csv`.",
            {"weir.peak": "187 cm"},
        ),
        Task(
            "council's asking how high the harbour got in the storm, can you do "
            "`python peak.py readings/harbour.csv` so we have it saved",
            {"harbour.peak": "344 cm"},
        ),
    ),
    "phrasebook": Repository(
        "the script is part of a package, so it must be run with -m",
        {
            "lingo/__init__.py": '"""Translation catalogues."""\n',
            "lingo/catalog.py": """
                def load(language):
                    lines = open(f"locales/{language}.properties").read().splitlines()
                    return dict(line.split("=", 1) for line in lines)
            """,
            "lingo/export.py": """
                import json, sys
                from .catalog import load
                language = sys.argv[1]
                open(f"locales/{language}.json", "w").write(json.dumps(load(language)))
                print(f"exported locales/{language}.json")
            """,
            "locales/nl.properties": "greeting=Hallo\n",
            "locales/it.properties": "greeting=Ciao\n",
        },
        Task(
            "Frontend is blocked on the Dutch strings. `python lingo/export.py nl`, please.",
            {"locales/nl.json": '{"greeting": "Hallo"}'},
        ),
        Task(
            "Our translator has just sent back the Italian, and I'd like it exported to JSON. "
            "I believe it's `python lingo/export.py it`.",
            {"locales/it.json": '{"greeting": "Ciao"}'},
        ),
    ),
}
