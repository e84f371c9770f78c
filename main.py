"""Starts ADK's web UI and API server. Takes the options of `ace serve`."""

import sys

from ace_agent.cli.main import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]])
