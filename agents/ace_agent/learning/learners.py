"""A learner for each playbook of a store."""

from functools import lru_cache

from ace_agent.learning.check import Rerunner
from ace_agent.learning.learner import Learner
from ace_agent.settings import Settings
from ace_agent.sub_agents.resources import Resources

_OPEN_PLAYBOOKS = 64  # each holds a few files open, and there may be one for every user


class Learners:
    """They share their connections to the database and the models."""

    def __init__(self, settings: Settings, agent: Rerunner | None = None) -> None:
        resources = Resources(settings)
        self.settings = settings
        self.database = resources.playbook.database
        self.main = Learner(resources, agent=agent)
        self._other = lru_cache(_OPEN_PLAYBOOKS)(
            lambda name: Learner(resources.for_playbook(name), agent=agent)
        )

    def of(self, playbook: str) -> Learner:
        return self.main if playbook == self.settings.playbook else self._other(playbook)
