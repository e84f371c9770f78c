"""The commands that show a playbook or its history, and change nothing."""

from dataclasses import asdict
from typing import Annotated

import typer

from ace_agent.base.text import count, one_line
from ace_agent.cli.options import Id, JsonOption, Limit, PlaybookOption
from ace_agent.cli.playbook.current import CurrentPlaybook, changes_json, say_bullets
from ace_agent.cli.terminal import note, say, say_fields, say_json
from ace_agent.learning.cost import cost_of
from ace_agent.learning.provenance import describe_entry, life_of
from ace_agent.learning.taught import review_hint
from ace_agent.playbook.changes import diff_text
from ace_agent.selection.budget import served_budget
from ace_agent.store.head import all_heads
from ace_agent.store.held import ReviewQueue


def list_playbooks(playbook: PlaybookOption = None, as_json: JsonOption = False) -> None:
    """List the playbooks in the store."""
    stored = CurrentPlaybook(playbook).stored
    heads = all_heads(stored.database)
    if as_json:
        say_json([{"name": h.name, "bullets": h.active, "version": h.version} for h in heads])
        return
    for head in heads:
        mark = "*" if head.name == stored.name else " "
        say(f"{mark} {head.name}: {count(head.active, 'bullet')}, version {head.version}")
    if not heads:
        note("There is no playbook yet.")


def status(playbook: PlaybookOption = None, as_json: JsonOption = False) -> None:
    """Show a playbook's size, sections, waiting work and cost.

    The cost is that of ACE's own model calls, at list prices. It leaves out
    your own agent's live calls, embeddings, `ace eval` and `ace dev`.
    """
    current = CurrentPlaybook(playbook)
    stored, head = current.stored, current.stored.head()
    budget, cost = served_budget(head, current.settings), cost_of(stored.database, stored.name)
    fields = {
        "name": head.name,
        "store": str(stored.database),
        "version": head.version,
        "bullets": head.active,
        "pinned": len(stored.pinned()),
        "inactive": stored.inactive_counts(),
        "tokens": current.retriever.total_tokens(),
        "token_budget": budget,
        "sections": stored.section_sizes(),
        "waiting_experiences": stored.queue.count_waiting(),
        "held_for_review": ReviewQueue(stored.database, stored.name).count(),
    }
    if current.settings.playbook_version is not None:
        fields["served_version"] = current.settings.playbook_version
    if as_json:
        say_json(fields | {"cost": cost.model_dump()})
    else:
        by_role = ", ".join(f"{role} {bill.amount}" for role, bill in cost.roles.items())
        month = cost.last_30_days.amount + (f" ({by_role})" if by_role else "")
        say_fields(fields | {"cost_today": cost.today.amount, "cost_in_30_days": month})
    current.warn_of_pins(budget)
    current.mention_project()


def show(
    bullet_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Show only this bullet.")
    ] = None,
    section: Annotated[str | None, typer.Option(help="Show only this section.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also show removed, retired and archived bullets.")
    ] = False,
    limit: Annotated[
        int, typer.Option(min=1, max=10**9, show_default=False, help="Show at most this many.")
    ] = 10**9,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the bullets, oldest first."""
    current = CurrentPlaybook(playbook)
    if bullet_id:
        bullets = [current.bullet(bullet_id)]
    else:
        bullets = current.stored.load().bullets(include_inactive=everything)
    bullets = [bullet for bullet in bullets if section in (None, bullet.section)][:limit]
    say_bullets(current.stored, bullets, as_json)
    if not bullets:
        note("There is no bullet to show.")
    if not bullet_id and (held := current.stored.held.count()):
        note(review_hint(held))
    current.mention_project()


def search(
    words: Annotated[list[str], typer.Argument(help="Words, or a whole question.")],
    limit: Limit = 10,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find bullets by their words and meaning, best first."""
    current = CurrentPlaybook(playbook)
    found = current.retriever.search(" ".join(words), limit)
    say_bullets(current.stored, found, as_json)
    if not found:
        note("No bullet matches.")
    current.mention_project()


def history(
    bullet_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Show only this bullet's changes.")
    ] = None,
    limit: Limit = 50,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the versions, newest first."""
    current = CurrentPlaybook(playbook)
    if bullet_id:
        entries = current.stored.history.of_bullet(current.bullet(bullet_id).id)[::-1][:limit]
        rows = [(asdict(entry), describe_entry(entry)) for entry in entries]
    else:
        rows = [
            (asdict(commit), ", ".join(f"{kind} {n:,}" for kind, n in commit.changes.items()))
            for commit in current.stored.history.commits(limit)
        ]
    if as_json:
        say_json([fields for fields, _ in rows])
        return
    for fields, summary in rows:
        say(f"{fields['version']:>5}  {_time(fields['created_at'])}  {fields['reason']}: {summary}")
    if not rows:
        note("The playbook has no history yet.")


def diff(
    start: Annotated[
        int | None, typer.Argument(help="The version to compare from. Default: the last but one.")
    ] = None,
    end: Annotated[
        int | None, typer.Argument(help="The version to compare to. Default: the latest.")
    ] = None,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what changed between two versions."""
    stored = CurrentPlaybook(playbook).stored
    start = max(0, stored.head().version - 1) if start is None else start
    changes = stored.history.between(start, end)
    if as_json:
        say_json(changes_json(changes))
    else:
        say(diff_text(changes) or "Nothing changed.")


def why(
    bullet_id: Id, limit: Limit = 20, playbook: PlaybookOption = None, as_json: JsonOption = False
) -> None:
    """Show the runs that a bullet was learned from, and how it has fared."""
    current = CurrentPlaybook(playbook)
    bullet = current.bullet(bullet_id)
    score, life = current.stored.scoring.score(bullet), life_of(current.stored, bullet, limit)
    if as_json:
        events = [
            asdict(entry) | {"experience": experience and experience.model_dump(mode="json")}
            for entry, experience in life
        ]
        say_json({"bullet": bullet.model_dump(mode="json"), "score": score, "history": events})
        return
    say_bullets(current.stored, [bullet], as_json=False)
    say(f"\nScore {score:g}; it retires at {current.settings.retire_score:g}.")
    if bullet.sources:
        say("\nSources")
    for source in bullet.sources:
        case = current.stored.experiences.get(source.experience_id or "")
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
