"""Commands that change bullets."""

import sys
from typing import Annotated

import typer

from ace_agent.base.text import count
from ace_agent.cli.options import Choices, Instruction, JsonOption, PlaybookOption
from ace_agent.cli.playbook.shared import Id, Ids, Opened
from ace_agent.cli.terminal import say_fields, say_json
from ace_agent.errors import InputError
from ace_agent.learning import manual
from ace_agent.playbook.rules import DEFAULT_SECTION
from ace_agent.schemas.task import Task
from ace_agent.training.setup import make_task

app = typer.Typer()


@app.command()
def add(
    text: Annotated[str, typer.Argument(help="The lesson.")],
    section: Annotated[str, typer.Option(help="Its topic.")] = DEFAULT_SECTION,
    pinned: Annotated[bool, typer.Option("--pin", help="Pin it too.")] = False,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a bullet. A repeat of an existing one counts as a vote for it."""
    opened = Opened(playbook)
    opened.report(manual.add(opened.stored, text, section, pinned=pinned), as_json)


@app.command()
def edit(
    bullet_id: Id,
    text: Annotated[str | None, typer.Argument(help="The new text.")] = None,
    section: Annotated[str | None, typer.Option(help="The new section.")] = None,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rewrite a bullet, keeping its id, counters and sources."""
    if text is None and section is None:
        raise InputError("Give the new text, or --section.")
    opened = Opened(playbook)
    opened.report(manual.edit(opened.stored, bullet_id, text, section), as_json)


@app.command()
def remove(ids: Ids, playbook: PlaybookOption = None, as_json: JsonOption = False) -> None:
    """Stop serving bullets. `restore` brings them back."""
    opened = Opened(playbook)
    opened.report(manual.remove(opened.stored, ids), as_json)


@app.command()
def restore(ids: Ids, playbook: PlaybookOption = None, as_json: JsonOption = False) -> None:
    """Serve removed, retired or archived bullets again."""
    opened = Opened(playbook)
    opened.report(manual.restore(opened.stored, ids), as_json)


@app.command()
def pin(ids: Ids, playbook: PlaybookOption = None, as_json: JsonOption = False) -> None:
    """Always serve these bullets, and let only a person change them."""
    opened = Opened(playbook)
    opened.report(manual.pin(opened.stored, ids, pinned=True), as_json)


@app.command()
def unpin(ids: Ids, playbook: PlaybookOption = None, as_json: JsonOption = False) -> None:
    """Treat pinned bullets like any other again."""
    opened = Opened(playbook)
    opened.report(manual.pin(opened.stored, ids, pinned=False), as_json)


@app.command()
def task(
    instruction: Instruction = None,
    choices: Choices = None,
    drop: Annotated[bool, typer.Option("--clear", help="Answer any question again.")] = False,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show or change the instruction and choices that the playbook answers under."""
    stored = Opened(playbook).stored
    saved = stored.head().task
    base = Task() if drop else saved
    wanted = make_task(base, instruction, choices, base.metric)
    if wanted != saved:
        stored.save_task(wanted)
    if as_json:
        say_json(wanted.model_dump())
    else:
        say_fields({**dict(wanted), "choices": ", ".join(wanted.choices)})


@app.command()
def clear(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")] = False,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Archive every bullet, pinned ones too. `rollback` undoes it."""
    opened = Opened(playbook)
    head = opened.stored.head()
    if head.active and not yes and sys.stdin.isatty():
        question = f"Clear {count(head.active, 'bullet')} from {head.name}?"
        typer.confirm(question, abort=True, err=True)
    opened.report(manual.clear(opened.stored), as_json)
