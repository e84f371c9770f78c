"""`ace hooks status`."""

from collections.abc import Iterator
from typing import Any

from ace_agent.base.text import count
from ace_agent.cli.options import JsonOption
from ace_agent.cli.terminal import say, say_json
from ace_agent.hooks.events import EVENTS
from ace_agent.integrations.coding_agents.install import HOST_FACTS
from ace_agent.integrations.coding_agents.status import hooks_status
from ace_agent.settings import load_settings


def status(as_json: JsonOption = False) -> None:
    """Show where the hooks are, when each last fired, pending work and the last error."""
    report = hooks_status(load_settings())
    if as_json:
        say_json(report)
        return
    for host, state in report["hosts"].items():
        say(HOST_FACTS[host].title)
        for label, text in _rows(host, state, report["home"]):
            say(f"  {label:18}{text}")
    bullets = report["playbook"]["bullets"]
    size = "size unknown" if bullets is None else count(bullets, "bullet")
    say(f"{'Playbook':20}{report['playbook']['name']} ({size})")
    if report["store_error"]:
        say(f"{'Store':20}{report['store_error']}")
    say(f"{'Last error':20}{report['last_error'] or 'none'}")


def _rows(host: str, state: dict[str, Any], home: str) -> Iterator[tuple[str, str]]:
    again = f"Run `ace hooks install {host}` again."
    for place in state["installed"]:
        yield "installed", place["file"]
        if not place["program_exists"]:
            yield "problem", f"{place['program']} no longer exists. {again}"
        if missing := [event for event in EVENTS if event not in place["events"]]:
            yield "problem", f"It has no hook for {', '.join(missing)}. {again}"
        if place["home"] != home:
            yield "problem", f"These hooks use {place['home']}. Set ACE_HOME to it to see them."
    if not state["installed"]:
        yield "installed", "no"
    yield from (("problem", problem) for problem in state["problems"])
    pending = {"spooled": state["spooled"], **(state["queue"] or {})}
    has_fired = any(state["last_fired"].values())
    if not (state["installed"] or has_fired or any(pending.values())):
        return
    for event, when in state["last_fired"].items():
        yield event, when or "never fired"
    if host == "codex" and not has_fired:
        yield "hint", "Codex skips hooks until you approve them in /hooks."
    yield "model", ", ".join(state["models"]) or "none chosen, so transcripts wait"
    yield "pending", ", ".join(f"{number:,} {name}" for name, number in pending.items())
