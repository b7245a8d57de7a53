"""Qwen3.5 beyond its fixtures: packed examples, GGUF's form of it, its folders, and what is refused."""

import array
import json
import math
import operator
import re
import shutil

from chatting import chats, write_lines
from driver import DATA, TEXT, TaktTest, read_safetensors
from family_gguf_test import RUN, STORED, values_of
from gguf_files import Tensor, random_gguf, read, widen, write_safetensors
from harness import main

FIXTURE = DATA / "families" / "qwen3_5_text"
BATCH = ("--seq 24 --micro-batch 1 --microbatches 2 --threads 1 --data", TEXT)
KEY_HEADS, MEMBERS, WIDTH = 2, 3, 4
NAMES = STORED | {
    "in_proj_qkv": "attn_qkv",
    "in_proj_z": "attn_gate",
    "in_proj_b": "ssm_beta",
    "in_proj_a": "ssm_alpha",
    "out_proj": "ssm_out",
    "conv1d": "ssm_conv1d",
    "post_attention_layernorm": "post_attention_norm",
}
JOINTS = {"attn_qkv_gate": ("attn_qkv", "attn_gate"), "ssm_beta_alpha": ("ssm_beta", "ssm_alpha")}
GGUF_KEYS = {
    "block_count": 4,
    "nextn_predict_layers": 1,
    "context_length": 64,
    "embedding_length": 16,
    "feed_forward_length": 20,
    "attention.head_count": 4,
    "attention.head_count_kv": 2,
    "attention.key_length": 8,
    "attention.layer_norm_rms_epsilon": 1e-3,
    "attention.recurrent_layers": [True, False, True, False],
    "full_attention_interval": 4,
    "rope.freq_base": 50.0,
    "rope.dimension_count": 4,
    "rope.dimension_sections": [1, 1, 0, 0],
    "ssm.conv_kernel": 3,
    "ssm.state_size": 6,
    "ssm.group_count": 2,
    "ssm.time_step_rank": 6,
    "ssm.inner_size": 24,
}
DRAFTING = "blk.3.nextn.enorm.weight"


def tiled(items):
    """The last of them belong to value heads, which take turns by key head."""
    size = 1 if len(items) == KEY_HEADS * MEMBERS else WIDTH
    first = len(items) - KEY_HEADS * MEMBERS * size
    heads = [group * MEMBERS + member for member in range(MEMBERS) for group in range(KEY_HEADS)]
    return items[:first] + [items[first + head * size + i] for head in heads for i in range(size)]


def stored_name(name):
    block = re.search(r"layers\.(\d+)", name)
    own = {"A_log": "ssm_a", "dt_bias": "ssm_dt.bias"}.get(name.rpartition(".")[2])
    if not own:
        module, kind = re.search(r"(\w+)\.(weight|bias|lora_[AB])", name).groups()
        own = "ssm_norm" if "linear_attn.norm" in name else NAMES[module]
        own += f".weight.{kind.lower()}" if "lora" in kind else f".{kind}"
    return f"blk.{block[1]}.{own}" if block else own


def convert(path):
    """Lists of rows, in which a vector's elements are rows of one."""
    tensors = {}
    for name, shape, values in values_of(path):
        width = len(values) // shape[0]
        if name.endswith("A_log"):
            values = [-math.exp(value) for value in values]
        elif name.endswith("norm.weight") and "linear_attn" not in name:
            values = [value + 1 for value in values]
        rows = [list(values[at : at + width]) for at in range(0, len(values), width)]
        if re.search(r"out_proj\.(weight|lora_A)", name):
            rows = [tiled(row) for row in rows]
        elif re.search(r"in_proj_\w+\.(weight|lora_B)|conv1d|A_log|dt_bias", name):
            rows = tiled(rows)
        tensors[stored_name(name)] = rows
    return tensors


def joined(tensors):
    tensors = dict(tensors)
    for block in (0, 2):
        for joint, parts in JOINTS.items():
            halves = [tensors.pop(f"blk.{block}.{part}.weight") for part in parts]
            tensors[f"blk.{block}.{joint}.weight"] = halves[0] + halves[1]
    return tensors


def tensor_of(name, rows):
    data = array.array("f", [value for row in rows for value in row]).tobytes()
    size = (0, len(rows)) if len(rows[0]) == 1 else (len(rows), len(rows[0]))
    return Tensor(name, *size, "F32", data)


