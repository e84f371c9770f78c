"""Noticing that an agent's run has raised, for which LangChain's middleware has no hook.

An error that passes through `wrap_model_call` may yet be retried by other middleware, and some
errors, such as the recursion limit, pass through none. Only a callback sees how the run ended.
Middleware cannot add one to its own graph, so this one is registered for the whole process.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp


class _FailureWatcher(BaseCallbackHandler):
    """It keeps the ids of running chains, and reads none of their inputs or outputs."""

    ignore_llm = ignore_chat_model = ignore_agent = ignore_retriever = True
    ignore_retry = ignore_custom_event = True

    def __init__(self) -> None:
        self.parents: dict[UUID | None, UUID | None] = {}
        self.listeners: dict[UUID, Callable[[Exception], None] | None] = {}

    def on_chain_start(
        self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **__: Any
    ) -> None:
        self.parents[run_id] = parent_run_id

    def on_chain_end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self.parents.pop(run_id, None)
        self.listeners.pop(run_id, None)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.parents.pop(run_id, None)
        listener = self.listeners.pop(run_id, None)
        # A cancelled run, an interrupt and a handoff are no failures.
        if listener and isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
            listener(error)


_watcher = _FailureWatcher()
register_configure_hook(ContextVar("ace_failures", default=_watcher), inheritable=True)


def on_failure(listener: Callable[[Exception], None] | None) -> None:
    """From inside a node: have its graph call this, and no earlier listener, if the run raises.

    The listener may block. In an async run it is called in a thread.
    """
    node = getattr(get_config().get("callbacks"), "parent_run_id", None)
    graph = _watcher.parents.get(node)
    if graph and graph in _watcher.parents:
        _watcher.listeners[graph] = listener
