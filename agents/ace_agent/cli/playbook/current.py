"""The playbook that a command works on, and how its bullets and changes are printed."""

import copy
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from ace_agent.base.projects import Project
from ace_agent.base.text import count
from ace_agent.cli.terminal import note, say, say_json
from ace_agent.errors import InputError
from ace_agent.playbook import render
from ace_agent.playbook.changes import Change, diff_text
from ace_agent.schemas.bullet import Bullet
from ace_agent.selection.budget import over_budget, pins_left_out, pins_warning, served_budget
from ace_agent.selection.retriever import Retriever
from ace_agent.settings import load_settings
from ace_agent.store.commit import Commit
from ace_agent.store.playbooks import StoredPlaybook

_DIFF_SHOWN = 20


class CurrentPlaybook:
    """The playbook that --playbook or the settings name, with its settings and its index."""

    def __init__(self, playbook: str | None) -> None:
        self.settings = load_settings(playbook=playbook)
        self.stored = StoredPlaybook.of(self.settings)
        self.retriever = Retriever(self.stored, self.settings)

    def sibling(self, name: str) -> Self:
        """Another playbook of the same store, whose name need not be one that a user may type."""
        other = copy.copy(self)
        other.stored = StoredPlaybook(self.stored.database, name, self.stored.scoring)
        other.retriever = Retriever(other.stored, self.settings)
        return other

    def mention_project(self) -> None:
        """For someone who is in a project, and has named no playbook: they may mean its own."""
        if self.settings.overrides_project:
            return
        project = Project(self.settings.home, Path.cwd())
        theirs = self.sibling(project.playbook).stored.head().active
        if theirs or ((project.top / ".git").exists() and not self.stored.head().active):
            note(
                f"This is the playbook {self.stored.name}. The project here has its own, with "
                f"{count(theirs, 'bullet')}: add `--playbook .` for that."
            )

    def bullet(self, bullet_id: str) -> Bullet:
        found = self.stored.get([bullet_id], include_inactive=True)
        if not found:
            raise InputError(f"The playbook {self.stored.name} has no bullet {bullet_id[:60]}.")
        return found[0]

    def report(self, commit: Commit, as_json: bool) -> None:
        """Prints a commit's changes, and then what `finish` prints."""
        if as_json:
            say_json({"version": commit.version, "changes": changes_json(commit.changes)})
        elif not commit.changes:
            say("Nothing changed.")
        else:
            say_changes(commit.changes)
        self.finish(commit)

    def finish(self, commit: Commit) -> None:
        """Says how to undo a commit, and warns of bullets that exceed the token budget."""
        if not commit.changes:
            return
        # An edit that only counts a vote is not one for `undo`.
        is_edit = self.stored.history.latest_edit() == commit.version
        undo = f"ace playbook undo {commit.version} --playbook {shlex.quote(self.stored.name)}"
        note(f"Now version {commit.version}." + (f" Undo: {undo}" if is_edit else ""))
        if (pinned := self.settings.version_served(self.stored.name)) is not None:
            note(f"Answers still use version {pinned}, which ACE_PLAYBOOK_VERSION names.")
        budget = served_budget(self.stored.head(), self.settings)
        for warning in over_budget(commit.changes, budget):
            note(warning)
        if any(change.after.pinned for change in commit.changes):
            self.warn_of_pins(budget)

    def warn_of_pins(self, budget: int) -> None:
        if left_out := pins_left_out(self.stored, budget):
            note(pins_warning(left_out, budget))


def say_changes(changes: Sequence[Change]) -> None:
    say(diff_text(changes[:_DIFF_SHOWN]))
    if more := len(changes[_DIFF_SHOWN:]):
        say(f"… and {more:,} more: `ace playbook diff` shows them all.")


def changes_json(changes: Iterable[Change]) -> list[dict[str, Any]]:
    return [
        {
            "kind": change.kind,
            "before": change.before and change.before.model_dump(mode="json"),
            "after": change.after.model_dump(mode="json"),
        }
        for change in changes
    ]


def say_bullets(stored: StoredPlaybook, bullets: Sequence[Bullet], as_json: bool) -> None:
    if as_json:
        say_json([bullet.model_dump(mode="json") for bullet in bullets])
        return
    contested = stored.contested()
    for bullet in bullets:
        record = render.record(bullet, contested)
        say(f"{render.bullet_line(bullet)}\n    {bullet.section}: {record}")
