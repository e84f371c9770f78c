"""A sentence-embedding model in ONNX form, run in this process."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from ace_agent.models.local.server import thread_count

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_MAX_TOKENS = 256


class OnnxEmbedder:
    def __init__(self, source: str) -> None:
        weights, tokenizer = _files(source)
        self._tokenizer = Tokenizer.from_file(str(tokenizer)).compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count()
        options.log_severity_level = 3
        # Idle threads would otherwise spin, and take the cores from the language model.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(weights, options)
        self._inputs = [node.name for node in self._session.get_inputs()]

    def __call__(self, texts: Sequence[str]) -> list[NDArray[np.float32]]:
        # One at a time: in a quantized model, a vector depends on the rest of its batch.
        return [self._embed(text) for text in texts]

    def _embed(self, text: str) -> NDArray[np.float32]:
        encoding = self._tokenizer.encode(text, padding=None, truncation=Truncation(_MAX_TOKENS))
        ids = np.array([encoding.ids], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        feed = {name: known.get(name, np.zeros_like(ids)) for name in self._inputs}
        output: NDArray[np.float32] = self._session.run(None, feed)[0][0]
        return output.mean(axis=0) if output.ndim == 2 else output


def _files(source: str) -> tuple[Path, Path]:
    folder = Path(source).expanduser()
    if not folder.is_dir():
        folder = _cached(source) or _download(source)
    weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
    if weights is None:
        raise FileNotFoundError(f"it has none of {', '.join(_WEIGHTS)}")
    return weights, folder / "tokenizer.json"


def _cached(repository: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    tokenizer = try_to_load_from_cache(repository, "tokenizer.json")
    folder = Path(tokenizer).parent if isinstance(tokenizer, str) else None
    return folder if folder and any((folder / name).is_file() for name in _WEIGHTS) else None


def _download(repository: str) -> Path:
    from huggingface_hub import list_repo_files

    from ace_agent.models.local.files import download

    names = list_repo_files(repository)
    weights = [name for name in _WEIGHTS if name in names][:1]
    return download(repository, ["tokenizer.json", *weights])[0].parent
