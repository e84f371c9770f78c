"""`ace review`."""

from typing import Annotated

import typer

from ace_agent.base.text import one_line
from ace_agent.cli.options import JsonOption, Limit, PlaybookOption
from ace_agent.cli.playbook.current import CurrentPlaybook, changes_json
from ace_agent.cli.terminal import note, say, say_json
from ace_agent.learning import review
from ace_agent.learning.taught import why_held
from ace_agent.playbook.changes import diff_text

app = typer.Typer(
    help="Approve or reject the lessons that wait for the owner.", no_args_is_help=True
)
Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="From `ace review list`.")]


@app.command("list")
def list_held(
    limit: Limit = 50, playbook: PlaybookOption = None, as_json: JsonOption = False
) -> None:
    """Show what each held lesson would change, oldest first."""
    opened = CurrentPlaybook(playbook)
    stored, settings = opened.stored, opened.settings
    found = [(lesson, review.preview(stored, lesson)) for lesson in stored.held.oldest(limit)]
    if as_json:
        say_json(
            [
                lesson.model_dump(mode="json", exclude={"seen", "verified"})
                | {"changes": changes_json(preview.changes), "problem": preview.problem}
                for lesson, preview in found
            ]
        )
        return
    for lesson, preview in found:
        question = one_line(lesson.source.question, 120) if lesson.source else "-"
        say(f"{lesson.id}  {lesson.evidence}, from: {question}")
        for bullet, backers in review.other_side(stored, settings, lesson):
            text = one_line(bullet.content)
            say(f"{bullet.id} is contested. Backed by {backers}, it says: {text}")
        if lesson.reason != "review":
            say(why_held(lesson))
        if preview.changes:
            say(diff_text(preview.changes))
        if preview.problem:
            state = "It cannot be approved" if preview.changes else "Out of date"
            say(f"{state}: {preview.problem}.")
        say("")
    note(f"{stored.held.count():,} held for review in {stored.name}.")


@app.command()
def approve(ids: Ids, playbook: PlaybookOption = None) -> None:
    """Put held lessons into the playbook."""
    opened = CurrentPlaybook(playbook)
    for lesson in [opened.stored.held.get(i) for i in dict.fromkeys(ids)]:
        opened.report(review.approve(opened.stored, lesson.id), as_json=False)


@app.command()
def reject(ids: Ids, playbook: PlaybookOption = None) -> None:
    """Drop held lessons."""
    stored = CurrentPlaybook(playbook).stored
    for lesson in [stored.held.get(i) for i in dict.fromkeys(ids)]:
        review.reject(stored, lesson.id)
        say(f"Rejected {lesson.id}.")
