"""`Ace`: a playbook for any agent, in three verbs."""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from ace_agent.core import CLOSING_SECONDS, Core, agent_settings
from ace_agent.learning.feedback import FeedbackReceipt, make_feedback
from ace_agent.learning.recording import Recording, RecordReceipt
from ace_agent.schemas.served import Selection
from ace_agent.settings import LearnMode, load_settings

T = TypeVar("T")


class Ace:
    """Serves a playbook to an agent, records its turns, and learns from them afterwards.

    Args:
        playbook: Its name. By default `ACE_PLAYBOOK`.
        review: Hold new lessons for approval. By default `ACE_REVIEW`.
        learn: `inline`, `background` or `off`. By default `ACE_LEARN`, or else `background`.

    Make one and share it: it is safe across threads and event loops. Each method blocks, and has
    an async twin whose name starts with `a`. A wrong setting or argument is an `AceError`. A store
    that is down never fails `select` or `record`.
    """

    def __init__(
        self,
        playbook: str | None = None,
        *,
        review: bool | None = None,
        learn: LearnMode | None = None,
    ) -> None:
        self._core = Core(agent_settings(playbook=playbook, review=review, learn=learn))
        self._core.check_setup()

    def select(
        self,
        task: str,
        *,
        session_id: str | None = None,
        user_id: str | None = None,
        afresh: bool = False,
    ) -> Selection:
        """Choose the lessons for a turn. No language model is called.

        Within a session, what was served stays and `added` holds only what is new: put that at the
        start of the user's newest message. After compacting the conversation, pass `afresh=True`.
        """
        return self._core.select(task, session_id=session_id, user_id=user_id, afresh=afresh)

    def record(
        self,
        id: str,
        *,
        answer: str | None = None,
        messages: Iterable[Any] | None = None,
        error: str | BaseException | None = None,
        tools: Sequence[Any] | None = None,
        tokens: int | None = None,
    ) -> RecordReceipt:
        """Say what the agent did in the turn with this selection's id. A repeat counts once.

        `messages` are in OpenAI's chat form, and may be the whole conversation. `tools` are those
        that the model was offered, in the same form. `tokens` is what the turn used, for
        `ace impact`. An unknown id is a `LookupError`.
        """
        receipt = self._record(id, answer, messages, error, tools, tokens)
        self._learn_from(receipt.id)
        return receipt

    def feedback(
        self,
        id: str | None = None,
        *,
        session_id: str | None = None,
        user_id: str | None = None,
        correct_answer: str | None = None,
        score: float | None = None,
        comment: str | None = None,
    ) -> FeedbackReceipt:
        """Say how a recorded turn went, or the latest of a session. `score` is from 0 to 1.

        An unknown id or session is a `LookupError`.
        """
        receipt = self._feedback(id, session_id, user_id, correct_answer, score, comment)
        self._learn_from(receipt.invocation_id)
        return receipt

    def drain(self) -> int:
        """Learn from everything that is recorded, now. Returns how many experiences failed."""
        return run_to_end(self.adrain())

    def close(self) -> None:
        """Give learning a moment to finish. What is left stays queued, for the next process."""
        self._core.close(CLOSING_SECONDS)

    async def aselect(
        self,
        task: str,
        *,
        session_id: str | None = None,
        user_id: str | None = None,
        afresh: bool = False,
    ) -> Selection:
        """`select`, for async code."""
        return await self._core.in_thread(
            self.select, task, session_id=session_id, user_id=user_id, afresh=afresh
        )

    async def arecord(
        self,
        id: str,
        *,
        answer: str | None = None,
        messages: Iterable[Any] | None = None,
        error: str | BaseException | None = None,
        tools: Sequence[Any] | None = None,
        tokens: int | None = None,
    ) -> RecordReceipt:
        """`record`, for async code."""
        receipt = await self._core.in_thread(
            self._record, id, answer, messages, error, tools, tokens
        )
        await self._core.learn_from(receipt.id)
        return receipt

    async def afeedback(
        self,
        id: str | None = None,
        *,
        session_id: str | None = None,
        user_id: str | None = None,
        correct_answer: str | None = None,
        score: float | None = None,
        comment: str | None = None,
    ) -> FeedbackReceipt:
        """`feedback`, for async code."""
        receipt = await self._core.in_thread(
            self._feedback, id, session_id, user_id, correct_answer, score, comment
        )
        await self._core.learn_from(receipt.invocation_id)
        return receipt

    async def adrain(self) -> int:
        """`drain`, for async code."""
        return await self._core.drain()

    async def aclose(self) -> None:
        """`close`, for async code."""
        await asyncio.to_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _record(
        self,
        id: str,
        answer: object,
        messages: object,
        error: object,
        tools: object,
        tokens: object,
    ) -> RecordReceipt:
        playbook = self._core.settings.playbook
        return self._core.runs.record(
            Recording.of(id, playbook, answer, messages, error, tools, tokens)
        )

    def _feedback(
        self, id: str | None, session_id: str | None, user_id: str | None, *judgement: object
    ) -> FeedbackReceipt:
        playbook = self._core.settings.playbook
        return self._core.feedback(
            make_feedback(*judgement), id, session_id=session_id, user_id=user_id, playbook=playbook
        )

    def _learn_from(self, invocation_id: str) -> None:
        if self._core.learns_inline:
            run_to_end(self._core.learn_from(invocation_id))
        else:
            self._core.background.wake()


def feedback(
    invocation_id: str | None = None,
    *,
    session_id: str | None = None,
    user_id: str | None = None,
    correct_answer: str | None = None,
    score: float | None = None,
    comment: str | None = None,
) -> FeedbackReceipt:
    """Say how a run went, or a session's latest, in any playbook of the store.

    `score` is from 0 (bad) to 1 (good). An unknown id is a `LookupError`. It blocks for a write to
    the store, and leaves the learning to a worker.
    """
    core, judgement = Core(load_settings()), make_feedback(correct_answer, score, comment)
    try:
        return core.feedback(judgement, invocation_id, session_id=session_id, user_id=user_id)
    finally:
        core.close()


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from sync code, even in a thread whose own event loop is running."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)
