"""Text to vectors, by the model that the settings name. Nothing here imports ADK."""

import logging
import re
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from ace_agent.base.text import clip, one_line
from ace_agent.errors import ModelError
from ace_agent.models import faults, quotas
from ace_agent.models.choice import (
    DEFAULT_EMBEDDINGS,
    ModelChoice,
    choose_embeddings,
    google_login,
)
from ace_agent.models.clients.access import openai_arguments, openai_key
from ace_agent.settings import Settings

logger = logging.getLogger(__name__)

Vector = NDArray[np.float32]
_Client = Callable[[Sequence[str], bool], Sequence[Any]]  # the texts, and whether they are queries

_BATCH = 64
_MAX_CHARS = 2_000
_TIMEOUT_SECONDS = 15
_REST_SECONDS = 30
_TRIES, _LONGEST_WAIT = 3, 3  # a question may be waiting, and keywords can serve it
_GEMINI_DIMENSIONS = 768
_NOT_LATIN = re.compile(r"[^\W\d_\x00-\u024f]")


class Embedder:
    """After a failure it rests, so that an outage costs one wait and not one per question."""

    def __init__(self, choice: ModelChoice) -> None:
        self.choice = choice
        self.identity = f"{choice.name} {choice.base_url or ''}"
        if choice.provider == "gemini":  # its vectors depend on the task that they are made for
            self.identity += " for retrieval"
        self.embed_query = lru_cache(maxsize=256)(self._embed_one)
        self._client: _Client | None = None
        self._lock = threading.Lock()
        self._problem, self._resting_until = "", 0.0

    @staticmethod
    def of(settings: Settings) -> "Embedder | None":
        choice = choose_embeddings(settings)
        return _shared(choice) if choice else None

    def understands(self, text: str) -> bool:
        """The default model knows English. To it, all texts in another script look alike."""
        if text.isascii() or self.choice.name != DEFAULT_EMBEDDINGS:
            return bool(text.strip())
        return len(_NOT_LATIN.findall(text)) < len(text) / 5

    def embed(self, texts: Sequence[str], *, are_queries: bool = False) -> Vector:
        """A unit vector per text, or a `ModelError`."""
        try:
            client, rows = self._connect(), []
            for start in range(0, len(texts), _BATCH):
                batch = [clip(text, _MAX_CHARS) for text in texts[start : start + _BATCH]]
                rows += list(self._retrying()(client, batch, are_queries))
            vectors = np.array(rows, np.float32)
            if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
                raise ValueError("the reply is not one vector per text")
        except ModelError:
            raise
        except Exception as error:
            raise self._rest(error) from error
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
        return vectors

    def _embed_one(self, text: str) -> Vector:
        vector: Vector = self.embed([text], are_queries=True)[0]
        return vector

    def _retrying(self) -> Retrying:
        def is_brief(error: BaseException) -> bool:
            if "Timeout" in type(error).__name__ or quotas.used_up(error, self.choice):
                return False
            return faults.is_transient(error) and (quotas.stated_wait(error) or 0) <= _LONGEST_WAIT

        def wait(state: RetryCallState) -> float:
            error = state.outcome.exception() if state.outcome else None
            return quotas.stated_wait(error) or 0.25 * state.attempt_number

        stop = stop_after_attempt(_TRIES)
        return Retrying(retry=retry_if_exception(is_brief), wait=wait, stop=stop, reraise=True)

    def _connect(self) -> _Client:
        with self._lock:
            if time.monotonic() < self._resting_until:
                raise ModelError(self._problem)
            try:
                self._client = self._client or _connect(self.choice)
            except Exception as error:
                raise self._rest(error) from error
            return self._client

    def _rest(self, error: Exception) -> ModelError:
        problem = (
            f"Cannot load {self.choice.name} ({one_line(error, 160)})."
            if self.choice.provider == "local"
            else str(quotas.used_up(error, self.choice) or faults.explain(error, self.choice))
        )
        problem += " Keywords serve alone; ACE_EMBEDDINGS=none makes that the setting."
        if problem != self._problem:
            logger.warning("%s", problem)
        rest = max(_REST_SECONDS, min(quotas.stated_wait(error) or 0, quotas.LONGEST_WAIT))
        self._problem, self._resting_until = problem, time.monotonic() + rest
        return ModelError(problem)


@cache
def _shared(choice: ModelChoice) -> Embedder:
    return Embedder(choice)


def _connect(choice: ModelChoice) -> _Client:
    if choice.provider == "local":
        from ace_agent.models.local.embedder import OnnxEmbedder

        model = OnnxEmbedder(choice.model)
        return lambda texts, _: model(texts)
    return _gemini(choice) if choice.provider == "gemini" else _openai(choice)


def _gemini(choice: ModelChoice) -> _Client:
    from google.genai import Client, types

    options = types.HttpOptions(base_url=choice.base_url, timeout=_TIMEOUT_SECONDS * 1000)
    client = Client(http_options=options, **google_login(choice))

    def embed(texts: Sequence[str], are_queries: bool) -> list[Any]:
        config = types.EmbedContentConfig(output_dimensionality=_GEMINI_DIMENSIONS)
        if choice.model.startswith("gemini-embedding-2"):  # it takes the task in the text
            start = "task: search result | query: " if are_queries else "title: none | text: "
            texts = [start + text for text in texts]
        else:
            config.task_type = "RETRIEVAL_QUERY" if are_queries else "RETRIEVAL_DOCUMENT"
        # Vertex AI takes one text a request for Gemini's embedding models.
        groups = [[text] for text in texts] if client.vertexai else [texts]
        found: list[Any] = []
        for group in groups:
            contents: list[Any] = [types.UserContent(text) for text in group]
            reply = client.models.embed_content(
                model=choice.model, contents=contents, config=config
            )
            found += [embedding.values for embedding in reply.embeddings or []]
        return found

    return embed


def _openai(choice: ModelChoice) -> _Client:
    from openai import OpenAI

    arguments = openai_arguments(choice, choice.address.geturl(), openai_key(choice))
    client = OpenAI(**arguments, timeout=_TIMEOUT_SECONDS)

    def embed(texts: Sequence[str], _: bool) -> list[Any]:
        reply = client.embeddings.create(
            model=choice.model, input=list(texts), encoding_format="float"
        )
        return [item.embedding for item in sorted(reply.data, key=lambda item: item.index or 0)]

    return embed
