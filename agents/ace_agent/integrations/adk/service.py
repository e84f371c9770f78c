"""What a plugin does with the store, without keeping its agent waiting for long."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ace_agent.errors import StoreError
from ace_agent.integrations.adk.host import LiveHosts
from ace_agent.learning.background import Background
from ace_agent.learning.learners import Learners
from ace_agent.learning.worker import Worker
from ace_agent.models.choice import DEFAULT_LOCAL, choose_model
from ace_agent.models.local.files import cached_file
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.settings import Settings
from ace_agent.store.queue import HEAD_START_SECONDS, Queue, Work
from ace_agent.store.spool import Spool

logger = logging.getLogger(__name__)

T = TypeVar("T")
_PATIENCE_SECONDS = 10
# After one time-out, so that an outage costs one long wait and not two for every run.
_IMPATIENCE_SECONDS, _IMPATIENT_FOR = 0.25, 30
_THREADS = 8


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.hosts = LiveHosts(settings.timeout_seconds * 5)
        self.learners = Learners(settings, self.hosts)
        self.prompts = self.learners.main.resources.prompts
        queue = Queue(self.learners.database, settings.playbook, offshoots=True)
        self.worker = Worker(self.learners, queue.without_sessions())
        self.background = Background.of(self.learners, queue, HEAD_START_SECONDS)
        self._spool = Spool(self.learners.database, settings.home)
        # Not the loop's own pool, which a store that hangs would take from the agent.
        self._threads = ThreadPoolExecutor(_THREADS, "ace-store")
        self._impatient_until = 0.0
        is_trial = choose_model(settings, "reflector").name == DEFAULT_LOCAL and not settings.model
        is_missing = is_trial and not cached_file(
            DEFAULT_LOCAL.removeprefix("local/"), settings.home
        )
        if is_missing and settings.in_process_worker and settings.learn != "off":
            logger.warning(
                "ACE learns with its trial model, a 3.4 GB download. Set ACE_MODEL to choose one."
            )

    async def select(self, playbook: str, task: str) -> list[Bullet]:
        def select() -> list[Bullet]:
            resources = self.learners.of(playbook).resources
            return resources.retriever.select(task, resources.token_budget)

        try:
            return await self._in_time(select)
        except StoreError as error:
            logger.warning("Answering without the playbook. %s", error)
            return []

    async def record(self, playbook: str, experience: Experience) -> Work | None:
        """Durably: in the store, or else on this machine's disk until the store is back."""
        try:
            return await self._in_time(
                lambda: self.learners.of(playbook).resources.record(experience)
            )
        except StoreError as error:
            logger.warning("The run is kept on disk for now. %s", error)
            await asyncio.to_thread(self._spool.put, playbook, experience)
            self.background.wake()
            return None

    async def _in_time(self, act: Callable[[], T]) -> T:
        self.background.give_way()
        is_patient = time.monotonic() > self._impatient_until
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS if is_patient else _IMPATIENCE_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._threads, act)
        except TimeoutError:
            self._impatient_until = time.monotonic() + _IMPATIENT_FOR
            raise StoreError(f"{self.learners.database} did not answer in time.") from None
