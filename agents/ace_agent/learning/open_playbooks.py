"""The playbooks that a process has in use. There may be one for every user, so few stay open."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ace_agent.selection.retriever import Retriever

if TYPE_CHECKING:
    from ace_agent.learning.learner import Learner

MOST_OPEN = 64


@dataclass
class OpenPlaybook:
    retriever: Retriever
    learner: "Learner | None" = None


class OpenPlaybooks:
    def __init__(self, open_one: Callable[[str], Retriever]) -> None:
        self._open_one = open_one
        self._open: OrderedDict[str, OpenPlaybook] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, name: str) -> OpenPlaybook:
        """The one that has been idle longest is closed, and not left to the garbage collector."""
        with self._lock:
            playbook = self._open.pop(name, None) or OpenPlaybook(self._open_one(name))
            self._open[name] = playbook
            idle = self._open.popitem(last=False)[1] if len(self._open) > MOST_OPEN else None
        if idle:
            idle.retriever.release()
        return playbook

    def close(self) -> None:
        """They can still be used."""
        with self._lock:
            playbooks = list(self._open.values())
        for playbook in playbooks:
            playbook.retriever.close()
