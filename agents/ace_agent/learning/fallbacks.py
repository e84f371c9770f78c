"""What is kept of a case when the Curator's lessons do not keep it. Everything here blocks."""

from dataclasses import replace

from ace_agent.base.keywords import terms
from ace_agent.learning.propose import FailedLesson, Proposal, holes_in
from ace_agent.learning.related import related_bullets
from ace_agent.playbook import examples
from ace_agent.playbook.delta import RefusedOperation
from ace_agent.playbook.rules import DEFAULT_SECTION
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import DeltaOperation, Reflection
from ace_agent.schemas.values import mentions, same_value
from ace_agent.selection.retriever import Retriever

_NO_SUBJECT = "it does not name the subject, which the question left to an earlier turn"


def must_be_kept(case: Experience) -> bool:
    """A person has corrected it, so no model may find that there is nothing to learn."""
    is_open = case.was_right is False and not (case.only_tags or case.is_unteachable)
    return case.is_correction and is_open


def teaches(retriever: Retriever, proposal: Proposal) -> bool:
    result, changes = proposal.try_out(retriever.stored)
    return bool(result.stale) or any(change.after.status == "active" for change in changes)


def with_stand_in(
    retriever: Retriever, case: Experience, reflection: Reflection, proposal: Proposal
) -> Proposal:
    """Add a vote for a bullet that has the value already, or else the Reflector's insight."""
    if not must_be_kept(case) or teaches(retriever, proposal):
        return proposal
    value, insight = case.correct_answer or "", reflection.key_insight.strip()
    texts = [
        bullet.content
        for bullet, taught in related_bullets(retriever, case, set())
        if any(same_value(old, value, case.task) for old in taught)
    ]
    if mentions(insight, value) and not (holes_in(insight, case.whole_task) or _is_passing(case)):
        texts.append(insight)
    added = [DeltaOperation(type="ADD", section=DEFAULT_SECTION, content=t) for t in texts[:1]]
    return replace(proposal, operations=[*proposal.operations, *added])


def standing_alone(case: Experience, proposal: Proposal) -> tuple[Proposal, list[FailedLesson]]:
    """Refuse a lesson that needs the earlier turn. Its replay has that turn, and so would pass."""
    subject = set(terms(case.subject)) - set(terms(case.task))
    if not (subject and case.feedback):
        return proposal, []
    added = [op for op in proposal.operations if op.type == "ADD"]
    if not added or any(subject.intersection(terms(op.content or "")) for op in added):
        return proposal, []
    refused = [RefusedOperation(op, _NO_SUBJECT) for op in proposal.operations]
    return proposal.emptied(refused), [FailedLesson(op.content or "", _NO_SUBJECT) for op in added]


def worked_example(
    retriever: Retriever, case: Experience, empty: Proposal, run: str | None, *, may_quote: bool
) -> Proposal:
    """The text of a run, or else the bare answer.

    A correction that cannot be served as it is waits for the owner. A label is let go.
    """
    source, room = retriever.source(case), 2 * retriever.budget
    content = run or examples.worked_example(source, case.correct_answer or "", room)
    is_private = (_is_passing(case) and not run) or not may_quote
    if not content or (is_private and not case.is_correction):
        return empty
    operation = DeltaOperation(type="ADD", section=examples.SECTION, content=content)
    seen = empty.seen
    for old, _ in retriever.neighbours(source.question, 10):
        is_staying = not (old.pinned or (is_private and old.id in empty.outdated))
        if examples.is_example(old) and source.question in old.texts[1:2] and is_staying:
            # A new label for the same question overrules the old one.
            if old.content != content:
                operation = DeltaOperation(type="UPDATE", bullet_id=old.id, content=content)
            seen = {old.id: old.revision}
    return replace(empty, operations=[operation], seen=seen, is_private=is_private)


def _is_passing(case: Experience) -> bool:
    """Its answer came from tools or from a file, and so may be true only of that moment."""
    return bool(case.agent and case.steps) or case.lacks_files
