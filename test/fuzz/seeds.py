"""Each fuzzer's first inputs, made from the files of test/data and the manual, and its dictionary,
made from the words in its parsers' sources. So neither falls behind a format."""

import json
import re
import shlex
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))

import random_gguf

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "test/data"
STEP = DATA / "checkpoint-v1/saved/step-00000003"
SEPARATOR = b"\n~~\n"
MARK = b"\xef\xbb\xbf"

Header = dict[str, Any]


def header_of(path: Path) -> Header:
    contents = path.read_bytes()
    return dict(json.loads(contents[8 : 8 + int.from_bytes(contents[:8], "little")]))


def packed(header: Header, keep: Callable[[str], object] = bool, dtype: str = "F32") -> bytes:
    """The header of a file with only some of the tensors."""
    kept: Header = {"__metadata__": {"format": "pt"}}
    end = 0
    for key, entry in header.items():
        if "data_offsets" in entry and keep(key):
            start = end
            end += (entry["data_offsets"][1] - entry["data_offsets"][0]) // (1 if dtype == "F32" else 2)
            kept[key] = {"dtype": dtype, "shape": entry["shape"], "data_offsets": [start, end]}
    return json.dumps(kept, separators=(",", ":")).encode()


def config() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in sorted(DATA.glob("*/*/config.json")))
    kernels = [{"name": name, "shape": "4x4x4 nt", "ns": 90, "nominal_ns": 70} for name in ("matmul", "norm")]
    rates = {"link_latency_ns": 9000, "disk_read_ns_per_mib": None}
    yield json.dumps({"format": "takt-costs", "version": 1, "rates": rates, "kernels": kernels}).encode()
    plain = (DATA / "fixture/tied/config.json").read_bytes()
    yield MARK + plain.replace(b"\n", b"\r\n")
    scaling = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "rope_type": "llama3"}
    scaling["original_max_position_embeddings"] = 8192
    for key in ("rope_scaling", "rope_parameters"):
        more = {key: scaling, "eos_token_id": [1, 2], "pad_token_id": 0, "_name": "\u00e9\U0001f600"}
        yield json.dumps(json.loads(plain) | more).encode()


