"""Commands about a playbook's past."""

from dataclasses import asdict
from typing import Annotated

import typer

from ace_agent.base.text import one_line
from ace_agent.cli.options import JsonOption, PlaybookOption
from ace_agent.cli.playbook.shared import Id, Limit, Opened, changes_json, say_bullets
from ace_agent.cli.terminal import note, say, say_json
from ace_agent.learning import manual
from ace_agent.learning.provenance import describe_entry, life_of
from ace_agent.playbook.changes import diff_text

app = typer.Typer()


@app.command()
def history(
    bullet_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="One bullet.")] = None,
    limit: Limit = 50,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the versions, newest first."""
    opened = Opened(playbook)
    if bullet_id:
        entries = opened.stored.history.of_bullet(opened.bullet(bullet_id).id)[::-1][:limit]
        rows = [(asdict(entry), describe_entry(entry)) for entry in entries]
    else:
        rows = [
            (asdict(commit), ", ".join(f"{kind} {n:,}" for kind, n in commit.changes.items()))
            for commit in opened.stored.history.commits(limit)
        ]
    if as_json:
        say_json([fields for fields, _ in rows])
        return
    for fields, summary in rows:
        say(f"{fields['version']:>5}  {_time(fields['created_at'])}  {fields['reason']}: {summary}")
    if not rows:
        note("The playbook has no history yet.")


@app.command()
def diff(
    start: Annotated[int | None, typer.Argument(help="Default: the last version but one.")] = None,
    end: Annotated[int | None, typer.Argument(help="Default: the latest version.")] = None,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what changed between two versions."""
    stored = Opened(playbook).stored
    start = max(0, stored.head().version - 1) if start is None else start
    changes = stored.history.between(start, end)
    if as_json:
        say_json(changes_json(changes))
    else:
        say(diff_text(changes) or "Nothing changed.")


@app.command()
def rollback(
    version: Annotated[int, typer.Argument(help="A version from `history`; 0 is empty.")],
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Go back to an earlier version. This is a new version, so it can be undone too."""
    opened = Opened(playbook)
    opened.report(manual.rollback(opened.stored, version), as_json)


@app.command()
def why(
    bullet_id: Id, limit: Limit = 20, playbook: PlaybookOption = None, as_json: JsonOption = False
) -> None:
    """Show the experiences behind a bullet, and how it has fared."""
    opened = Opened(playbook)
    bullet = opened.bullet(bullet_id)
    score, life = opened.stored.scoring.score(bullet), life_of(opened.stored, bullet, limit)
    if as_json:
        events = [
            asdict(entry) | {"experience": experience and experience.model_dump(mode="json")}
            for entry, experience in life
        ]
        say_json({"bullet": bullet.model_dump(mode="json"), "score": score, "history": events})
        return
    say_bullets([bullet], as_json=False)
    say(f"\nScore {score:g}; it retires at {opened.settings.retire_score:g}.")
    if bullet.sources:
        say("\nSources")
    for source in bullet.sources:
        case = opened.stored.experiences.get(source.experience_id or "")
        label = case and case.correct_answer
        say(f"  {one_line(source.question)}" + (f" -> {one_line(label, 80)}" if label else ""))
    say("\nHistory")
    for entry, experience in life:
        when = f"{entry.version:>5}  {_time(entry.created_at)}"
        say(f"{when}  {entry.reason}: {describe_entry(entry)}")
        for label, text in experience.summary().items() if experience else []:
            say(f"         {label}: {one_line(text, 200)}")


def _time(stamp: str) -> str:
    return f"{stamp[:10]} {stamp[11:16]} UTC"
