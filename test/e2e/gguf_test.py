"""GGUF files as models."""

import math
import struct
from dataclasses import replace

from driver import TEXT, TaktTest
from gguf_files import TYPES, Shape, llama3_divisors, random_gguf, read, write_folder
from harness import main

RUN = ("--seq 8 --micro-batch 2 --microbatches 1 --lr 1e-3 --threads 1 --steps 2 --data", TEXT)
UNSAVED = (RUN, "--no-save")
SMALL = Shape(layers=1, hidden=32, heads=4, kv_heads=2, head_dim=16, ffn=64)
KEYS = random_gguf.keys_of(SMALL)
TENSORS = random_gguf.random_tensors(SMALL, "Q8_0")
TOKENS = {"tokenizer.ggml.tokens": [f"token {number}" for number in range(20000)]}


class GgufTest(TaktTest):
    def write(self, keys=KEYS, tensors=TENSORS, name="model.gguf"):
        return random_gguf.write(self.folder / name, keys, tensors)

    def refuse(self, model, *names):
        self.refused(("train --model", model, UNSAVED), *names)

    def test_every_type_trains_as_its_widened_weights_do(self):
        shape = Shape(ffn=256)
        for number, types in enumerate((list(TYPES), list(reversed(TYPES)))):
            tensors = random_gguf.random_tensors(shape, ",".join(types))
            self.assertEqual({tensor.type for tensor in tensors}, set(TYPES))
            file = self.write(random_gguf.keys_of(shape), tensors)
            folder = write_folder(self.folder / f"widened-{number}", shape, tensors)
            # Two ranks of --tp cut a row's only block in two.
            for flags in ("", "--lora 2 --tp 2") if number else ("--tp 2", "--lora 2"):
                with self.subTest(number=number, flags=flags):
                    self.same_bits((UNSAVED, flags, "--model", folder), [("--model", file)])

    def test_the_keys_give_the_shape_that_config_json_would(self):
        scaled = replace(SMALL, head_dim=32, rope_theta=500000.0)
        cases = [
            (replace(SMALL, tied=True, kv_heads=1), {}, {}, []),
            (replace(SMALL, architecture="qwen3"), {"general.alignment": 256}, {}, []),
            (
                SMALL,
                {"llama.attention.sliding_window": 8},
                {"model_type": "mistral", "sliding_window": 8},
                [],
            ),
            (SMALL, {"llama.expert_count": 0, "llama.rope.scaling.type": "none"}, {}, [1.0] * 8),
        ]
        for factor, positions in ((32.0, 8192), (8.0, 64)):
            scaling = {"rope_type": "llama3", "factor": factor, "low_freq_factor": 1, "high_freq_factor": 4}
            config = {"rope_scaling": scaling | {"original_max_position_embeddings": positions}}
            cases.append((scaled, {}, config, llama3_divisors(scaled, factor, positions)))
        for number, (shape, keys, config, divisors) in enumerate(cases):
            with self.subTest(number):
                tensors = random_gguf.random_tensors(shape, "Q4_1")
                folder = write_folder(self.folder / str(number), shape, tensors, **config)
                tensors += [random_gguf.vector("rope_freqs.weight", divisors)] if divisors else []
                file = self.write(random_gguf.keys_of(shape) | keys, tensors)
                self.same_bits((UNSAVED, "--model", folder), [("--model", file)])

    def test_version_2_another_name_and_a_split_give_the_same_bits(self):
        whole = self.write()
        old = self.folder / "sha256-0123"
        old.write_bytes(b"GGUF\2" + whole.read_bytes()[5:])
        first = random_gguf.write_split(whole, KEYS, TENSORS, 3)
        for flags in ("", "--lora 2"):
            self.same_bits((UNSAVED, flags, "--model", whole), [("--model", old), ("--model", first)])
        (entry,) = self.takt("inspect --json", first).done["entries"]
        self.assertEqual(
            (entry["files"], entry["tensors"], entry["shape"]["head_dim"]), (3, len(TENSORS), 16)
        )
        second = self.folder / "model-00002-of-00003.gguf"
        self.refuse(second, "part 2 of 3", "-00001-of-00003.gguf")
        second.write_bytes((self.folder / "model-00003-of-00003.gguf").read_bytes())
        self.refuse(first, second.name, "does not belong")
        second.unlink()
        self.refuse(first, second.name, "No such file")

    def test_a_run_keeps_the_keys_and_no_weights_and_resumes_without_the_file(self):
        model = self.write(KEYS | TOKENS)
        run = (RUN, "--data-format text")
        whole = self.train(run, "--steps 3 --no-save --model", model)
        self.train(run, "--checkpoint-dir saved --model", model)
        keys, tensors = read(self.folder / "saved" / "takt-model-files")
        self.assertEqual((keys, tensors), (read(model)[0], {}))
        model.unlink()
        resumed = self.train(run, "--steps 3 --checkpoint-dir saved --resume")
        self.assertEqual(resumed.done["digest"], whole.done["digest"])

    def test_a_model_that_takt_would_get_wrong_is_refused_by_name(self):
        changes = {
            "general.architecture": "falcon",
            "llama.expert_count": 0.5,
            "llama.attention.scale": 0.5,
            "llama.attention.causal": False,
            "llama.attention.head_count": [4, 2],
            "llama.attention.value_length": 8,
            "llama.attention.layer_norm_rms_epsilon": math.nan,
            "llama.rope.dimension_count": 8,
            "llama.rope.scaling.type": "longrope",
            "llama.rope.scaling.factor": -4.0,
            "llama.rope.scaling.attn_factor": 2.0,
            "llama.block_count": 0,
            "general.type": "mmproj",
        }
        for key, value in changes.items():
            with self.subTest(key):
                self.refuse(self.write(KEYS | {key: value}), "model.gguf", key)
        self.refuse(self.write(KEYS | {"general.type": "adapter"}), "is an adapter", "--adapter")
        self.refuse(self.write(KEYS | {"llama.block_count": 2}), "blk.1.attn_norm.weight is missing")
        self.refuse(self.write(KEYS | {"llama.feed_forward_length": 32}), "blk.0.ffn_gate.weight", "[64, 32]")
        self.refuse(self.write(tensors=[]), "holds no tensors")
        self.refuse(self.write(tensors=TENSORS[1:]), "token_embd.weight is missing")
        self.refuse(self.write(tensors=TENSORS + TENSORS[-1:]), "output.weight twice")
        for name, values in (("blk.0.attn_q.bias", [0.0] * 64), ("rope_freqs.weight", [2.0] + [1.0] * 7)):
            self.refuse(self.write(tensors=[*TENSORS, random_gguf.vector(name, values)]), name)

    def test_a_damaged_file_is_refused_with_its_fault(self):
        model = self.write(KEYS | TOKENS)
        good = model.read_bytes()
        tokens = good.index(b"tokenizer.ggml.tokens") + 21
        tensor = good.index(b"blk.0.attn_q.weight") + 19
        huge = struct.pack("<Q", 1 << 62)
        patches = [
            (0, b"<htm", "not a GGUF file"),
            (0, b"version https://git-lfs.github.com", "git lfs pull"),
            (4, b"\0\0\0\3", "big-endian"),
            (4, b"\4", "version 4"),
            (8, huge, "at most 8192"),
            (24, huge, "key at byte 24"),
            (tokens, b"\15", "unknown kind"),
            (tokens + 4, b"\11", "array of arrays"),
            (tokens + 8, huge, "cut short or damaged"),
            (tokens + 16, huge, "cut short or damaged"),
            (good.index(b"llama.rope.freq_base"), b"llama.context_length", "twice"),
            (tensor + 4, b"\41", "rows of 33 values"),
            (tensor + 12, huge, "impossible shape"),
            (tensor + 20, b"\20", "blk.0.attn_q.weight has the type IQ2_XXS"),
            (tensor + 20, b"\143", "the type number 99"),
            (tensor + 24, bytes(8), "not after the one before"),
        ]
        cases = [(good[:at] + patch + good[at + len(patch) :], words) for at, patch, words in patches]
        cases += [(good[:length], "cut short") for length in (0, 10, tokens + 99999, tensor, len(good) - 1)]
        for number, (contents, words) in enumerate(cases):
            with self.subTest(number=number, words=words):
                model.write_bytes(contents)
                self.refuse(model, "model.gguf", words)
        self.refuse(self.write(KEYS | {"general.alignment": 48}), "general.alignment")


if __name__ == "__main__":
    main()
