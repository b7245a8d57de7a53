#!/usr/bin/env python3
"""Writes a GGUF model with random weights, as fast as the disk takes them. It needs no packages.

    random_gguf.py 8b.gguf --like llama3-8b
    random_gguf.py tiny.gguf --layers 3 --types Q8_0,Q4_K,F16 --tied

Each tensor goes round a pool of random blocks, from a random start. Their scales give a row a
length of about 1, so the loss is finite. The model has no tokenizer, and trains from token files.
"""

import argparse
import array
import math
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import BinaryIO, NamedTuple


class Type(NamedTuple):
    number: int
    values: int  # in a block
    size: int  # of a block
    spread: float = 0  # of a random block's values, at a scale of 1
    scale_at: int = 0
    offset: float = 0  # the number after the scale that centres them, as a multiple of it


TYPES = {
    "F32": Type(0, 1, 4),
    "F16": Type(1, 1, 2),
    "BF16": Type(30, 1, 2),
    "Q8_0": Type(8, 32, 34, 74),
    "Q4_0": Type(2, 32, 18, 4.6),
    "Q4_1": Type(3, 32, 20, 4.6, offset=-7.5),
    "Q5_0": Type(6, 32, 22, 9.2),
    "Q5_1": Type(7, 32, 24, 9.2, offset=-15.5),
    "Q2_K": Type(10, 256, 84, 14, 80, 1.5),
    "Q3_K": Type(11, 256, 110, 43, 108),
    "Q4_K": Type(12, 256, 144, 258, 0, 7.5),
    "Q5_K": Type(13, 256, 176, 527, 0, 15.5),
    "Q6_K": Type(14, 256, 210, 1366, 208),
    "IQ4_NL": Type(20, 32, 18, 68),
    "IQ4_XS": Type(23, 256, 136, 1260),
}
# Primes, by the values in a block, so that no width of a row keeps in step with a pool.
SMALL_POOLS = {1: 65537, 32: 2053, 256: 257}
LARGE_POOLS = {1: 1048583, 32: 32771, 256: 4099}

Value = bool | int | float | str | list[int] | list[float] | list[str]


@dataclass(frozen=True)
class Shape:
    layers: int = 2
    hidden: int = 256
    heads: int = 4
    kv_heads: int = 2
    head_dim: int = 0  # hidden / heads
    ffn: int = 512
    vocab: int = 256
    rope_theta: float = 10000.0
    tied: bool = False
    architecture: str = "llama"  # or qwen3, or qwen3moe
    experts: int = 0  # each `ffn` wide
    chosen: int = 2

    @property
    def width(self) -> int:
        return self.head_dim or self.hidden // self.heads


LIKE = {
    "tiny": Shape(),
    "llama3-1b": Shape(16, 2048, 32, 8, 0, 8192, 128256, 500000.0, tied=True),
    "llama3-8b": Shape(32, 4096, 32, 8, 0, 14336, 128256, 500000.0),
    "llama3-70b": Shape(80, 8192, 64, 8, 0, 28672, 128256, 500000.0),
    "qwen3-30b-a3b": Shape(48, 2048, 32, 4, 128, 768, 151936, 1e6, False, "qwen3moe", 128, 8),
}


class Tensor(NamedTuple):
    """Its blocks are those of the pool, from block `start` on, and round again."""

    name: str
    rows: int  # 0 for a vector
    columns: int
    type: str
    pool: bytes
    start: int = 0
    depth: int = 0  # its rows are those of so many matrices

    @property
    def size(self) -> int:
        return max(self.rows, 1) * self.columns // TYPES[self.type].values * TYPES[self.type].size

    def parts(self) -> Iterator[bytes]:
        cut = self.start * TYPES[self.type].size
        turned = self.pool[cut:] + self.pool[:cut]
        for at in range(0, self.size, len(turned)):
            yield turned[: self.size - at]


def vector(name: str, values: list[float]) -> Tensor:
    return Tensor(name, 0, len(values), "F32", array.array("f", values).tobytes())


