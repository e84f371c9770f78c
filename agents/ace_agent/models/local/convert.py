"""Converts the safetensors of SmolLM2 or SmolLM3 to a 4-bit GGUF file, without torch."""

import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track
from safetensors import safe_open

from ace_agent.errors import ModelError

# By model type and vocabulary size: llama.cpp's architecture, and its pre-tokenizer.
_FAMILIES = {
    ("llama", 49_152): (gguf.MODEL_ARCH.LLAMA, "smollm"),
    ("smollm3", 128_256): (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe"),
}


def check_convertible(folder: Path) -> dict[str, Any]:
    """Returns the model's configuration, or raises for a family that tokenizes differently."""
    config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
    if (config.get("model_type"), config.get("vocab_size")) not in _FAMILIES:
        raise ModelError(
            "Only SmolLM2 and SmolLM3 are converted from safetensors. "
            "Name a GGUF file or repository."
        )
    return config


def convert(folder: Path, target: Path) -> None:
    config = check_convertible(folder)
    architecture, pre_tokenizer = _FAMILIES[config["model_type"], config["vocab_size"]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    _add_shape(writer, config)
    _add_tokenizer(writer, folder, pre_tokenizer)
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for shard in sorted(folder.glob("model*.safetensors")):
        with safe_open(shard, framework="numpy") as tensors:
            for key in track(tensors.keys(), "Converting", console=Console(stderr=True)):
                name = names.get_name(key, try_suffixes=(".weight",))
                if name is None:
                    raise ModelError(f"Cannot convert the tensor {key}. Name a GGUF file instead.")
                _add_tensor(writer, name, tensors.get_tensor(key).astype(np.float32), config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0)


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, pre_tokenizer: str) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    added = tokenizer["added_tokens"]
    vocabulary: dict[str, int] = tokenizer["model"]["vocab"] | {
        t["content"]: t["id"] for t in added
    }
    # A reply leaves out control tokens, and must keep such tokens as <tool_call>.
    kind = gguf.TokenType
    kinds = {t["content"]: kind.CONTROL if t["special"] else kind.USER_DEFINED for t in added}
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, kind.NORMAL) for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
    writer.add_add_bos_token(False)


def _add_tensor(
    writer: gguf.GGUFWriter, name: str, weights: NDArray[np.float32], config: dict[str, Any]
) -> None:
    if weights.ndim == 1:
        writer.add_tensor(name, weights)
        return
    if name.endswith(("attn_q.weight", "attn_k.weight")):
        # llama.cpp rotates neighbouring pairs; transformers rotates the two halves of a head.
        heads = config["num_attention_heads" if "attn_q" in name else "num_key_value_heads"]
        halves = weights.reshape(heads, 2, -1, weights.shape[1])
        weights = halves.swapaxes(1, 2).reshape(weights.shape)
    # The embeddings double as the output layer, which suffers most from 4 bits.
    kinds = gguf.GGMLQuantizationType
    kind = kinds.Q8_0 if name == "token_embd.weight" else kinds.Q4_0
    writer.add_tensor(name, gguf.quants.quantize(weights, kind), raw_dtype=kind)
