"""Holding an experience while it is learned from, and handing it back if that fails."""

import asyncio
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from ace_agent import telemetry
from ace_agent.errors import AceError, CapError, QuotaError, StoreError
from ace_agent.learning.commit import Outcome
from ace_agent.learning.cost import Spender, spender
from ace_agent.schemas.experience import Priority
from ace_agent.settings import Settings
from ace_agent.store.database import Database
from ace_agent.store.queue import Queue, Work
from ace_agent.store.spending import refund, seconds_until_reset

logger = logging.getLogger(__name__)


class Lease:
    def __init__(self, work: Work, database: Database, settings: Settings) -> None:
        self.work = work
        self._spender = Spender(is_feedback=work.experience.priority == Priority.FEEDBACK)
        self._database, self._queue, self._settings = database, Queue(database), settings
        self._renewed_at = time.monotonic()
        self._released = threading.Lock()  # taken once: a second release could end a rival's lease

    @contextmanager
    def held(self) -> Iterator[None]:
        """Renews the lease meanwhile. If the block is cancelled, the work is handed back."""
        renewing, outer = asyncio.create_task(self._renew()), spender.get()
        spender.set(self._spender)  # with no token, since ADK may end the block in another context
        try:
            yield
        except (asyncio.CancelledError, GeneratorExit):
            self.abandon()
            raise
        finally:
            spender.set(outer)
            renewing.cancel()

    async def give_up(self, error: AceError) -> Outcome:
        """Queue the work again. Each failure of its own makes its next attempt wait longer."""
        outcome, wait = Outcome(error=error), self._settings.learn_retry_seconds
        is_its_fault = not outcome.must_wait
        if is_its_fault:
            wait *= 4 ** min(self.work.attempts - 1, 4)
        elif isinstance(error, QuotaError):
            wait = error.retry_seconds
        elif isinstance(error, CapError):
            wait = seconds_until_reset()
        await asyncio.to_thread(self._release, str(error), wait, is_its_fault, outcome.is_stalled)
        telemetry.count_failure("learning", error)
        logger.warning("Learning failed. %s", error)
        return outcome

    def abandon(self) -> None:
        """Hand the work back with no attempt counted, so that a retry need not wait."""
        release = partial(self._release, "Learning was cut short.", 0, False)
        try:
            asyncio.get_running_loop().run_in_executor(None, release)
        except RuntimeError:  # Python is exiting, and starts no more threads
            release()

    def _release(self, reason: str, wait: float, counts: bool, is_stalled: bool = False) -> None:
        if not self._released.acquire(blocking=False):
            return
        with suppress(StoreError):  # the lease runs out by itself
            self._queue.release(
                self.work.key,
                self.work.attempts,
                reason,
                wait=wait,
                counts=counts,
                is_stalled=is_stalled,
            )
            if is_stalled and self._spender.last_tokens:
                refund(self._database, self._spender.last_tokens)

    async def _renew(self) -> None:
        seconds = self._settings.lease_seconds
        while seconds > 0:  # a training fork needs no lease
            await asyncio.sleep(self._renewed_at + max(seconds / 3, 0.1) - time.monotonic())
            self._renewed_at = time.monotonic()
            with suppress(StoreError):
                await asyncio.to_thread(self._queue.renew, self.work, seconds)
