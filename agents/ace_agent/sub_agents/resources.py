"""What the roles and the steps between them share."""

import copy
import random
from pathlib import Path

from ace_agent.errors import StoreError
from ace_agent.models.choice import choose_model
from ace_agent.models.endpoint import Endpoint
from ace_agent.models.usage import Usage
from ace_agent.prompts import Prompts
from ace_agent.schemas.experience import Experience
from ace_agent.schemas.task import Task
from ace_agent.schemas.text import ERROR
from ace_agent.selection.retriever import Retriever
from ace_agent.settings import ROLES, Settings
from ace_agent.store.playbooks import StoredPlaybook
from ace_agent.store.queue import Work
from ace_agent.store.spending import spend


class Resources:
    """Cheap to make: the database opens and the models connect on first use."""

    def __init__(self, settings: Settings, index_folder: Path | None = None) -> None:
        self.settings = settings
        self.prompts = Prompts(settings.prompts_dir)
        self.playbook = StoredPlaybook.of(settings)
        self.retriever = Retriever(self.playbook, settings, index_folder)
        self.usage = Usage()
        choices = {role: choose_model(settings, role) for role in ROLES}
        shared = {choice: Endpoint(choice, settings, self.usage) for choice in choices.values()}
        self.endpoints = {role: shared[choice] for role, choice in choices.items()}

    @property
    def token_budget(self) -> int:
        capacity = self.endpoints["generator"].profile.capacity
        return self.settings.token_budget or capacity.playbook_tokens

    def for_playbook(self, name: str) -> "Resources":
        """With the same connections to the database and the models."""
        other = copy.copy(self)
        other.playbook = StoredPlaybook(self.playbook.database, name, self.playbook.scoring)
        other.retriever = Retriever(other.playbook, self.settings)
        return other

    def task(self) -> Task:
        """Blocks. A broken store is reported by the step that cannot do without it."""
        try:
            return self.playbook.head().task
        except StoreError:
            return Task()

    def record(self, experience: Experience) -> Work | None:
        """Blocks. Returns the work if it is the caller's to do now, and not a worker's."""
        settings, experiences = self.settings, self.playbook.experiences
        has_failed = experience.error or any(step.startswith(ERROR) for step in experience.steps)
        to_learn = (
            bool(experience.feedback or has_failed) or random.random() < settings.learn_sample
        )
        if to_learn and settings.learn == "inline":
            return experiences.record(experience, settings.lease_seconds)
        experiences.enqueue(experience, to_learn=to_learn)
        return None

    @property
    def has_daily_cap(self) -> bool:
        settings = self.settings
        return (settings.learn_calls_per_day, settings.learn_tokens_per_day) != (None, None)

    def spend(self, tokens: int) -> None:
        """Blocks. Counts a call that learning is about to make, or raises `CapError`."""
        spend(self.playbook.database, self.settings, tokens)
