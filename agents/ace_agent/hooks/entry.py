"""The `ace-hook` program. It takes the user's project off `sys.path` before it imports the rest."""

import os
import sys


def main() -> None:
    # With PYTHONPATH=. a project's json.py would run, here and in the worker.
    here = os.path.realpath(os.curdir) + os.sep
    listed = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    inside = {p for p in listed if (os.path.realpath(p) + os.sep).startswith(here)}
    if any(listed) and inside:
        places = set(map(os.path.realpath, inside))
        sys.path[:] = [p for p in sys.path if os.path.realpath(p) not in places]
        os.environ["PYTHONPATH"] = os.pathsep.join(p for p in listed if p not in inside)
    from ace_agent.hooks.events import respond

    respond()
