"""What a small model is asked for: little, and nothing that code can tell by itself."""

from dataclasses import replace

from ace_agent.base.mended_commands import MENDED, UNMENDED
from ace_agent.learning import brief as schema
from ace_agent.learning.brief import Brief, Schema
from ace_agent.playbook.rules import DEFAULT_SECTION, text_key
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.corrections import is_prose
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.replies import BulletTag, DeltaBatch, DeltaOperation, Reflection
from ace_agent.schemas.task import Task
from ace_agent.schemas.text import says

_DIAGNOSIS = ("reasoning", "error_identification", "root_cause_analysis", "correct_approach")


def answer_fields(bullets: list[Bullet], task: Task) -> dict[str, Schema]:
    """Given choices it only chooses, and the bullets that name its choice count as cited."""
    ids = [] if task.choices else [bullet.id for bullet in bullets]
    return {
        "reasoning": schema.list_of(schema.text(160), 0 if task.choices else 1),
        "bullet_ids": schema.list_of(schema.one_of(ids), min(len(ids), 2)),
        "final_answer": schema.text(600, 1),
    }


def needs_method(experience: Experience) -> bool:
    """The label came from an agent's tools, so to repeat it would teach nothing."""
    has_tools = bool(experience.agent and experience.tools and experience.correct_answer)
    can_use_them = bool(experience.steps) or experience.can_rerun
    return has_tools and can_use_them and not experience.is_correction


def fit_reflection(brief: Brief[Reflection], experience: Experience) -> Brief[Reflection]:
    if needs_method(experience):
        return _fit_method(brief, experience)
    if experience.correct_answer:
        return _fit_labelled_reflection(brief, experience)
    ids = [bullet.id for bullet in brief.bullets if bullet.id in experience.cited]
    tag = schema.record(id=schema.one_of(ids), tag=schema.one_of(["helpful", "harmful", "neutral"]))
    narrowed = {
        **dict.fromkeys(_DIAGNOSIS, schema.text(120)),
        "key_insight": schema.lesson(None) if experience.was_right is False else schema.text(240),
        "bullet_tags": schema.list_of(tag, min(len(ids), 2)),
        "lasting_correction": schema.text(160) if experience.is_session else None,
    }
    return replace(brief, narrowed=narrowed)


def _fit_method(brief: Brief[Reflection], experience: Experience) -> Brief[Reflection]:
    """Its prompt leaves the attempt out: shown a mistake, it writes that down as the method."""
    if experience.was_right:
        return replace(brief, known_reply=Reflection(key_insight=""))
    narrowed = {
        **dict.fromkeys((*_DIAGNOSIS, "bullet_tags")),
        "correct_approach": schema.text(200),
        "key_insight": schema.lesson(None),
    }
    values = {**brief.values, "instruction": experience.instruction}  # whole: it may hold a schema
    return replace(brief, prompt="method", values=values, narrowed=narrowed)


def _fit_labelled_reflection(brief: Brief[Reflection], experience: Experience) -> Brief[Reflection]:
    """The label is the diagnosis. What is left to write is when it applies."""
    if any(tag.tag == "helpful" for tag in tags_from_label(brief.bullets, experience)):
        return replace(brief, known_reply=Reflection(key_insight=""))
    narrowed = {
        **dict.fromkeys(_DIAGNOSIS, schema.text(0)),
        "key_insight": schema.lesson(brief.values["correct_answer"]),
        "bullet_tags": schema.list_of(schema.text(0), 0),
    }
    question = " ".join(filter(None, [brief.values["subject"], brief.values["question"]]))
    values = {**brief.values, "question": question}
    brief = replace(brief, prompt="lesson", values=values, narrowed=narrowed)
    return _in_their_words(brief) if experience.is_correction else brief


