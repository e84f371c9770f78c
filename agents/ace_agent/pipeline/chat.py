"""What a chat command works with."""

from dataclasses import dataclass

from google.adk.sessions import Session

from ace_agent.learning.learner import Learner
from ace_agent.store.playbooks import StoredPlaybook
from ace_agent.sub_agents.turn import Turn


@dataclass(frozen=True)
class Chat:
    learner: Learner
    session: Session
    turn: Turn

    @property
    def playbook(self) -> StoredPlaybook:
        return self.learner.resources.playbook
