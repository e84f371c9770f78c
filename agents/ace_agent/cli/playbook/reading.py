"""Commands that show what a playbook holds."""

from typing import Annotated

import typer

from ace_agent.base.text import count
from ace_agent.cli.options import JsonOption, PlaybookOption
from ace_agent.cli.playbook.shared import Limit, Opened, say_bullets
from ace_agent.cli.terminal import note, say, say_fields, say_json
from ace_agent.models.profile import token_budget
from ace_agent.store.head import all_heads

app = typer.Typer()


@app.command("list")
def list_playbooks(playbook: PlaybookOption = None, as_json: JsonOption = False) -> None:
    """List the playbooks in the store."""
    stored = Opened(playbook).stored
    heads = all_heads(stored.database)
    if as_json:
        say_json([{"name": h.name, "bullets": h.active, "version": h.version} for h in heads])
        return
    for head in heads:
        mark = "*" if head.name == stored.name else " "
        say(f"{mark} {head.name}: {count(head.active, 'bullet')}, version {head.version}")
    if not heads:
        note("There is no playbook yet.")


@app.command()
def status(playbook: PlaybookOption = None, as_json: JsonOption = False) -> None:
    """Show a playbook's size, sections and waiting work."""
    opened = Opened(playbook)
    stored, head = opened.stored, opened.stored.head()
    fields = {
        "name": head.name,
        "store": str(stored.database),
        "version": head.version,
        "bullets": head.active,
        "pinned": len(opened.retriever.pinned()),
        "inactive": stored.inactive_counts(),
        "tokens": opened.retriever.total_tokens(),
        "token_budget": token_budget(opened.settings),
        "sections": stored.section_sizes(),
        "waiting_experiences": stored.queue.count_waiting(),
        "held_for_review": stored.held.count(),
    }
    (say_json if as_json else say_fields)(fields)


@app.command()
def show(
    bullet_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="One bullet.")] = None,
    section: Annotated[str | None, typer.Option(help="Only this section.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Inactive bullets too.")] = False,
    limit: Limit = 10**9,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the bullets, oldest first."""
    opened = Opened(playbook)
    if bullet_id:
        bullets = [opened.bullet(bullet_id)]
    else:
        bullets = opened.stored.load().bullets(include_inactive=everything)
    bullets = [bullet for bullet in bullets if section in (None, bullet.section)][:limit]
    say_bullets(bullets, as_json)
    if not bullets:
        note("There is no bullet to show.")


@app.command()
def search(
    words: Annotated[list[str], typer.Argument(help="Words, or a whole question.")],
    limit: Limit = 10,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find bullets by their words and meaning, best first."""
    found = Opened(playbook).retriever.search(" ".join(words), limit)
    say_bullets(found, as_json)
    if not found:
        note("No bullet matches.")
