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
from ace_agent.store.held import HeldLesson, ReviewQueue

app = typer.Typer(
    help="Approve or reject the lessons that wait for the owner.", no_args_is_help=True
)
Ids = Annotated[
    list[str], typer.Argument(metavar="ID...", help="The ids that `ace review list` shows.")
]


@app.command("list")
def list_held(
    limit: Limit = 50, playbook: PlaybookOption = None, as_json: JsonOption = False
) -> None:
    """Show what each held lesson would change, oldest first.

    With ACE_REVIEW, every learned change waits here. Contested corrections,
    users' worked examples, sync conflicts and bullets that `ace impact` found
    harmful wait here in any mode. The list includes the playbook's per-agent
    and per-user playbooks.
    """
    opened = CurrentPlaybook(playbook)
    queue, settings = ReviewQueue(opened.stored.database, opened.stored.name), opened.settings
    held = [(opened.sibling(name).stored, lesson) for name, lesson in queue.oldest(slice(0, limit))]
    found = [(stored, lesson, review.preview(stored, lesson)) for stored, lesson in held]
    if as_json:
        say_json(
            [
                lesson.model_dump(mode="json", exclude={"seen", "verified", "measured_text"})
                | {"playbook": stored.name}
                | {"changes": changes_json(preview.changes), "problem": preview.problem}
                for stored, lesson, preview in found
            ]
        )
        return
    for stored, lesson, preview in found:
        question = one_line(lesson.source.question, 120) if lesson.source else "-"
        where = "" if stored.name == opened.stored.name else f" in {stored.name}"
        if lesson.reason in ("conflict", "hurts"):
            say(f"{lesson.id}  {lesson.reason}{where}")
        else:
            say(f"{lesson.id}  {lesson.evidence}{where}, from: {question}")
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
    if sum(change.kind == "add" for _, _, each in found for change in each.changes) > 1:
        note("A new bullet gets its final id when it is approved.")
    note(f"{queue.count():,} held for review in {opened.stored.name}.")


@app.command()
def approve(ids: Ids, playbook: PlaybookOption = None) -> None:
    """Make the changes that these held lessons propose.

    A lesson cannot be approved if the bullet that it changes has been changed
    since.
    """
    for holder, lesson in _find(ids, playbook):
        holder.report(review.approve(holder.stored, lesson.id), as_json=False)


@app.command()
def reject(ids: Ids, playbook: PlaybookOption = None) -> None:
    """Drop these held lessons, and leave the playbook as it is."""
    for holder, lesson in _find(ids, playbook):
        review.reject(holder.stored, lesson.id)
        say(f"Rejected {lesson.id}.")


def _find(ids: list[str], playbook: str | None) -> list[tuple[CurrentPlaybook, HeldLesson]]:
    """All of them first, so that a wrong id changes nothing."""
    opened = CurrentPlaybook(playbook)
    queue = ReviewQueue(opened.stored.database, opened.stored.name)
    holders = {i: opened.sibling(queue.playbook_of(i)) for i in ids}
    return [(holder, holder.stored.held.get(i)) for i, holder in holders.items()]
