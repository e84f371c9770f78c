"""Taking an experience through reflection and curation to a commit."""

import asyncio
import logging
from collections.abc import AsyncIterator
from weakref import WeakKeyDictionary

from ace_agent.errors import StoreError
from ace_agent.learning.commits import Outcome, StaleDelta, commit_delta, commit_tags
from ace_agent.playbook.changes import Change
from ace_agent.schemas.experience import Experience
from ace_agent.store.experiences import Work
from ace_agent.sub_agents.alone import run_alone
from ace_agent.sub_agents.curator import Curator
from ace_agent.sub_agents.reflector import Reflector
from ace_agent.sub_agents.resources import Resources
from ace_agent.sub_agents.turn import Turn

logger = logging.getLogger(__name__)

_RECURATIONS = 5


class Learner:
    """The chat runs the Reflector and the Curator itself, and calls `tag` and `settle`."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self._playbook = resources.playbook
        self._queues: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = (
            WeakKeyDictionary()
        )

    async def learn(self, work: Work) -> Outcome:
        """Learn from a leased experience, going on from where an earlier attempt stopped."""
        turn = Turn(experience=work.experience, reflection=work.reflection)
        tagged = []
        if turn.reflection is None:
            await run_alone(Reflector(resources=self.resources), turn)
            tagged = await self.tag(turn)
        await run_alone(Curator(resources=self.resources), turn)
        outcome = await self.settle(turn)
        outcome.changes[:0] = tagged
        return outcome

    async def retry_waiting(self) -> AsyncIterator[tuple[Experience, Outcome]]:
        """Try each waiting experience once, oldest first."""
        claim, lease = self._playbook.experiences.claim, self.resources.settings.lease_seconds
        failed: list[str] = []
        while work := await asyncio.to_thread(claim, lease, skip=failed):
            outcome = await self.learn(work)
            if outcome.failure:
                failed.append(work.experience.id)
            yield work.experience, outcome

    async def tag(self, turn: Turn) -> list[Change]:
        if turn.experience is None or turn.reflection is None or turn.failure:
            return []
        try:
            return await asyncio.to_thread(
                commit_tags, self.resources, turn.experience, turn.reflection
            )
        except StoreError as error:
            turn.failure = str(error)
            return []

    async def settle(self, turn: Turn) -> Outcome:
        """Commit the Curator's delta, or else release the experience for a retry."""
        try:
            if outcome := await self._commit(turn):
                return outcome
            await self._release(turn)
        except StoreError as error:
            # The lease runs out by itself.
            turn.failure = turn.failure or str(error)
        logger.warning("Learning failed. %s", turn.failure)
        return Outcome(failure=turn.failure)

    async def _commit(self, turn: Turn) -> Outcome | None:
        outcome = await self._try_commit(turn)
        if outcome or turn.failure:
            return outcome
        # One at a time: rivals for a bullet that all read it again would all collide again.
        async with self._queues.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            for _ in range(_RECURATIONS):
                await run_alone(Curator(resources=self.resources), turn)
                outcome = await self._try_commit(turn)
                if outcome or turn.failure:
                    return outcome
        turn.failure = "The Curator kept changing bullets that it had not seen as they now are."
        return None

    async def _try_commit(self, turn: Turn) -> Outcome | None:
        if turn.experience is None or turn.delta is None or turn.failure:
            turn.failure = turn.failure or "The Curator gave no reply."
            return None
        try:
            return await asyncio.to_thread(
                commit_delta, self.resources, turn.experience, turn.delta, turn.seen
            )
        except StaleDelta as stale:
            turn.must_see = list(dict.fromkeys([*turn.must_see, *stale.ids]))
            return None

    async def _release(self, turn: Turn) -> None:
        if turn.experience:
            release = self._playbook.experiences.release
            await asyncio.to_thread(release, turn.experience.id, turn.failure or "")
