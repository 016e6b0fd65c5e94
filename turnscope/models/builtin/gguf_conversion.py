"""Converts SmolLM2, SmolVLM and MiniLM safetensors to GGUF, without PyTorch."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

QuantizationType = gguf.GGMLQuantizationType
_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "bert": gguf.MODEL_ARCH.BERT}
_UNUSED_TENSOR_PREFIXES = ("pooler.", "embeddings.position_ids")
_VISION_TENSOR_PREFIXES = ("model.vision_model.", "model.connector.")
_ROWS_PER_BLOCK = 256  # Keeps numpy's temporaries in the processor's cache.


def convert_to_gguf(source_directory: Path, output_path: Path, tensor_type: str) -> Iterator[tuple[int, int]]:
    """Write `output_path` from the files in `source_directory`, yielding the completed and total bytes of weights."""
    config = _read_json(source_directory / "config.json")
    config = config.get("text_config", config)
    architecture, layer_count = config["model_type"], config["num_hidden_layers"]
    writer = gguf.GGUFWriter(output_path, architecture)
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{tensor_type}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(layer_count)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    (_write_llama_metadata if architecture == "llama" else _write_bert_metadata)(writer, config, source_directory)

    name_map = gguf.get_tensor_name_map(_ARCHITECTURES[architecture], layer_count)
    tensors = {
        gguf_name.replace("text_model.", ""): tensor
        for gguf_name, tensor in _list_tensors(source_directory).items()
        if not gguf_name.startswith(_UNUSED_TENSOR_PREFIXES + _VISION_TENSOR_PREFIXES)
    }
    completed_bytes, total_bytes = 0, sum(tensor.data_range.size for tensor in tensors.values())
    for source_name, tensor in tensors.items():
        gguf_name = name_map.get_name(source_name, try_suffixes=(".weight", ".bias")) or source_name
        values = _load_float32(tensor)
        if source_name.endswith("q_proj.weight"):
            values = _interleave_rows(values, config["num_attention_heads"])
        elif source_name.endswith("k_proj.weight"):
            values = _interleave_rows(values, config["num_key_value_heads"])
        quantization = _select_quantization(gguf_name, values.ndim, gguf.GGMLQuantizationType[tensor_type])
        blocks = [
            gguf.quantize(values[offset : offset + _ROWS_PER_BLOCK], quantization)
            for offset in range(0, len(values), _ROWS_PER_BLOCK)
        ]
        writer.add_tensor(gguf_name, np.concatenate(blocks), raw_dtype=quantization)
        completed_bytes += tensor.data_range.size
        yield completed_bytes, total_bytes
    _write_file(writer)


def convert_projector(source_directory: Path, output_path: Path) -> None:
    """Write SmolVLM's image encoder, and its projection into the language model's embeddings, to `output_path`."""
    config = _read_json(source_directory / "config.json")
    vision_config = config["vision_config"]
    writer = gguf.GGUFWriter(output_path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_image_size(vision_config["image_size"])
    # Upstream scales each image up to 16 tiles, and a CPU takes seconds for each.
    writer.add_vision_preproc_image_size(vision_config["image_size"])
    writer.add_vision_patch_size(vision_config["patch_size"])
    writer.add_vision_embedding_length(vision_config["hidden_size"])
    writer.add_vision_feed_forward_length(vision_config["intermediate_size"])
    writer.add_vision_block_count(vision_config["num_hidden_layers"])
    writer.add_vision_head_count(vision_config["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(vision_config["layer_norm_eps"])
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    writer.add_vision_use_gelu(True)
    name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, vision_config["num_hidden_layers"])
    for source_name, tensor in _list_tensors(source_directory).items():
        if source_name.startswith(_VISION_TENSOR_PREFIXES):
            gguf_name = name_map.get_name(source_name, try_suffixes=(".weight", ".bias")) or source_name
            values = _load_float32(tensor)
            quantization = (
                QuantizationType.Q8_0 if values.ndim == 2 and "embd" not in gguf_name else QuantizationType.F32
            )
            writer.add_tensor(gguf_name, gguf.quantize(values, quantization), raw_dtype=quantization)
    _write_file(writer)


def _list_tensors(source_directory: Path) -> dict[str, LocalTensor]:
    with SafetensorsLocal(source_directory / "model.safetensors") as safetensors:
        return dict(safetensors)


def _write_file(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _write_llama_metadata(writer: gguf.GGUFWriter, config: dict[str, Any], source_directory: Path) -> None:
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])
    tokenizer = _read_json(source_directory / "tokenizer.json")
    token_ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    tokens = sorted(token_ids, key=token_ids.get)
    special_tokens = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special_tokens else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(source_directory, load_merges=True).add_to_gguf(writer, quiet=True)


def _write_bert_metadata(writer: gguf.GGUFWriter, config: dict[str, Any], source_directory: Path) -> None:
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_tokenizer_model("bert")
    tokens, token_types = [], []
    # WordPiece marks the inside of a word with ##, where llama.cpp marks its start. Its special ids default to BERT's.
    for token in (source_directory / "vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n"):
        is_special = token.startswith("[") and token.endswith("]")
        tokens.append(token if is_special else token[2:] if token.startswith("##") else f"▁{token}")
        token_types.append(gguf.TokenType.CONTROL if is_special else gguf.TokenType.NORMAL)
    writer.add_token_list(tokens)
    writer.add_token_types(token_types)


def _load_float32(tensor: LocalTensor) -> NDArray[np.float32]:
    tensor_bytes = np.asarray(tensor.mmap_bytes())
    if tensor.dtype == "BF16":  # The upper half of a float32.
        tensor_bytes = np.left_shift(tensor_bytes.view(np.uint16), 16, dtype=np.uint32)
    return tensor_bytes.view(np.float32).reshape(tensor.shape)


def _interleave_rows(rows: NDArray[np.float32], head_count: int) -> NDArray[np.float32]:
    """Reorder rows for RoPE: Transformers pairs the two halves of a head, and llama.cpp pairs adjacent rows."""
    return rows.reshape(head_count, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def _select_quantization(tensor_name: str, dimension_count: int, requested_type: QuantizationType) -> QuantizationType:
    if dimension_count == 1 or tensor_name.startswith(("position_embd", "token_types")):
        return QuantizationType.F32
    # The embeddings are also the output layer, where 4-bit quantization loses the most accuracy.
    return (
        QuantizationType.Q8_0
        if tensor_name.startswith("token_embd") and requested_type == QuantizationType.Q4_0
        else requested_type
    )


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