def safetensors() -> Iterator[bytes]:
    first, second = (header_of(path) for path in sorted(STEP.glob("*.safetensors")))
    for dtype in ("F32", "BF16", "F16"):
        yield packed(first | second, lambda key: "@" not in key, dtype)
    index = {
        "weight_map": {"model.embed_tokens.weight": "1.safetensors", "model.norm.weight": "2.safetensors"}
    }
    shards = [packed(header, lambda key: key in index["weight_map"]) for header in (first, second)]
    yield SEPARATOR.join([*shards, json.dumps(index).encode()])
    yield (STEP / "shard-tp0-pp1.safetensors").read_bytes()
    yield b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def gguf() -> Iterator[bytes]:
    vocabulary: dict[str, random_gguf.Value] = {
        "tokenizer.ggml.tokens": ["a", "", "\u00e9"],
        "tokenizer.ggml.token_type": [1, 3, -1],
        "tokenizer.ggml.eos_token_id": 2,
        "tokenizer.ggml.add_bos_token": True,
        "general.type": "model",
        "general.alignment": 8,
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.gguf")
        for family in ("llama", "qwen3"):
            shape = random_gguf.Shape(1, 8, 2, 1, 0, 3, 3, tied=family == "qwen3", architecture=family)
            keys = random_gguf.keys_of(shape) | vocabulary
            tensors = random_gguf.random_tensors(shape, "F16,BF16,F32")
            tensors.append(random_gguf.vector("rope_freqs.weight", [1, 1]))
            yield random_gguf.write(path, keys, tensors).read_bytes()
        random_gguf.write_split(path, keys, tensors, 2)
        yield SEPARATOR.join(part.read_bytes() for part in sorted(Path(folder).glob("*-of-*")))
        each = [
            random_gguf.Tensor(name, 2, kind.values, name, b"12") for name, kind in random_gguf.TYPES.items()
        ]
        yield random_gguf.write(path, vocabulary, each).read_bytes()


def template() -> Iterator[bytes]:
    expected = json.loads((DATA / "templates/expected.json").read_text())
    variables = json.dumps(expected["variables"]).encode()
    yield from (case["source"].encode() + SEPARATOR + variables for case in expected["jinja"])
    for path in sorted(DATA.glob("templates/*.jinja")):
        yield path.read_bytes() + SEPARATOR + json.dumps(expected["conversations"][4]).encode()


def record() -> Iterator[bytes]:
    records = json.loads((DATA / "templates/expected.json").read_text())["conversations"]
    call = json.dumps({"name": "f", "arguments": '{"a": 1}'})
    records += [
        {"conversations": [{"from": "human", "value": ["a", "b"]}, {"from": "function_call", "value": call}]},
        {"system": "s", "history": [["a", "b"]], "instruction": "c", "input": "d", "output": 1},
        {"prompt": "a", "completion": "b"},
        {"prompt": records[0]["messages"], "completion": "b", "tools": "[]"},
        {"text": "a\u0000<|im_end|>"},
    ]
    for index, path in enumerate(sorted(DATA.glob("templates/*.jinja"))):
        marked = path.read_bytes()
        source = re.sub(rb"\{%- (end)?generation -%\}", b"", marked) if index else marked
        yield from (SEPARATOR.join([json.dumps(item).encode(), source, b"0"]) for item in records)


def adapter() -> Iterator[bytes]:
    for path in sorted(DATA.glob("adapters/*/adapter_config.json")):
        header = header_of(path.with_name("adapter_model.safetensors"))
        few = {key: entry for key, entry in header.items() if "layers.1." in key or "lm_head.lora" in key}
        small = {key: {"shape": [2, 2], "data_offsets": [0, 16]} for key in few}
        yield SEPARATOR.join([path.read_bytes(), packed(small)])


def manifest() -> Iterator[bytes]:
    whole = (STEP / "manifest.json").read_bytes()
    shard = iter([b"@0", b"@1"])
    bare = re.sub(rb'"bytes": \d+, "checksum": "\w+"', lambda _: next(shard), whole[30:])
    headers = [header_of(path) for path in sorted(STEP.glob("*.safetensors"))]
    few = [packed(header, lambda key: "layers" not in key) for header in headers]
    for name in (b"", b"step-00000003.g1", b"step-00000003.partial"):
        yield SEPARATOR.join([bare, *few, name])
    yield whole
    yield (DATA / "checkpoint-v2/saved/step-00000003/manifest.json").read_bytes()[30:]
    halves = []
    for half in ("0:2/4", "2:4/4"):
        header = {}
        for plane in ("weight", "moment1", "moment2"):
            header[f"matrix@{plane}[{half},0:3/3]"] = {"shape": [2, 3], "data_offsets": [0, 24]}
            header[f"vector@{plane}[{half}]"] = {"shape": [2], "data_offsets": [0, 8]}
        halves.append(packed(header))
    yield SEPARATOR.join([bare, *halves])


def page() -> Iterator[bytes]:
    history = b"""{"event":"start","step":0,"memory":{"plan":9},"recipe":{"--lr":"1"},"data":"<x>"}
{"event":"eval","step":0,"time":1,"loss":3,"tokens":9,"data":1}
{"event":"step","step":1,"time":2,"loss":2.5,"tokens":8,"grad_norm":1,"lr":1e-3,"seconds":0.5}
{"event":"start","step":1,"time":2,"went_back":true}
{"event":"step","step":900,"time":3,"loss":0.2,"tokens":8,"grad_norm":null,"lr":0,"seconds":4,"steps":899}
"""
    night = b"""{"night":1,"time":4,"work":"a","result":{%s},"changed":[%s]}\n"""
    result = b'"reason":"forgot","loss_before":2,"loss_after":1'
    quote = b'{"before":2,"after":1,"prompt":"\\u202e<x>","answer":"&"}'
    yield history
    yield SEPARATOR.join([history, night % (result, quote)])


def tokens() -> Iterator[bytes]:
    text = (DATA / "fixture/text.txt").read_bytes()[:24]
    files = [text]
    for magic, version, code in ((20240520, 1, "H"), (20240801, 7, "I")):
        head = struct.pack("<256i", magic, version, len(text), *[0] * 253)
        files.append(head + struct.pack(f"<{len(text)}{code}", *text))
    for version, kind, code, shape in ((1, "<u2", "<24H", "24,"), (2, ">i8", ">24q", "4, 6")):
        head = f"{{'descr': '{kind}', 'fortran_order': False, 'shape': ({shape}), }}\n".encode()
        opening = b"\x93NUMPY" + bytes([version, 0]) + len(head).to_bytes(2 * version, "little")
        files.append(opening + head + struct.pack(code, *text))
    yield from (b"\x14" + file for file in files)
    yield b"\x14" + files[3] + SEPARATOR + files[4]
    yield b"\x12" + struct.pack("<24H", *text) * 24
    yield b"\x13" + struct.pack("<24I", *text)


def tokenizer() -> Iterator[bytes]:
    """Each fixture, with a vocabulary that is short enough for an input."""
    text = " It's 2024:\n\n the<s> word <mask> <tool>e\u0301t\xe9 \ufb01n \u6f22  </s>".encode()
    words = [*"aehntw'\u2581\u0120\u010a\xe9", "<unk>", "<s>", "</s>", "<0x0A>", "th", "the", "ee", "eeee"]
    merges = [["t", "h"], ["th", "e"], ["e", "e"], ["ee", "ee"]]
    for path in sorted(DATA.glob("tokenizers/*/tokenizer.json")):
        parts = json.loads(path.read_bytes())
        parts["model"] |= {"vocab": {word: index for index, word in enumerate(words)}, "merges": merges}
        yield text + SEPARATOR + json.dumps(parts).encode()
    keys: dict[str, random_gguf.Value] = {"tokens": words, "token_type": [1] * 11 + [2, 3, 4, 6] + [1] * 4}
    models: list[dict[str, random_gguf.Value]] = [
        {"model": "gpt2", "pre": "llama-bpe", "bos_token_id": 12, "merges": [" ".join(m) for m in merges]},
        {"model": "llama", "add_eos_token": True, "scores": [-float(i // 2) for i in range(len(words))]},
    ]
    with tempfile.TemporaryDirectory() as folder:
        for model in models:
            named = {f"tokenizer.ggml.{key}": value for key, value in (keys | model).items()}
            yield text + SEPARATOR + random_gguf.write(Path(folder, "file"), named, []).read_bytes()


def csv() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in sorted(DATA.glob("schedules/pytorch/*.csv")))
    small = "0F0,0F1,0B0,0B1\n1F0,1I0,1W0,1F1,1B1\n"
    yield small.encode()
    yield MARK + re.sub(r"(\w+)", r'"\1"', small).replace(",", ";").replace("\n", "\r\n").encode()
    yield small.encode("utf-16")


def flags() -> Iterator[bytes]:
    header = (ROOT / "runtime/app/cli/options.h").read_text()
    bits = {name.lower(): int(bit) for name, bit in re.findall(r"COMMAND_(\w+) = (\d+)", header)}
    manual = "\n".join(page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
    for command, words in re.findall(r"\btakt (\w+) (--[^`'\"\n>|#]*)", manual.replace("\\\n", " ")):
        if command in bits:
            yield (
                bytes([bits[command].bit_length() - 1]) + "\n".join(shlex.split(words, posix=False)).encode()
            )
    job = "\0--layers 2 --hidden 8 --heads 2 --pp 2 --cores 0-1,4:2 --swap-dir /{rank} --rendezvous [::1]:5"
    for variables in [
        "RANK=1 WORLD_SIZE=2 LOCAL_RANK=1 LOCAL_WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=29500",
        "RANK=1 WORLD_SIZE=2 LOCAL_WORLD_SIZE=1",
        "SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_TASKS_PER_NODE=3",
        "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=0 PMIX_NAMESPACE=n",
        "MPI_LOCALRANKID=0 PMI_RANK=0 PMI_SIZE=2 MPI_LOCALNRANKS=2",
        "SLURM_STEP_ID=0 SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=7 SLURM_LOCALID=0 SLURM_NODEID=1 "
        "SLURM_STEP_TASKS_PER_NODE=2(x3),1",
    ]:
        yield (job.encode() + SEPARATOR + variables.encode()).replace(b" ", b"\n")
    yield b"\1--pp=2\n--microbatches=2\n--costs=1,2,3,0.5\n--activations=2\n--format=json"


def peer() -> Iterator[bytes]:
    def error(status: int, message: bytes) -> bytes:
        return struct.pack("<I1024s", status, message)

    def greeting(rank: int) -> bytes:
        return struct.pack("<2I16s32s", 0x746B6801, rank, b"challenge", b"proof")

    def note(failure: bytes) -> bytes:
        return struct.pack("<3B128sx", 1, 1, 0, b"id") + failure

    yield b"\0" + struct.pack("<2I2Q", 1, 1, 2, 4096)
    for verdict in (error(0, b""), error(21, b"rank 1 died"), error(21, b"x" * 1024)):
        yield b"\1" + verdict
        yield b"\2" + greeting(1) + SEPARATOR + note(verdict)
        yield b"\3" + greeting(0) * 2 + SEPARATOR + note(verdict) * 2
    yield from (b"\x04192.0.2.1:29501", b"\4[2001:db8::1]:1")


def examples() -> Iterator[bytes]:
    line = b'{"prompt": "Pump 4?", "completion": " Hall C."}'
    for start, more in [
        (line + b"\r\n" + line[:20], line[20:] + b"\n"),
        (b"\xef\xbb\xbf[\n" + line, b",\n" + line + b"]"),
        (b'{\n  "text": "caf\xc3', b'\xa9"\n}\n'),
        (b"Plain text\r", b"\nand more."),
        (b"prompt,completion\n", b"a,b\n"),
        ((ROOT / "test/data/examples-v1/chats.tokens").read_bytes(), b""),
    ]:
        yield from (name + start + SEPARATOR + more for name in (b"\0", b"\1"))


JSON = ["io/format/json*.c"]
FUZZERS = {
    "template": (template, ["io/template/*.c"]),
    "record": (record, [*JSON, "io/examples/conversation.c", "io/examples/encoder.c"]),
    "config": (config, [*JSON, "runtime/models/config.c", "runtime/model/costs.c"]),
    "safetensors": (
        safetensors,
        [*JSON, "io/format/safetensors.c", "io/format/element.c", "io/tensors/model_folder.c"],
    ),
    "gguf": (gguf, ["io/format/gguf.[ch]", "io/tensors/gguf_source.c", "runtime/models/gguf.c"]),
    "adapter": (adapter, [*JSON, "io/tensors/peft*.c", "io/takt_lora.h"]),
    "manifest": (
        manifest,
        [*JSON, "io/checkpoint/manifest.c", "io/checkpoint/piece_key.c", "io/checkpoint/listing.[ch]"],
    ),
    "page": (page, [*JSON, "io/history/record.c", "io/page/facts.c", "io/page/nights.c"]),
    "tokens": (tokens, ["io/data/token_file.c"]),
    "examples": (examples, ["io/examples/kind.c", "io/format/json_grammar.c"]),
    "tokenizer": (tokenizer, ["io/tokenizer/from_*.c", "io/tokenizer/json_steps.c"]),
    "csv": (csv, ["sched/schedule/csv.c"]),
    "flags": (
        flags,
        [
            "arena/takt_settings.h",
            "runtime/app/cli/options.c",
            "runtime/app/cli/environment.c",
            "sched/planner/patterns.c",
        ],
    ),
    "peer": (peer, []),
}
NUMBERS = ["0", "-1", "1e308", "1e-320", "65535", "2147483648", "4294967295", "18446744073709551615"]


def dictionary(name: str) -> str:
    """The short strings of the parsers' sources, in libFuzzer's notation."""
    sources = [path.read_text() for pattern in FUZZERS[name][1] for path in ROOT.glob(pattern)]
    words = {word for source in sources for word in re.findall(r'(?<!include )"([-\w.@<>|=]{1,40})"', source)}
    return "".join(f'"{word}"\n' for word in [*sorted(words), *NUMBERS, r"\x0a~~\x0a", r"\\ud83d"])
