"""Reads GGUF files without takt or any package, and writes the Hugging Face folder that one means."""

import array
import functools
import io
import json
import math
import struct
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness import ROOT

sys.path.append(str(ROOT / "test" / "bench"))
import random_gguf
from random_gguf import TYPES, Shape, Tensor

__all__ = ["TYPES", "Shape", "Tensor", "random_gguf"]

LETTERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
NONLINEAR = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
NAMES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}


def take(file: io.BytesIO, kind: int) -> Any:
    if kind == 8:
        return file.read(take(file, 10)).decode()
    if kind == 9:
        item, count = take(file, 4), take(file, 10)
        return [take(file, item) for _ in range(count)]
    return struct.unpack(f"<{LETTERS[kind]}", file.read(struct.calcsize(LETTERS[kind])))[0]


def read(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The keys and the tensors, which must lie as llama.cpp wants them."""
    data = path.read_bytes()
    file = io.BytesIO(data)
    assert (file.read(4), take(file, 4)) == (b"GGUF", 3)
    tensor_count, key_count = take(file, 10), take(file, 10)
    keys = {take(file, 8): take(file, take(file, 4)) for _ in range(key_count)}
    names = {kind.number: name for name, kind in TYPES.items()}
    alignment = keys.get("general.alignment", 32)
    places, end = [], 0
    for _ in range(tensor_count):
        name = take(file, 8)
        columns, rows, depth, *_ = [take(file, 10) for _ in range(take(file, 4))] + [0, 0]
        tensor = Tensor(name, rows * max(depth, 1), columns, names[take(file, 4)], b"", depth=depth)
        assert take(file, 10) == end
        places.append((tensor, end))
        end += tensor.size + -tensor.size % alignment
    start = file.tell() + -file.tell() % alignment
    assert len(keys) == key_count and (not places or len(data) == start + end)
    return keys, {
        each.name: each._replace(pool=data[start + at : start + at + each.size]) for each, at in places
    }


def bits(data: bytes, width: int, run: int) -> list[int]:
    """Each `run` bytes give their lowest fields of this width first, and then the next."""
    runs = [data[at : at + run] for at in range(0, len(data), run)]
    return [
        byte >> shift & (1 << width) - 1 for part in runs for shift in range(0, 8, width) for byte in part
    ]


def joined(low: list[int], high: list[int], shift: int, less: int = 0) -> list[int]:
    return [(a | b << shift) - less for a, b in zip(low, high, strict=True)]


def block_parts(kind: str, data: bytes) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
    """The whole numbers of a block, and the multiples of its scale and of its offset for each group."""
    if kind in ("Q4_K", "Q5_K"):
        low = bits(data[-128:], 4, 32)
        scales = [byte & 63 for byte in data[4:8]] + [
            data[12 + i] & 15 | data[4 + i] >> 6 << 4 for i in range(4)
        ]
        offsets = [byte & 63 for byte in data[8:12]] + [
            data[12 + i] >> 4 | data[8 + i] >> 6 << 4 for i in range(4)
        ]
        return (
            low if kind == "Q4_K" else joined(low, bits(data[16:48], 1, 32), 4),
            scales,
            [-m for m in offsets],
        )
    if kind == "Q2_K":
        return (
            bits(data[16:80], 2, 32),
            [byte & 15 for byte in data[:16]],
            [-(byte >> 4) for byte in data[:16]],
        )
    if kind == "Q3_K":
        scales = joined(bits(data[96:104], 4, 8), bits(data[104:108], 2, 4), 4, 32)
        return joined(bits(data[32:96], 2, 32), bits(data[:32], 1, 32), 2, 4), scales, []
    if kind == "Q6_K":
        return (
            joined(bits(data[:128], 4, 64), bits(data[128:192], 2, 32), 4, 32),
            array.array("b", data[192:208]),
            [],
        )
    if kind == "IQ4_XS":
        return (
            [NONLINEAR[q] for q in bits(data[8:], 4, 16)],
            joined(bits(data[4:8], 4, 1), bits(data[2:4], 2, 1), 4, 32),
            [],
        )
    if kind == "Q8_0":
        return array.array("b", data[2:]), [1], []
    low = bits(data[-16:], 4, 16)
    whole = joined(low, bits(data[-20:-16], 1, 1), 4) if kind[1] == "5" else low
    if kind.endswith("_1"):
        return whole, [1], [1]
    return [NONLINEAR[q] if kind == "IQ4_NL" else q - (16 if kind == "Q5_0" else 8) for q in whole], [1], []


@functools.cache
def widen_block(kind: str, data: bytes) -> bytes:
    numbers, scales, offsets = block_parts(kind, data)
    scale, offset = struct.unpack_from("<2e", data + b"\0\0", TYPES[kind].scale_at)
    group = len(numbers) // len(scales)
    values = [scale * scales[i // group] * number for i, number in enumerate(numbers)]
    if offsets:
        values = [value + offset * offsets[i // group] for i, value in enumerate(values)]
    return array.array("f", values).tobytes()


def widen(tensor: Tensor) -> bytes:
    data = b"".join(tensor.parts())
    if tensor.type == "F16":
        return array.array("f", struct.unpack(f"<{len(data) // 2}e", data)).tobytes()
    if tensor.type == "BF16":
        return array.array("I", (half << 16 for half in array.array("H", data))).tobytes()
    size = TYPES[tensor.type].size
    blocks = (data[at : at + size] for at in range(0, len(data), size))
    return data if tensor.type == "F32" else b"".join(widen_block(tensor.type, block) for block in blocks)


def unpaired(values: bytes, rows: int, width: int) -> bytes:
    """In each head, the even rows and then the odd ones."""
    size = len(values) // rows
    order = [head + at for head in range(0, rows, width) for at in (*range(0, width, 2), *range(1, width, 2))]
    return b"".join(values[row * size : (row + 1) * size] for row in order)


def module_of(name: str) -> str:
    words = name.split(".")
    return f"model.layers.{words[1]}.{NAMES[words[2]]}" if words[0] == "blk" else NAMES[words[0]]


def is_paired(shape: Shape, name: str) -> bool:
    return shape.architecture == "llama" and (".attn_q." in name or ".attn_k." in name)


def llama3_divisors(shape: Shape, factor: float, positions: int) -> list[float]:
    """What rope_freqs holds."""
    turns = [
        positions / shape.rope_theta ** (2 * pair / shape.width) / math.tau
        for pair in range(shape.width // 2)
    ]
    return [1 / ((1 - kept) / factor + kept) for kept in (min(max((each - 1) / 3, 0), 1) for each in turns)]


def write_safetensors(path: Path, tensors: dict[str, tuple[list[int], bytes]]) -> None:
    header, end = {}, 0
    for name, (sizes, values) in tensors.items():
        header[name] = {"dtype": "F32", "shape": sizes, "data_offsets": [end, end + len(values)]}
        end += len(values)
    text = json.dumps({"__metadata__": {"format": "pt"}} | header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(values for _, values in tensors.values()))


def config_of(shape: Shape) -> dict[str, Any]:
    return {
        "model_type": shape.architecture,
        "num_hidden_layers": shape.layers,
        "hidden_size": shape.hidden,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "head_dim": shape.width,
        "intermediate_size": shape.ffn,
        "vocab_size": shape.vocab,
        "tie_word_embeddings": shape.tied,
        "rms_norm_eps": 1e-5,
        "rope_theta": shape.rope_theta,
    }


def write_folder(folder: Path, shape: Shape, tensors: list[Tensor], **config: Any) -> Path:
    weights = {}
    for tensor in tensors:
        values = widen(tensor)
        values = unpaired(values, tensor.rows, shape.width) if is_paired(shape, tensor.name) else values
        sizes = [tensor.rows, tensor.columns] if tensor.rows else [tensor.columns]
        weights[f"{module_of(tensor.name)}.weight"] = sizes, values
    folder.mkdir()
    write_safetensors(folder / "model.safetensors", weights)
    (folder / "config.json").write_text(json.dumps(config_of(shape) | config))
    return folder
