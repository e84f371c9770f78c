"""Text to vectors, by the model that the settings name. Nothing here imports ADK."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ace_agent.errors import ModelError, one_line
from ace_agent.models import faults
from ace_agent.models.choice import (
    DEFAULT_EMBEDDINGS,
    ModelChoice,
    choose_embeddings,
    google_login,
)
from ace_agent.schemas.text import clip
from ace_agent.settings import Settings

logger = logging.getLogger(__name__)

Vector = NDArray[np.float32]
_Client = Callable[[Sequence[str]], Sequence[Any]]

_BATCH = 64
_MAX_CHARS = 2_000
_TIMEOUT_SECONDS = 15
_REST_SECONDS = 30
_GEMINI_DIMENSIONS = 768
_NOT_LATIN = re.compile(r"[^\W\d_\x00-\u024f]")


class Embedder:
    """After a failure it rests, so that an outage costs one wait and not one per question."""

    def __init__(self, choice: ModelChoice) -> None:
        self.choice = choice
        self.identity = f"{choice.name} {choice.base_url or ''}"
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

    def embed(self, texts: Sequence[str]) -> Vector:
        """A unit vector per text, or a `ModelError`."""
        try:
            client, rows = self._connect(), []
            for start in range(0, len(texts), _BATCH):
                rows += list(client([clip(t, _MAX_CHARS) for t in texts[start : start + _BATCH]]))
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
        vector: Vector = self.embed([text])[0]
        return vector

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
            if self.choice.is_embedded
            else faults.explain(error, self.choice)
        )
        problem += " Keywords serve alone; ACE_EMBEDDINGS=none makes that the setting."
        if problem != self._problem:
            logger.warning("%s", problem)
        self._problem, self._resting_until = problem, time.monotonic() + _REST_SECONDS
        return ModelError(problem)


@cache
def _shared(choice: ModelChoice) -> Embedder:
    return Embedder(choice)


def _connect(choice: ModelChoice) -> _Client:
    if choice.is_embedded:
        from ace_agent.models.local.embedder import OnnxEmbedder

        return OnnxEmbedder(choice.model)
    return _gemini(choice) if choice.provider == "gemini" else _openai(choice)


def _gemini(choice: ModelChoice) -> _Client:
    from google.genai import Client, types

    options = types.HttpOptions(base_url=choice.base_url, timeout=_TIMEOUT_SECONDS * 1000)
    client = Client(http_options=options, **google_login(choice))
    config = types.EmbedContentConfig(output_dimensionality=_GEMINI_DIMENSIONS)

    def embed(texts: Sequence[str]) -> list[Any]:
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

    own_key = os.environ.get("OPENAI_API_KEY") if choice.provider == "openai" else None
    client = OpenAI(
        base_url=choice.base_url,
        api_key=choice.api_key or own_key or "none",
        timeout=_TIMEOUT_SECONDS,
        max_retries=1,
    )

    def embed(texts: Sequence[str]) -> list[Any]:
        reply = client.embeddings.create(
            model=choice.model, input=list(texts), encoding_format="float"
        )
        return [item.embedding for item in sorted(reply.data, key=lambda item: item.index or 0)]

    return embed
