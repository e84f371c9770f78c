"""Telling a person what their feedback taught, or why it taught nothing."""

from ace_agent.base.text import count, one_line
from ace_agent.learning.propose import Proposal
from ace_agent.learning.related import gives_answer
from ace_agent.redaction import PLACEHOLDER
from ace_agent.schemas.experience import Experience
from ace_agent.store.held import HeldLesson
from ace_agent.store.history import LogEntry
from ace_agent.store.playbooks import StoredPlaybook

PENDING = "It is still to be learned."
CHANGED_SINCE = "The bullet that it went against has since been changed."
_DETAILS = {"email": "an email address", "phone": "a phone number", "card": "a card number"}
ONLY_RECORDED = "It is counted, and nothing is learned from it, as it came under ACE_LEARN=record."
_MOST_CHANGES = 5


def what_it_taught(stored: StoredPlaybook, experience_id: str) -> str:
    """In plain text, from the store, so it holds whichever process learned. It blocks."""
    if not stored.experiences.is_finished(experience_id):
        return PENDING
    if held := stored.held.of_experience(experience_id):
        is_moot = {b.id: b.revision for b in stored.get(held.contests)} != held.contests
        return CHANGED_SINCE if is_moot else why_held(held)
    entries = stored.history.of_experience(experience_id)
    # A correction's harmful tag is not what it taught, and a rewrite wipes it.
    lessons = [entry for entry in entries if entry.reason != "reflection" or entry.kind != "tag"]
    changes = filter(None, map(_sentence, (lessons or entries)[:_MOST_CHANGES]))
    case, unknown = stored.experiences.get(experience_id), "" if lessons else "It taught no lesson."
    return " ".join([*changes, (case and case.untaught) or unknown]).strip()


def why_untaught(case: Experience, proposal: Proposal) -> str:
    """It is stored with the experience, so it quotes nobody."""
    if not case.feedback or case.is_from_data_set:
        return ""
    if case.is_unteachable:
        kinds = PLACEHOLDER.findall((case.judgement and case.judgement.value) or "")
        return (
            f"The correction holds {_DETAILS.get(kinds[0], 'a secret')}, which is redacted and so "
            "cannot be taught. If everyone may see it, the owner can list it in ACE_REDACT_ALLOW, "
            "and you can send it again; or they can write the lesson with ace playbook add."
        )
    if case.only_tags:
        return "Its lesson goes to another playbook."
    if case.was_right:
        return "The answer was right, so it needed no new lesson."
    if proposal.refused:
        return "No lesson passed the checks, and the case could not be kept as a worked example."
    if case.correct_answer:
        return "No lesson was drawn from it, and it was not kept as a worked example."
    return "No lesson was drawn from it. Giving the right answer teaches more."


def what_stays(stored: StoredPlaybook, case: Experience, proposal: Proposal) -> str:
    """Names a bullet that gave a corrected answer, if nothing showed the bullet to be false."""
    if not (case.is_correction and case.was_right is False and case.answer):
        return ""
    changed = {*proposal.outdated, *(operation.bullet_id for operation in proposal.operations)}
    cited = stored.get([i for i in case.cited if i not in changed])
    names = [b.id for b in cited if case.was_served(b) and gives_answer(b, case)]
    if not names:
        return ""
    return (
        f"The wrong answer may have come from {names[0]}, which stays, since it may be true of "
        "another question. If it is out of date, the owner can remove it."
    )


def review_hint(held: int) -> str:
    return f"{count(held, 'lesson')} held for review: run `ace review list`."


def why_held(lesson: HeldLesson) -> str:
    if lesson.reason == "contested":
        return (
            f"It goes against {', '.join(lesson.contests)}, which stays in use, marked contested. "
            + (
                "That is pinned, so only the owner can change it."
                if lesson.is_against_pinned
                else "It changes when a second person says the same, or when the owner approves."
            )
        )
    if lesson.reason == "hurts":
        return (
            f"Sessions with this bullet did worse than held-out ones: {lesson.measured}. "
            "Approve to retire it, or reject to keep it."
        )
    if lesson.reason == "conflict":
        return (
            "A synced file and this playbook disagree about this bullet. Approve to take the "
            "file's side, or reject to keep the playbook's. Then sync again."
        )
    if lesson.reason == "private":
        return (
            "No general lesson could be drawn from it. The case itself is kept, and waits for the "
            "owner's approval, since other people would see the question, or the answer may not "
            "last."
        )
    return "Its lesson waits for the owner's approval."


def _sentence(entry: LogEntry) -> str | None:
    name, text = entry.bullet_id, one_line(entry.after.get("content", "…"), 200)
    if entry.kind in ("add", "update") and "content" in entry.after:
        return f"It {'added' if entry.kind == 'add' else 'rewrote'} {name}: “{text}”."
    if entry.kind in ("remove", "restore"):
        return f"It {'retired' if entry.kind == 'remove' else 'brought back'} {name}."
    for tag, side in (("helpful", "for"), ("harmful", "against")):
        if entry.after.get(tag, 0) > entry.before.get(tag, 0):
            return f"It counted as a vote {side} {name}."
    return None
