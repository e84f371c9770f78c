"""`ace mcp`."""

from typing import Annotated

import typer

from ace_agent.cli.options import PlaybookOption


def mcp(
    playbook: PlaybookOption = None,
    user: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Whose turns these are, for `ace forget`. Default: mcp."),
    ] = None,
) -> None:
    """Offer the playbook to an MCP client, over stdin and stdout."""
    from ace_agent.core import CLOSING_SECONDS, Core, agent_settings
    from ace_agent.integrations.mcp import mcp_server

    core = Core(agent_settings(playbook=playbook)).check_setup()
    try:
        mcp_server(core, core.settings.playbook, user).run("stdio")
    finally:
        core.close(CLOSING_SECONDS)