def _in_their_words(brief: Brief[Reflection]) -> Brief[Reflection]:
    """Left to restate a correction, it drops a condition or changes a number."""
    value = brief.values["correct_answer"]

    def correct(reply: Reflection) -> Reflection:
        if (start := reply.key_insight).endswith(", answer"):
            lesson = f"{start} from this: {value}" if is_prose(value) else f"{start} {value}"
            reply = reply.model_copy(update={"key_insight": lesson})
        return brief.correct(reply)

    narrowed = {**brief.narrowed, "key_insight": schema.situation()}
    return replace(brief, narrowed=narrowed, correct=correct)


def tags_from_label(bullets: list[Bullet], experience: Experience) -> list[BulletTag]:
    """Its own tags and citations go to whichever bullet comes first."""
    naming = [bullet for bullet in bullets if says(bullet.content, experience.answer)]
    if experience.was_right is None or needs_method(experience):  # a method names no answer
        return []
    if experience.was_right:
        agreeing = (b for b in bullets if says(b.content, experience.correct_answer or ""))
        return [BulletTag(id=bullet.id, tag="helpful") for bullet in agreeing][:1]
    # A true lesson served for the wrong question is the search's fault, and not the lesson's.
    question = text_key(experience.whole_task)
    return [
        BulletTag(id=bullet.id, tag="harmful")
        for bullet in naming
        if any(text_key(source.question) == question for source in bullet.sources)
    ]


def fit_curation(
    brief: Brief[DeltaBatch], experience: Experience, reflection: Reflection
) -> Brief[DeltaBatch]:
    """It may only add: allowed to rewrite, it overwrites good bullets with unrelated lessons."""
    known = reflection.key_insight if experience.correct_answer else _seen_to_work(experience)
    if known is not None:  # asked, it copies the lesson or spoils it
        lesson = DeltaOperation(type="ADD", section=DEFAULT_SECTION, content=known)
        return replace(brief, known_reply=DeltaBatch(operations=[lesson] if known else []))
    is_backed = any(b.evidence != "self-judged" for b in brief.bullets if b.id in experience.served)
    if not experience.feedback and (is_backed or not reflection.error_identification.strip()):
        # Unchecked, it restates the answer, or argues with a lesson that a person taught.
        return replace(brief, known_reply=DeltaBatch(operations=[]))
    is_praise = experience.was_right and not (experience.feedback and experience.feedback.comment)
    if is_praise and any(tag.tag == "helpful" for tag in reflection.bullet_tags):
        # The bullet that helped has its tag, and would only be written out again.
        return replace(brief, known_reply=DeltaBatch(operations=[]))
    add = schema.record(
        type=schema.one_of(["ADD"]),
        section=schema.one_of([DEFAULT_SECTION]),
        content=schema.lesson(None),
    )
    narrowed = {
        **brief.narrowed,
        "reasoning": schema.text(100),
        "operations": schema.list_of(add, 1, int(experience.was_right is False)),
    }
    return replace(brief, narrowed=narrowed, correct=lambda reply: brief.correct(_finished(reply)))


def _seen_to_work(experience: Experience) -> str | None:
    """The lesson from a mended command. Empty if nothing mended it, since it would guess."""
    feedback = experience.feedback
    comment = feedback.comment if feedback and feedback.source == "judge" else None
    last = (comment or "").rpartition("\n")[2]
    if last.startswith(MENDED):
        return last.removeprefix(MENDED)
    return "" if last == UNMENDED else None


def _finished(reply: DeltaBatch) -> DeltaBatch:
    """Without the sentence that the limit on a lesson's length broke off."""

    def whole(lesson: str) -> str:
        is_cut = len(lesson.partition(", ")[2]) == schema.ACTION_CHARS and lesson[-1] != "."
        return lesson[: lesson.rindex(". ") + 1] if is_cut and ". " in lesson else lesson

    operations = [
        op.model_copy(update={"content": op.content and whole(op.content)})
        for op in reply.operations
    ]
    return reply.model_copy(update={"operations": operations})
