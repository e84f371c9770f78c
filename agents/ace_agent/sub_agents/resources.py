"""What the roles and the steps between them share."""

from ace_agent.models.choice import choose_model, token_budget
from ace_agent.models.endpoint import Endpoint
from ace_agent.prompts import Prompts
from ace_agent.retrieval.retriever import Retriever
from ace_agent.settings import ROLES, Settings
from ace_agent.store.playbooks import StoredPlaybook


class Resources:
    """Cheap to make: the database opens and the models connect on first use."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.prompts = Prompts(settings.prompts_dir)
        self.playbook = StoredPlaybook.of(settings)
        self.token_budget = token_budget(settings)
        self.retriever = Retriever(self.playbook, settings)
        choices = {role: choose_model(settings, role) for role in ROLES}
        shared = {choice: Endpoint(choice, settings) for choice in choices.values()}
        self.endpoints = {role: shared[choice] for role, choice in choices.items()}
