"""What has been spent on models, and the limits on spending it."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ace_agent.errors import ModelError
from ace_agent.models.faults import status_of


@dataclass
class Usage:
    calls: int = 0
    tokens: int = 0
    max_calls: int | None = None
    is_capped: bool = False  # a call has been refused

    def count_call(self) -> None:
        if self.max_calls is not None and self.calls >= self.max_calls:
            self.is_capped = True
            raise ModelError(f"The cap of {self.max_calls:,} model calls is reached.")
        self.calls += 1


class Throttle:
    """After a 429, allows as many calls at once as the server was taking, then slowly more."""

    def __init__(self) -> None:
        self._allowed = math.inf
        self._running = 0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        # Polled, because callers may be on different event loops.
        while self._running + 1 > self._allowed:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        self._running += 1
        try:
            yield
            self._allowed += 0.25 / self._allowed
        except Exception as error:
            if status_of(error) == 429:
                self._allowed = max(1, min(self._allowed, self._running - 1))
            raise
        finally:
            self._running -= 1
