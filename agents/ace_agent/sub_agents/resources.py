"""What the roles and the steps between them share."""

from pathlib import Path

from ace_agent.errors import StoreError
from ace_agent.models.choice import choose_model, token_budget
from ace_agent.models.endpoint import Endpoint
from ace_agent.models.usage import Usage
from ace_agent.prompts import Prompts
from ace_agent.retrieval.retriever import Retriever
from ace_agent.schemas.task import Task
from ace_agent.settings import ROLES, Settings
from ace_agent.store.playbooks import StoredPlaybook


class Resources:
    """Cheap to make: the database opens and the models connect on first use."""

    def __init__(self, settings: Settings, index_folder: Path | None = None) -> None:
        self.settings = settings
        self.prompts = Prompts(settings.prompts_dir)
        self.playbook = StoredPlaybook.of(settings)
        self.token_budget = token_budget(settings)
        self.retriever = Retriever(self.playbook, settings, index_folder)
        self.usage = Usage()
        choices = {role: choose_model(settings, role) for role in ROLES}
        shared = {choice: Endpoint(choice, settings, self.usage) for choice in choices.values()}
        self.endpoints = {role: shared[choice] for role, choice in choices.items()}

    def task(self) -> Task:
        """Blocks. A broken store is reported by the step that cannot do without it."""
        try:
            return self.playbook.head().task
        except StoreError:
            return Task()