def random_blocks(name: str, count: int, spread: float, source: random.Random) -> bytes:
    kind = TYPES[name]
    if kind.values == 1:
        values = [each * spread / 18919 for each in array.array("h", source.randbytes(2 * count))]
        whole = struct.pack(f"<{count}{'e' if name == 'F16' else 'f'}", *values)
        return array.array("H", whole)[1::2].tobytes() if name == "BF16" else whole
    blocks = bytearray(source.randbytes(count * kind.size))
    for at in range(kind.scale_at, len(blocks), kind.size):
        scale = source.uniform(0.5, 1.5) * spread / kind.spread
        if kind.offset:
            struct.pack_into("<2e", blocks, at, scale, scale * kind.offset)
        else:
            struct.pack_into("<e", blocks, at, source.choice((-scale, scale)))
    return bytes(blocks)


def mixed_type(shape: Shape, role: str, block: int, columns: int) -> str:
    """As llama-quantize chooses for Q4_K_M."""
    if role == "ffn_gate_inp":
        return "F32"
    role, eighth = role.removesuffix("_exps"), shape.layers // 8
    gets_more = block < eighth or block >= 7 * shape.layers // 8 or (block - eighth) % 3 == 2
    if role == ("token_embd" if shape.tied else "output") or (gets_more and role in ("attn_v", "ffn_down")):
        return "Q8_0" if columns % 256 else "Q6_K"
    return "Q5_0" if columns % 256 else "Q5_K" if role == "attn_v" and shape.layers == 80 else "Q4_K"


def sizes_of(shape: Shape) -> Iterator[tuple[str, int, int, int]]:
    """Each tensor's role, block or -1, rows and columns."""
    queries, keys = shape.heads * shape.width, shape.kv_heads * shape.width
    yield "token_embd", -1, shape.vocab, shape.hidden
    for block in range(shape.layers):
        yield "attn_norm", block, 0, shape.hidden
        yield "attn_q", block, queries, shape.hidden
        yield "attn_k", block, keys, shape.hidden
        yield "attn_v", block, keys, shape.hidden
        if shape.architecture.startswith("qwen3"):
            yield "attn_q_norm", block, 0, shape.width
            yield "attn_k_norm", block, 0, shape.width
        yield "attn_output", block, shape.hidden, queries
        yield "ffn_norm", block, 0, shape.hidden
        count, ending = (shape.experts, "_exps") if shape.experts else (1, "")
        if shape.experts:
            yield "ffn_gate_inp", block, count, shape.hidden
        yield f"ffn_gate{ending}", block, count * shape.ffn, shape.hidden
        yield f"ffn_up{ending}", block, count * shape.ffn, shape.hidden
        yield f"ffn_down{ending}", block, count * shape.hidden, shape.ffn
    yield "output_norm", -1, 0, shape.hidden
    if not shape.tied:
        yield "output", -1, shape.vocab, shape.hidden


def random_tensors(shape: Shape, types: str = "Q4_K_M", seed: int = 1) -> list[Tensor]:
    """`types` is Q4_K_M, or a list with commas, whose types the matrices take in turn."""
    source = random.Random(seed)
    turns = types.split(",")
    pools: dict[tuple[str, int], bytes] = {}
    tensors = []
    for role, block, rows, columns in sizes_of(shape):
        name = f"blk.{block}.{role}.weight" if block >= 0 else f"{role}.weight"
        if rows == 0:
            tensors.append(vector(name, [source.uniform(0.8, 1.2) for _ in range(columns)]))
            continue
        turns.append(turns.pop(0))
        kind = mixed_type(shape, role, block, columns) if turns[-1] == "Q4_K_M" else turns[-1]
        if kind not in TYPES or columns % TYPES[kind].values:
            raise ValueError(
                f"{kind} is no type for rows of {columns} values; the types are {', '.join(TYPES)}"
            )
        count = (SMALL_POOLS if shape.hidden <= 512 else LARGE_POOLS)[TYPES[kind].values]
        if (kind, columns) not in pools:
            pools[kind, columns] = random_blocks(kind, count, 1 / math.sqrt(columns), source)
        start, depth = source.randrange(count), shape.experts if role.endswith("_exps") else 0
        tensors.append(Tensor(name, rows, columns, kind, pools[kind, columns], start, depth))
    return tensors


