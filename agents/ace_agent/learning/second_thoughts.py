"""What feedback takes back of the earlier verdicts on the same run."""

from contextlib import suppress

from ace_agent.errors import RuleError
from ace_agent.playbook.playbook import TAGS, Playbook
from ace_agent.schemas.bullet import Bullet, Tag
from ace_agent.schemas.experience import Experience
from ace_agent.store.history import LogEntry
from ace_agent.store.playbooks import StoredPlaybook

_COUNTED_BY = {"helpful": ("helpful",), "harmful": ("harmful", "doubted")}


class SecondThoughts:
    """Making one blocks."""

    def __init__(self, stored: StoredPlaybook, experience: Experience) -> None:
        self._stored, self._run = stored, experience.follows
        others = stored.experiences.feedback_on(self._run) if self._run else []
        ids = [other.id for other in others]
        earlier = others[: ids.index(experience.id)] if experience.id in ids else others
        self._other_feedback = [i for i in ids if i != experience.id]
        false = [other.id for other in earlier if experience.overrules(other)]
        false += [self._run] if self._run and experience.was_right is False else []
        self._false = set(false)
        self.disproved = [e for e in self._entries(false[::-1]) if e.reason == "curation"]

    def withdraw_tags(self, playbook: Playbook, bullet: Bullet, tag: Tag) -> None:
        """Make room for `tag`. One run's feedback counts once, and overrules self-judgement."""
        if self._run is None or tag == "neutral":
            return
        counters = {name: getattr(bullet, name) for name in (*TAGS, "doubted")}
        agreeing = () if self._other_feedback else _COUNTED_BY[tag]
        for entry in self._entries([self._run, *self._other_feedback]):
            if entry.bullet_id == bullet.id and entry.reason == "reflection":
                for name in (entry.after.keys() & counters.keys()).difference(agreeing):
                    counters[name] -= entry.after[name] - entry.before[name]
        playbook.amend_bullet(bullet, **{name: max(0, n) for name, n in counters.items()})

    def undo_lessons(self, playbook: Playbook) -> None:
        """What was drawn from a false verdict falls with it."""
        for entry in self.disproved:
            with suppress(RuleError):  # the bullet has moved on since
                self._undo(playbook, entry)

    def _undo(self, playbook: Playbook, entry: LogEntry) -> None:
        bullet = playbook.require_bullet(entry.bullet_id)
        if bullet.pinned or bullet.content != entry.after.get("content"):
            return
        if entry.experience_id == self._run:
            has_other_backing = bullet.evidence != "self-judged"
            note = "self-judged, from an answer that was wrong"
        else:
            is_shared = any(source.experience_id not in self._false for source in bullet.sources)
            has_other_backing = is_shared and entry.kind == "add"
            note = "from feedback that was overruled"
        if has_other_backing:
            return
        if entry.kind == "add":
            playbook.remove_bullet(bullet.id, status="retired", note=note)
        else:
            playbook.update_bullet(bullet.id, entry.before["content"])

    def _entries(self, ids: list[str]) -> list[LogEntry]:
        return [entry for i in ids for entry in self._stored.history.of_experience(i)]
