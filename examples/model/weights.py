"""Convert a SmolLM2 checkpoint from Hugging Face to the one-file format that llama-server loads."""

import json
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import snapshot_download

_EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0
_SETTINGS = {
    gguf.GGUFWriter.add_context_length: "max_position_embeddings",
    gguf.GGUFWriter.add_block_count: "num_hidden_layers",
    gguf.GGUFWriter.add_embedding_length: "hidden_size",
    gguf.GGUFWriter.add_feed_forward_length: "intermediate_size",
    gguf.GGUFWriter.add_head_count: "num_attention_heads",
    gguf.GGUFWriter.add_head_count_kv: "num_key_value_heads",
    gguf.GGUFWriter.add_rope_freq_base: "rope_theta",
    gguf.GGUFWriter.add_layer_norm_rms_eps: "rms_norm_eps",
}


def convert(repository: str, target: Path) -> None:
    checkpoint = Path(snapshot_download(repository, allow_patterns=["*.json", "*.safetensors"]))
    config = json.loads((checkpoint / "config.json").read_bytes())
    unfinished = target.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, arch="llama")
    for add, key in _SETTINGS.items():
        add(writer, config[key])
    _add_tokenizer(writer, checkpoint)
    _add_tensors(writer, checkpoint, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(target)


def _add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer)


def _add_tensors(writer: gguf.GGUFWriter, checkpoint: Path, config: dict) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for key, stored in safetensors.deserialize((checkpoint / "model.safetensors").read_bytes()):
        raw = np.frombuffer(stored["data"], np.uint8)
        values = gguf.dequantize(raw, gguf.GGMLQuantizationType[stored["dtype"]])
        values = values.reshape(stored["shape"])
        if key.endswith(("q_proj.weight", "k_proj.weight")):
            values = values[_rotary_order(len(values), head_size)]
        name = names.get_name(key.removesuffix(".weight")) + ".weight"
        if values.ndim > 1:
            writer.add_tensor(name, gguf.quantize(values, _EIGHT_BIT), raw_dtype=_EIGHT_BIT)
        else:
            writer.add_tensor(name, values)


def _rotary_order(rows: int, head_size: int) -> list[int]:
    """The checkpoint pairs row i of a head with row i + half; llama.cpp wants pairs adjacent."""
    half = head_size // 2
    firsts = (head + row for head in range(0, rows, head_size) for row in range(half))
    return [row for first in firsts for row in (first, first + half)]