def rows_of(tensor):
    values, width = array.array("f", widen(tensor)), tensor.columns if tensor.rows else 1
    return [list(values[at : at + width]) for at in range(0, len(values), width)]


def update_of(adapter, name, alpha):
    """As llama.cpp makes it."""
    a, b = adapter[f"{name}.weight.lora_a"], adapter[f"{name}.weight.lora_b"]
    return [
        [alpha / len(a) * sum(map(operator.mul, row, column)) for column in zip(*a, strict=True)] for row in b
    ]


class LinearAttention(TaktTest):
    def copy(self, **changes):
        folder = shutil.copytree(FIXTURE, self.folder / "folder", dirs_exist_ok=True)
        config = json.loads((FIXTURE / "config.json").read_text()) | {"pad_token_id": None} | changes
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    def write_gguf(self, name, tensors, **changes):
        keys = {f"qwen35.{key}": value for key, value in (GGUF_KEYS | changes).items()}
        listed = [tensor_of(*each) for each in (tensors | {DRAFTING: [[0.5]] * 16}).items()]
        return random_gguf.write(self.folder / name, {"general.architecture": "qwen35"} | keys, listed)

    def exported(self, *flags):
        self.takt("export", flags, "out.gguf --dtype fp32")
        tensors = read(self.folder / "out.gguf")[1]
        (self.folder / "out.gguf").unlink()
        return {name: rows_of(tensor) for name, tensor in tensors.items()}

    def assert_near(self, got, wanted):
        self.assertEqual(sorted(got), sorted(wanted))
        for name, rows in wanted.items():
            pairs = [pair for two in zip(got[name], rows, strict=True) for pair in zip(*two, strict=True)]
            self.assertLess(max(abs(a - b) for a, b in pairs), 1e-5, name)

    def test_an_examples_loss_and_gradient_are_the_same_packed_and_alone(self):
        folder = self.copy(vocab_size=384, max_position_embeddings=1024)
        tensors = {}
        for name, shape, values in values_of(FIXTURE / "model.safetensors"):
            more = values[: 128 * shape[-1]] if shape[0] == 256 else values[:0]
            tensors[name] = ([384, shape[1]] if more else shape, (values + more).tobytes())
        write_safetensors(folder / "model.safetensors", tensors)
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(DATA / "chat" / name, folder)
        write_lines(self.folder / "chats.jsonl", chats(6, exchanges=2, words=2))
        run = "--model folder --data chats.jsonl --threads 1 --micro-batch 1 --steps 1 --learn all"
        lengths = [
            len(line["tokens"])
            for line in self.takt("tokenize --json", "--model folder --data chats.jsonl").lines
        ]
        self.assertGreater(2 * min(lengths), max(lengths) + 2)
        (alone,) = self.train(run, f"--seq {max(lengths)} --microbatches 6").steps
        (packed,) = self.train(run, f"--seq {sum(lengths)} --microbatches 1").steps
        self.assertEqual(packed["learnt_tokens"], alone["learnt_tokens"])
        self.assertAlmostEqual(packed["loss"], alone["loss"], delta=2e-6)
        self.assertAlmostEqual(packed["grad_norm"] / alone["grad_norm"], 1, delta=2e-6)

    def test_a_gguf_file_trains_and_exports_as_its_folder(self):
        folder = self.copy()
        tensors = convert(folder / "model.safetensors")
        models = [
            folder,
            self.write_gguf("apart.gguf", tensors),
            self.write_gguf("joined.gguf", joined(tensors)),
        ]
        for kind, flags in (("whole", ""), ("adapted", "--lora 2")):
            runs = [
                self.train(RUN, flags, "--model", model, "--checkpoint-dir", f"{kind}-{model.stem}").steps
                for model in models
            ]
            self.assertEqual(runs[2], runs[1])
            for got, wanted in zip(runs[1], runs[0], strict=True):
                self.assertAlmostEqual(got["loss"], wanted["loss"], delta=2e-6)
                self.assertAlmostEqual(got["grad_norm"] / wanted["grad_norm"], 1, delta=2e-6)
        for flags in ("whole-folder whole", "adapted-folder merged --merge", "adapted-folder peft"):
            self.takt("export", flags)
        self.assert_near(self.exported("whole-joined"), convert(self.folder / "whole" / "model.safetensors"))
        merged = convert(self.folder / "merged" / "model.safetensors") | {DRAFTING: [[0.5]] * 16}
        self.assert_near(self.exported("adapted-joined --merge"), merged)
        adapter = self.exported("adapted-apart")
        self.assert_near(adapter, convert(self.folder / "peft" / "adapter_model.safetensors"))
        self.assertEqual(self.exported("adapted-folder").keys(), adapter.keys())

    def test_an_adapter_for_joined_matrices_is_one_for_each_joint(self):
        tensors = convert(FIXTURE / "model.safetensors")
        adapters = []
        for name, stored in (("apart", tensors), ("joined", joined(tensors))):
            model = self.write_gguf(f"{name}.gguf", stored)
            targets = "--lora 2 --lora-targets in_proj_qkv,in_proj_z,in_proj_a --lr 1e-1"
            self.train(RUN, targets, "--model", model, "--checkpoint-dir", name)
            adapters.append(self.exported(name))
        apart, together = adapters
        self.assertEqual(len(together), 8)
        qkv, gate, decay = (
            update_of(apart, f"blk.2.{name}", 4) for name in ("attn_qkv", "attn_gate", "ssm_alpha")
        )
        self.assertGreater(min(max(map(max, each)) for each in (qkv, gate, decay)), 1e-3)
        self.assert_near(
            {joint: update_of(together, f"blk.2.{joint}", 4) for joint in JOINTS},
            {"attn_qkv_gate": qkv + gate, "ssm_beta_alpha": [[0] * 16] * 6 + decay},
        )

    def test_a_frozen_gguf_file_has_the_digest_and_the_loss_of_the_widened_model(self):
        model = self.write_gguf("model.gguf", joined(convert(FIXTURE / "model.safetensors")))
        frozen = self.takt("eval --json --eval-batches 1", model, BATCH).done
        widened = self.train("--model", model, "--steps 1 --lr 0", BATCH)
        self.assertEqual(frozen["digest"], widened.done["digest"])
        self.assertAlmostEqual(frozen["loss"], widened.steps[0]["loss"], delta=1e-6)

    def test_a_text_model_that_was_saved_without_its_tower_keeps_its_names(self):
        folder = self.copy()
        wanted = self.train(RUN, "--model folder").steps
        tensors = {
            re.sub(r"^model\.", "model.language_model.", name): (shape, values.tobytes())
            for name, shape, values in values_of(FIXTURE / "model.safetensors")
        } | {"mtp.norm.weight": ([2], bytes(8))}
        write_safetensors(folder / "model.safetensors", tensors)
        for kind, flags, export in (("whole", "", ""), ("adapted", "--lora 2", "--merge")):
            steps = self.train(RUN, flags, "--model folder --checkpoint-dir", kind).steps
            self.assertEqual(steps[0]["loss"], wanted[0]["loss"])
            self.takt("export", kind, f"{kind}-out", export)
            out = self.folder / f"{kind}-out"
            shapes = {
                name: entry["shape"] for name, entry in read_safetensors(out / "model.safetensors")[0].items()
            }
            self.assertEqual(shapes, {name: shape for name, (shape, _) in tensors.items()})
            self.assertNotIn("takt", (out / "config.json").read_text())
        self.takt("export adapted peft")
        adapters = (self.folder / "peft", FIXTURE / "adapter")
        ours, pefts = (read_safetensors(each / "adapter_model.safetensors")[0].keys() for each in adapters)
        self.assertEqual(ours, pefts)

    def test_what_is_not_built_is_refused_by_name(self):
        for flag in ("--tp", "--sp"):
            self.refused(("train --no-save --model", FIXTURE, RUN, flag, "2"), flag, "linear attention")
        for key, value in (
            ("hidden_act", "gelu_pytorch_tanh"),
            ("linear_conv_kernel_dim", 9),
            ("linear_key_head_dim", 258),
            ("linear_num_value_heads", 256),
            ("linear_num_key_heads", 4),
            ("layer_types", ["linear_attention", "sliding_attention", "full_attention"]),
        ):
            self.refused(("plan --model", self.copy(**{key: value})), key)
        tensors = convert(FIXTURE / "model.safetensors")
        for key, value in (("ssm.inner_size", 25), ("nextn_predict_layers", 4), ("ssm.dt_b_c_rms", True)):
            self.refused(("plan --model", self.write_gguf("bad.gguf", tensors, **{key: value})), key)


if __name__ == "__main__":
    main()
