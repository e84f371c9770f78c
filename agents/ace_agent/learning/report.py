"""What learning did, in Markdown."""

from ace_agent.learning.commits import Outcome
from ace_agent.playbook import markdown, render
from ace_agent.playbook.changes import Change


def describe_outcome(outcome: Outcome) -> str:
    if outcome.failure:
        return f"**Learning failed.** {markdown.plain(outcome.failure)}"
    parts = []
    if outcome.changes:
        parts += ["**Playbook updated**", markdown.fenced(render.diff(outcome.changes), "diff")]
    elif outcome.refused:
        parts.append("**Playbook unchanged**")
    else:
        parts.append("Nothing to learn: no lesson was added or changed.")
    refusals = [
        markdown.plain(f"Refused {refusal.operation.type[:20]}: {refusal.reason}.")
        for refusal in outcome.refused
    ]
    # A flood of operations is refused for one reason, which is said once.
    parts += dict.fromkeys(refusals)
    return "\n\n".join(parts)


def describe_tags(changes: list[Change]) -> str:
    verdicts = [
        f"`{change.after.id}` {tag}"
        for change in changes
        for tag in ("helpful", "harmful", "neutral")
        if change.before and getattr(change.after, tag) > getattr(change.before, tag)
    ]
    parts = [f"Tagged {', '.join(verdicts)}."] if verdicts else []
    if retired := [change for change in changes if change.kind == "remove"]:
        parts += ["**Retired**", markdown.fenced(render.diff(retired), "diff")]
    return "\n\n".join(parts)