def keys_of(shape: Shape) -> dict[str, Value]:
    own: dict[str, Value] = {
        "block_count": shape.layers,
        "context_length": 8192,
        "embedding_length": shape.hidden,
        "feed_forward_length": shape.ffn,
        "vocab_size": shape.vocab,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.key_length": shape.width,
        "attention.value_length": shape.width,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.freq_base": shape.rope_theta,
        "rope.dimension_count": shape.width,
    }
    if shape.experts:
        own |= {"expert_count": shape.experts, "expert_used_count": shape.chosen}
    if shape.architecture == "qwen3moe":
        own["expert_feed_forward_length"] = shape.ffn
    general: dict[str, Value] = {"general.architecture": shape.architecture, "tokenizer.ggml.model": "none"}
    return general | {f"{shape.architecture}.{key}": value for key, value in own.items()}


def packed(value: Value, key: str = "") -> tuple[int, bytes]:
    """The value's kind, as GGUF numbers it, and its bytes."""
    if isinstance(value, list):
        items = [(5, struct.pack("<i", item)) if type(item) is int else packed(item) for item in value]
        return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(data for _, data in items)
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    narrow = {"split.no": (2, "H"), "split.count": (2, "H"), "split.tensors.count": (5, "i")}
    kind, letter = narrow.get(key) or {bool: (7, "?"), int: (4, "I"), float: (6, "f")}[type(value)]
    return kind, struct.pack(f"<{letter}", value)


def pad(file: BinaryIO, alignment: int) -> None:
    file.write(bytes(-file.tell() % alignment))


def write(path: Path, keys: dict[str, Value], tensors: list[Tensor], *, hollow: bool = False) -> Path:
    """A `hollow` file has holes for its matrices, which then read as zeros."""
    alignment = keys.get("general.alignment", 32)
    assert isinstance(alignment, int)
    with path.open("wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys)))
        for key, value in keys.items():
            kind, data = packed(value, key)
            file.write(packed(key)[1] + struct.pack("<I", kind) + data)
        offset = 0
        for tensor in tensors:
            sizes = [tensor.columns, tensor.rows] if tensor.rows else [tensor.columns]
            sizes[1:] = [tensor.rows // tensor.depth, tensor.depth] if tensor.depth else sizes[1:]
            layout = f"<I{len(sizes)}QIQ"
            file.write(
                packed(tensor.name)[1]
                + struct.pack(layout, len(sizes), *sizes, TYPES[tensor.type].number, offset)
            )
            offset += tensor.size + -tensor.size % alignment
        for tensor in tensors:
            pad(file, alignment)
            if hollow and tensor.rows:
                file.seek(tensor.size, 1)
            else:
                file.writelines(tensor.parts())
        pad(file, alignment)
        file.truncate()
    return path


def write_split(
    path: Path, keys: dict[str, Value], tensors: list[Tensor], count: int, *, hollow: bool = False
) -> Path:
    """As llama-gguf-split does. Returns the first part."""
    paths = [path.with_name(f"{path.stem}-{number + 1:05}-of-{count:05}.gguf") for number in range(count)]
    for number, part in enumerate(paths):
        split: dict[str, Value] = {
            "split.no": number,
            "split.count": count,
            "split.tensors.count": len(tensors),
        }
        share = tensors[number * len(tensors) // count : (number + 1) * len(tensors) // count]
        write(part, split if number else keys | split, share, hollow=hollow)
    return paths[0]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("--like", choices=LIKE, default="tiny", help="the shape that the next flags change")
    for field in fields(Shape):
        if isinstance(field.default, bool):
            parser.add_argument(f"--{field.name}", action=argparse.BooleanOptionalAction)
        else:
            parser.add_argument(f"--{field.name.replace('_', '-')}", type=type(field.default))
    parser.add_argument(
        "--types", default="Q4_K_M", help="that mix, or types for the matrices to take in turn"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--parts", type=int, default=1, help="split it into so many files")
    parser.add_argument("--hollow", action="store_true", help="leave the matrices as holes, for a plan")
    given = vars(parser.parse_args())
    changes = {field.name: given[field.name] for field in fields(Shape) if given[field.name] is not None}
    shape = replace(LIKE[given["like"]], **changes)
    try:
        tensors = random_tensors(shape, given["types"], given["seed"])
    except ValueError as error:
        parser.error(str(error))
    if given["parts"] > 1:
        print(write_split(given["out"], keys_of(shape), tensors, given["parts"], hollow=given["hollow"]))
    else:
        print(write(given["out"], keys_of(shape), tensors, hollow=given["hollow"]))


if __name__ == "__main__":
    main()
