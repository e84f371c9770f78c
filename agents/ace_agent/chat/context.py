"""What a chat command works with."""

from dataclasses import dataclass

from google.adk.sessions import Session

from ace_agent.base.files import digest
from ace_agent.core import Core
from ace_agent.learning.feedback import require_learning
from ace_agent.store.playbooks import StoredPlaybook


@dataclass
class CommandContext:
    core: Core
    session: Session
    invocation_id: str
    page: str | None = None  # the address of the playbook page
    asks: str | None = None  # the command that this turn asks the user to confirm
    learns: str | None = None  # the feedback whose result a later turn is to tell

    @property
    def awaiting(self) -> str | None:
        """The command that the turn before this one asked the user to confirm."""
        for event in reversed(self.session.events):
            if event.author != "user" and event.invocation_id != self.invocation_id:
                return (event.custom_metadata or {}).get("asks")
        return None

    @property
    def was_learning(self) -> str | None:
        """What the turn before this one had as `learns`."""
        ours = (e for e in reversed(self.session.events) if e.author == "StateInitializer")
        last = next((event for event in ours if event.invocation_id != self.invocation_id), None)
        return (last.custom_metadata or {}).get("learns") if last else None

    @property
    def playbook(self) -> StoredPlaybook:
        return self.core.stored

    @property
    def commit_key(self) -> str:
        """Marks what this conversation's commands change, for `/undo`."""
        return f"chat/{digest(ascii((self.session.user_id, self.session.id)), 32)}"

    def require_learning(self) -> None:
        require_learning(self.core.settings)

    @property
    def page_link(self) -> list[str]:
        return [f"[Open the playbook]({self.page})"] if self.page else []
