"""The worker for one host's sessions, with the model that was chosen for them."""

from ace_agent.hooks.preferences import read_preferences as read_profile
from ace_agent.integrations.coding_agents.model import require_model, with_hosts_model
from ace_agent.learning.learners import Learners
from ace_agent.learning.worker import Listener, Worker
from ace_agent.settings import Settings
from ace_agent.store.queue import Queue

_LEASE_SECONDS = 45  # a laptop kills workers often, and the next one waits this long


def session_worker(
    settings: Settings,
    host: str,
    queue: Queue,
    *,
    listener: Listener = lambda work, outcome: None,
    may_download: bool = False,
) -> Worker:
    """Raises `ModelError` if no model may read the transcripts."""
    profile = read_profile(settings.home, host)
    settings = with_hosts_model(settings, profile)
    require_model(settings, profile, may_download=may_download)
    # In order, so that the Curator of a later piece sees what an earlier one taught.
    pace = {"worker_concurrency": 1, "lease_seconds": min(settings.lease_seconds, _LEASE_SECONDS)}
    learners = Learners(settings.model_copy(update=pace))
    return Worker(learners, queue.of_sessions(host), listener=listener)
