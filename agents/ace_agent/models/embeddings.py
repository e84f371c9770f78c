"""Turns texts into vectors with the model that the settings name. Nothing here imports ADK."""

import ctypes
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
from ace_agent.models.local.files import onnx_files
from ace_agent.models.local.server import thread_count
from ace_agent.settings import Settings

logger = logging.getLogger(__name__)

Vector = NDArray[np.float32]
_Client = Callable[[Sequence[str], bool], Sequence[Any]]  # the texts, and whether they are queries

_BATCH = 64
_MAX_CHARS = 2_000
_TIMEOUT_SECONDS = 15
_PAUSE_SECONDS = 30
_TRIES, _LONGEST_WAIT = 3, 3  # a question may be waiting, and keywords can serve it
_GEMINI_DIMENSIONS = 768
_ONNX_MAX_TOKENS = 256
_NOT_LATIN = re.compile(r"[^\W\d_\x00-\u024f]")


class Embedder:
    """Embeds texts with one model.

    After a failure it fails at once for a while, so that an outage costs one wait and not one per
    question.
    """

    def __init__(self, choice: ModelChoice) -> None:
        self.choice = choice
        self.identity = f"{choice.name} {choice.base_url or ''}"
        if choice.provider == "gemini":  # its vectors depend on the task that they are made for
            self.identity += " for retrieval"
        self.embed_query = lru_cache(maxsize=256)(self._embed_one)
        self._client: _Client | None = None
        self._lock = threading.Lock()
        self._problem, self._paused_until = "", 0.0

    @staticmethod
    def of(settings: Settings) -> "Embedder | None":
        """Returns the process's embedder for these settings, or None if embeddings are off."""
        choice = choose_embeddings(settings)
        return _shared(choice) if choice else None

    def understands(self, text: str) -> bool:
        """Tells whether the model can embed the text. The default one knows only Latin script."""
        if text.isascii() or self.choice.name != DEFAULT_EMBEDDINGS:
            return bool(text.strip())
        return len(_NOT_LATIN.findall(text)) < len(text) / 5

    def embed(self, texts: Sequence[str], *, are_queries: bool = False) -> Vector:
        """Returns one unit vector per text, or raises `ModelError`."""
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
            raise self._pause_after(error) from error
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
            if time.monotonic() < self._paused_until:
                raise ModelError(self._problem)
            try:
                self._client = self._client or _connect(self.choice)
            except Exception as error:
                raise self._pause_after(error) from error
            return self._client

    def _pause_after(self, error: Exception) -> ModelError:
        problem = (
            f"Cannot load {self.choice.name} ({one_line(error, 160)})."
            if self.choice.provider == "local"
            else str(quotas.used_up(error, self.choice) or faults.explain(error, self.choice))
        )
        problem += " Keywords serve alone; ACE_EMBEDDINGS=none makes that the setting."
        if problem != self._problem:
            logger.warning("%s", problem)
        pause = max(_PAUSE_SECONDS, min(quotas.stated_wait(error) or 0, quotas.LONGEST_WAIT))
        self._problem, self._paused_until = problem, time.monotonic() + pause
        return ModelError(problem)


@cache
def _shared(choice: ModelChoice) -> Embedder:
    return Embedder(choice)


def _connect(choice: ModelChoice) -> _Client:
    if choice.provider == "local":
        return _onnx(choice.model)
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


def _onnx(source: str) -> _Client:
    """Loads a sentence-embedding model in ONNX form, to run in this process."""
    # Its uploader would report to Microsoft, and hang or crash a forked child at exit.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    weights, tokenizer_file = onnx_files(source)
    tokenizer = Tokenizer.from_file(str(tokenizer_file)).compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    options.log_severity_level = 3
    # Idle threads would otherwise spin, and take the cores from the language model.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(weights, options)
    # Never freed: at exit a forked child would wait for threads that only its parent has.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))
    inputs = [node.name for node in session.get_inputs()]

    def embed_one(text: str) -> Vector:
        encoding = tokenizer.encode(text, padding=None, truncation=Truncation(_ONNX_MAX_TOKENS))
        ids = np.array([encoding.ids], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        feed = {name: known.get(name, np.zeros_like(ids)) for name in inputs}
        output: Vector = session.run(None, feed)[0][0]
        return output.mean(axis=0) if output.ndim == 2 else output

    # One at a time: in a quantized model, a vector depends on the rest of its batch.
    return lambda texts, _: [embed_one(text) for text in texts]
