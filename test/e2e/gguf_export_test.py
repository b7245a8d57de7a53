"""Exports as GGUF: adapters, merged models and fully trained ones."""

import array
import fcntl
import json
import resource
from dataclasses import replace

from driver import TEXT, TaktTest, read_safetensors
from gguf_files import (
    Shape,
    is_paired,
    llama3_divisors,
    module_of,
    random_gguf,
    read,
    unpaired,
    widen,
    write_folder,
)
from harness import main

DATA = "--seq 16 --micro-batch 2 --microbatches 1 --threads 1 --data-format text --data text.txt"
RUN = (DATA, "--steps 3 --warmup 0 --checkpoint-dir saved")
SHAPE = Shape(layers=2, hidden=32, heads=4, kv_heads=2, head_dim=16, ffn=64, rope_theta=500000.0)
MORE_KEYS = {"general.file_type": 2, "general.alignment": 64, "tokenizer.ggml.tokens": ["a", "b"]}


def floats(data):
    return array.array("f", data)


def tensors_of(path):
    header, start = read_safetensors(path)
    data = path.read_bytes()[start:]
    return {name: data[slice(*entry["data_offsets"])] for name, entry in header.items()}


class GgufExportTest(TaktTest):
    def setUp(self):
        super().setUp()
        (self.folder / "text.txt").write_bytes(TEXT.read_bytes()[:97])

    def model(self, shape=SHAPE, parts=1):
        self.keys = random_gguf.keys_of(shape) | MORE_KEYS
        self.tensors = random_gguf.random_tensors(shape, "Q4_0,Q5_1")
        self.tensors.insert(0, random_gguf.vector("rope_freqs.weight", llama3_divisors(shape, 8.0, 8192)))
        if parts > 1:
            return random_gguf.write_split(self.folder / "model.gguf", self.keys, self.tensors, parts)
        return random_gguf.write(self.folder / "model.gguf", self.keys, self.tensors)

    def loss(self, *model):
        return self.takt("eval --json", *model, DATA).done["loss"]

    def assert_same_keys(self, keys, **changes):
        reference = random_gguf.write(self.folder / "keys.gguf", self.keys, [])
        self.assertEqual(
            keys, read(reference)[0] | {f"general.{key}": value for key, value in changes.items()}
        )

    def test_an_adapter_holds_pefts_pairs_in_the_row_order_of_its_model(self):
        for family in ("llama", "qwen3"):
            with self.subTest(family):
                shape = replace(SHAPE, architecture=family)
                model = self.model(shape)
                if family == "llama":
                    model = write_folder(self.folder / "folder", shape, self.tensors[1:])
                self.train(
                    RUN, "--lora 4 --lora-alpha 6 --lr 1e-2 --checkpoint-dir", family, "--model", model
                )
                self.takt("export", family, f"{family}-peft")
                self.takt("export", family, f"new/{family} --format gguf")
                keys, tensors = read(self.folder / "new" / family)
                kind = {"general.architecture": family, "general.type": "adapter", "adapter.type": "lora"}
                self.assertEqual(keys, kind | {"adapter.lora.alpha": 6})
                pairs = {}
                for name, tensor in tensors.items():
                    values = widen(tensor)
                    self.assertEqual(tensor.rows if name.endswith(".weight.lora_a") else tensor.columns, 4)
                    if is_paired(shape, name) and name.endswith(".weight.lora_b"):
                        values = unpaired(values, tensor.rows, shape.width)
                    self.assertTrue(any(values), name)
                    pairs[f"base_model.model.{module_of(name)}.lora_{name[-1].upper()}.weight"] = values
                self.assertTrue(pairs == tensors_of(self.folder / f"{family}-peft/adapter_model.safetensors"))
        self.refused(("eval --model new/llama", DATA), "is an adapter")

    def test_a_rank_stabilised_adapter_gets_the_alpha_that_llama_cpp_needs(self):
        model = self.model()
        self.train(RUN, "--lora 16 --lora-alpha 6 --model", model)
        self.takt("export saved peft")
        config = self.folder / "peft/adapter_config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"use_rslora": True}))
        self.train(RUN, "--adapter peft --checkpoint-dir stabilised --model", model)
        self.takt("export stabilised adapter.gguf")
        self.assertEqual(read(self.folder / "adapter.gguf")[0]["adapter.lora.alpha"] / 16, 6 / 4)

    def test_a_merge_keeps_the_loss_the_keys_and_the_other_tensors(self):
        model = self.model(parts=3)
        self.train(RUN, "--lora 4 --lora-targets q_proj,k_proj,v_proj --lr 3e-2 --model", model)
        before, trained = self.loss(model), self.loss("saved")
        self.assertLess(trained, before - 0.05)
        self.assertEqual(self.takt("export --json saved merged --merge").done["dtype"], "fp16")
        self.assertAlmostEqual(self.loss("merged"), trained, delta=1e-3)
        self.takt("export saved wide.gguf --merge --dtype fp32")
        self.takt("export saved folder --merge --format safetensors")
        self.assertAlmostEqual(self.loss("wide.gguf"), trained, delta=1e-5)
        self.assertEqual(self.loss("folder"), self.loss("wide.gguf"))
        self.takt("export saved adapter")
        self.takt("export adapter again --merge --model", model)
        self.assertEqual((self.folder / "again").read_bytes(), (self.folder / "merged").read_bytes())
        keys, tensors = read(self.folder / "merged")
        self.assert_same_keys(keys)
        self.assertEqual(list(tensors), [tensor.name for tensor in self.tensors])
        for old in self.tensors:
            new = tensors[old.name]
            if old.name.split(".")[-2] in ("attn_q", "attn_k", "attn_v"):
                self.assertEqual(new.type, "F16")
            else:
                self.assertEqual((new.type, new.pool), (old.type, b"".join(old.parts())), old.name)

    def test_an_adapter_on_a_tied_head_is_merged_into_a_head_of_its_own(self):
        self.train(
            RUN, "--lora 4 --lora-targets lm_head --lr 3e-2 --model", self.model(replace(SHAPE, tied=True))
        )
        self.refused("export saved adapter.gguf", "lm_head", "tied", "--merge")
        self.takt("export saved merged.gguf --merge --dtype fp32")
        self.assertAlmostEqual(self.loss("merged.gguf"), self.loss("saved"), delta=1e-5)
        tensors = read(self.folder / "merged.gguf")[1]
        self.assertEqual((tensors["token_embd.weight"].type, tensors["output.weight"].type), ("Q4_0", "F32"))

    def test_full_training_from_gguf_gives_gguf_without_the_model(self):
        model = self.model(replace(SHAPE, hidden=4160, layers=1, heads=2, kv_heads=1, head_dim=32, ffn=32))
        digest = self.train(RUN, "--steps 1 --model", model).done["digest"]
        model.unlink()
        self.takt("export saved trained")
        self.assertEqual(
            self.train(DATA, "--steps 1 --lr 0 --no-save --model trained").done["digest"], digest
        )
        self.takt("export saved half.gguf --dtype bf16")
        keys, tensors = read(self.folder / "half.gguf")
        self.assert_same_keys(keys, file_type=32)
        self.assertEqual(
            {(each.rows > 0, each.type) for each in tensors.values()}, {(True, "BF16"), (False, "F32")}
        )
        for new, old in zip(
            floats(tensors["rope_freqs.weight"].pool), floats(self.tensors[0].pool), strict=True
        ):
            self.assertAlmostEqual(new, old, delta=1e-5)
        self.takt("export saved folder --format safetensors")
        self.assertEqual(self.loss("folder"), self.loss("trained"))

    def test_a_run_from_a_folder_needs_the_keys_of_its_model(self):
        self.model()
        self.train(RUN, "--model", write_folder(self.folder / "folder", SHAPE, self.tensors[1:]))
        self.refused("export saved trained.gguf", "convert_hf_to_gguf.py")
        random_gguf.write(self.folder / "other.gguf", self.keys | {"llama.rope.freq_base": 100.0}, [])
        self.refused("export saved trained.gguf --tokenizer other.gguf", "other.gguf", "rope_theta")
        self.takt("export saved trained.gguf --tokenizer model.gguf")
        self.assertEqual(self.loss("trained.gguf"), self.loss("saved"))

    def test_the_file_appears_whole_and_replaces_nothing(self):
        model = self.model()
        self.train(RUN, "--lora 2 --model", model)
        before = model.read_bytes()
        for taken in ("model.gguf", "saved"):
            self.refused(f"export saved {taken} --merge", taken, "exists")
        self.assertEqual(model.read_bytes(), before)
        self.refused("export saved saved/step-00000003/merged.gguf --merge", "keeps its checkpoints")
        cramped = self.start("export saved new/merged.gguf --merge", limits={resource.RLIMIT_FSIZE: 8192})
        self.failed(cramped.finish(), 1, "new/merged.gguf")
        self.assertFalse((self.folder / "new").exists())
        partial = self.folder / "merged.gguf.partial"
        with partial.open("w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            self.refused("export saved merged.gguf --merge", "another export")
        self.takt("export saved merged.gguf --merge")
        self.assertFalse(partial.exists())


if __name__ == "__main__":
    main()
