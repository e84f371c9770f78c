"""What learning did, in Markdown."""

import math

from ace_agent.base.text import clip, count, fenced, plain
from ace_agent.learning.commit import Outcome
from ace_agent.learning.taught import why_held
from ace_agent.playbook.changes import Change, diff_text
from ace_agent.playbook.examples import is_example
from ace_agent.playbook.render import trial_in_words
from ace_agent.schemas.replies import Reflection

_SUMMARY_CHARS = 500


def describe_outcome(outcome: Outcome) -> str:
    if outcome.failure:
        return f"**Learning failed.** {plain(outcome.failure)}"
    parts = []
    if outcome.changes:
        parts += ["**Playbook updated**", fenced(diff_text(outcome.changes), "diff")]
        parts += dict.fromkeys(filter(None, map(_evidence, outcome.changes)))
        parts += filter(None, [plain(outcome.untaught)])
    if held := outcome.held:
        lessons = [f"{op.type} {op.content or op.bullet_id}" for op in held.operations]
        parts.append("**Contested**" if held.reason == "contested" else "**Held for review**")
        parts += [fenced("\n".join(lessons), "text")] if lessons else []
        parts += [plain(why_held(held))] if held.reason != "review" else []
        parts += [] if held.is_against_pinned else [f"`ace review approve {held.id}` accepts it."]
    parts = parts or _why_unchanged(outcome)
    # A flood of operations is refused for one reason, which is said once.
    remarks = dict.fromkeys([*map(str, outcome.refused), *outcome.warnings])
    parts += map(plain, remarks)
    return "\n\n".join(parts)


def _why_unchanged(outcome: Outcome) -> list[str]:
    if outcome.refused:
        return ["**Playbook unchanged**", *filter(None, [plain(outcome.untaught)])]
    if outcome.untaught:
        return [f"Nothing to learn. {plain(outcome.untaught)}"]
    return ["Nothing to learn: no lesson was added or changed."]


def _evidence(change: Change) -> str | None:
    if change.kind not in ("add", "update"):
        return None
    bullet = change.after
    if is_example(bullet):
        return "No lesson passed its replay, so the case is kept as a worked example."
    if bullet.evidence == "verified" and bullet.trial:
        return (
            f"`{bullet.id}` is verified: an answer was wrong without it and right with it "
            f"({trial_in_words(bullet.trial)})."
        )
    return None


def describe_tags(changes: list[Change]) -> str:
    verdicts = [
        f"`{change.after.id}` {tag}"
        for change in changes
        for tag in ("helpful", "harmful", "neutral")
        if change.before and getattr(change.after, tag) > getattr(change.before, tag)
    ]
    parts = [f"Tagged {', '.join(verdicts)}."] if verdicts else []
    if retired := [change for change in changes if change.kind != "tag"]:
        parts += ["**Retired**", fenced(diff_text(retired), "diff")]
    return "\n\n".join(parts)


def describe_held(seconds: list[float]) -> str:
    """For work under a lease, of which `seconds` are left."""
    return (
        f"{count(len(seconds), 'experience')} being learned now, or left by a process "
        f"that was killed. In that case a retry works in {math.ceil(max(seconds))} s."
    )


def describe_reflection(reflection: Reflection) -> str:
    found = {"What went wrong": reflection.error_identification, "Insight": reflection.key_insight}
    lines = [
        f"- {label}: {plain(clip(text, _SUMMARY_CHARS))}"
        for label, text in found.items()
        if text.strip()
    ]
    return "\n".join(["**Reflection**", "", *(lines or ["No error found."])])
