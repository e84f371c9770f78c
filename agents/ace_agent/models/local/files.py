"""Finds, downloads and converts the files of the model that `local/REPO-OR-PATH` names."""

import os
import re
import sys
from pathlib import Path

from filelock import FileLock

from ace_agent.base.files import digest
from ace_agent.base.text import one_line
from ace_agent.errors import ModelError

_REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:[/:](.+))?")
_BESIDE_WEIGHTS = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)
_PREFERRED_QUANTS = ("q4_k_m", "q4_0", "q4", "q5", "q8")
_ONNX_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")


def cached_file(source: str, home: Path) -> Path | None:
    """Returns the model's GGUF file, or None if it needs a download or a conversion."""
    path = Path(source).expanduser()
    if path.is_file():
        return path
    if not path.is_dir() and (not _REPOSITORY.fullmatch(source) or _looks_like_file(source)):
        raise ModelError(f"local/{source} is neither a file nor a repository such as OWNER/NAME.")
    folder = _folder(source, home)
    ready = folder / "ready"
    found = folder / ready.read_text(encoding="utf-8") if ready.is_file() else None
    return found if found and found.is_file() else None


def model_file(source: str, home: Path) -> Path:
    """Returns the model's GGUF file, which it downloads and converts first if need be."""
    path = cached_file(source, home) or _prepare_once(source, home)
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ModelError(f"{path} is not a GGUF file.")
    return path


def _looks_like_file(source: str) -> bool:
    return source.endswith(".gguf") and source.count("/") == 1 and ":" not in source


def _folder(source: str, home: Path) -> Path:
    path = Path(source).expanduser()
    identity = str(path.resolve()) if path.is_dir() else source
    name = re.sub(r"[^A-Za-z0-9.]+", "-", source)[-60:].strip("-.")
    return home / "models" / f"{name}-{digest(identity, 8)}"


def _prepare_once(source: str, home: Path) -> Path:
    folder = _folder(source, home)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if path := cached_file(source, home):
                return path
            path = _prepare(source, folder)
            # Written last: whatever an interruption leaves behind is never taken for a model.
            (folder / "ready").write_text(os.path.relpath(path, folder), encoding="utf-8")
            return path
    except ModelError:
        raise
    except Exception as error:
        raise ModelError(
            f"Cannot fetch local/{source} ({one_line(error, 160)}). "
            "Check the name, the network and the disk, then try again."
        ) from error


def _prepare(source: str, folder: Path) -> Path:
    from huggingface_hub import list_repo_files

    from ace_agent.models.local.convert import check_convertible

    if (local := Path(source).expanduser()).is_dir():
        if ggufs := _choose_gguf([path.name for path in local.iterdir()], None):
            return local.resolve() / ggufs[0]
        return _convert(local, folder)
    match = _REPOSITORY.fullmatch(source)
    assert match
    repository, wanted = match.groups()
    names = list_repo_files(repository)
    if ggufs := _choose_gguf(names, wanted):
        return _download(repository, ggufs)[0]
    if wanted:
        raise ModelError(f"{repository} has no GGUF file that matches {wanted}.")
    check_convertible(_download(repository, ["config.json"])[0].parent)
    needed = [n for n in names if n in _BESIDE_WEIGHTS or re.fullmatch(r"model.*\.safetensors", n)]
    return _convert(_download(repository, needed)[0].parent, folder)


def _choose_gguf(names: list[str], wanted: str | None) -> list[str]:
    """Returns the best file, followed by its other shards if it is split."""
    ggufs = sorted(n for n in names if n.endswith(".gguf") and "mmproj" not in n)
    for part in [wanted] if wanted else [*_PREFERRED_QUANTS, ""]:
        if best := next((name for name in ggufs if part.lower() in name.lower()), None):
            return [name for name in ggufs if _unsharded(name) == _unsharded(best)]
    return []


def _unsharded(name: str) -> str:
    return re.sub(r"-\d{5}-of-\d{5}", "", name)


def _download(repository: str, names: list[str]) -> list[Path]:
    """Downloads into Hugging Face's cache, which shows progress and keeps only whole files."""
    from huggingface_hub import hf_hub_download

    plans = [hf_hub_download(repository, name, dry_run=True) for name in names]
    size = sum(plan.file_size or 0 for plan in plans if plan.will_download)
    if size > 1e6:
        amount = f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
        print(f"Downloading {repository} ({amount}). This happens once.", file=sys.stderr)
    return [Path(hf_hub_download(repository, name)) for name in names]


def _convert(weights: Path, folder: Path) -> Path:
    from ace_agent.models.local.convert import convert

    partial = folder / "model.partial"
    convert(weights, partial)
    with partial.open("r+b") as file:
        os.fsync(file.fileno())
    return partial.replace(folder / "model.gguf")


def onnx_files(source: str) -> tuple[Path, Path]:
    """Returns an embedding model's weights and tokenizer, which it downloads if need be."""
    folder = Path(source).expanduser()
    if not folder.is_dir():
        folder = _cached_onnx(source) or _download_onnx(source)
    weights = next((folder / name for name in _ONNX_WEIGHTS if (folder / name).is_file()), None)
    if weights is None:
        raise FileNotFoundError(f"it has none of {', '.join(_ONNX_WEIGHTS)}")
    return weights, folder / "tokenizer.json"


def _cached_onnx(repository: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    tokenizer = try_to_load_from_cache(repository, "tokenizer.json")
    folder = Path(tokenizer).parent if isinstance(tokenizer, str) else None
    return folder if folder and any((folder / name).is_file() for name in _ONNX_WEIGHTS) else None


def _download_onnx(repository: str) -> Path:
    from huggingface_hub import list_repo_files

    names = list_repo_files(repository)
    weights = [name for name in _ONNX_WEIGHTS if name in names][:1]
    return _download(repository, ["tokenizer.json", *weights])[0].parent
