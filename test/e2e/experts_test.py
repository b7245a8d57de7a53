"""What only mixtures of experts have. family_fixtures_test.py compares each with transformers."""

import array
import json
import shutil
from dataclasses import replace

import gguf_files
from chatting import chats, write_lines
from driver import DATA, TEXT, TaktTest, read_safetensors, strict_json
from gguf_files import Shape, Tensor, random_gguf, widen, write_safetensors
from harness import main

FAMILIES = DATA / "families"
ROWS = ("--seq 24 --threads 1 --data-format text --data", TEXT)
BATCH = (ROWS, "--micro-batch 1 --microbatches 4")
SMALL = Shape(hidden=64, ffn=32, architecture="qwen3moe", experts=5)


def tensors_of(folder, name="model.safetensors"):
    """Each one's shape, and its values in fp32."""
    header, start = read_safetensors(folder / name)
    data = (folder / name).read_bytes()[start:]
    found = {}
    for key, entry in header.items():
        stored = data[slice(*entry["data_offsets"])]
        count = len(stored) // gguf_files.TYPES[entry["dtype"]].size
        found[key] = entry["shape"], widen(Tensor(key, 0, count, entry["dtype"], stored))
    return found


def floats(values):
    return array.array("f", values)


def fused(tensors, module, leaves):
    """As transformers 5 has the experts in memory."""
    result = {key.replace(module, "mlp"): each for key, each in tensors.items() if ".experts." not in key}
    for start in {key.partition(".experts.")[0] for key in tensors if ".experts." in key}:
        for name, parts in (("gate_up_proj", leaves[:2]), ("down_proj", leaves[2:])):
            each = [
                tensors[f"{start}.experts.{expert}.{leaf}.weight"] for expert in range(5) for leaf in parts
            ]
            rows, columns = each[0][0]
            values = b"".join(values for _, values in each)
            result[f"{start.replace(module, 'mlp')}.experts.{name}"] = [5, len(parts) * rows, columns], values
    return result


class Experts(TaktTest):
    def variant(self, name, family, tensors=None, **keys):
        folder = self.folder / name
        folder.mkdir()
        config = json.loads((FAMILIES / family / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | keys))
        write_safetensors(folder / "model.safetensors", tensors or tensors_of(FAMILIES / family))
        return folder

    def loss(self, *arguments):
        return self.takt("eval --json --eval-batches 1", arguments, BATCH).done["loss"]

    def test_both_ways_of_storing_train_alike_and_are_exported_as_they_came(self):
        tensors = fused(tensors_of(FAMILIES / "mixtral"), "block_sparse_moe", ("w1", "w3", "w2"))
        folders = [FAMILIES / "mixtral", self.variant("fused", "mixtral", tensors)]
        for flags, export in (("--dp 2", ""), ("--lora 2 --lr 0.01", "--merge")):
            bits, exports = [], []
            for folder in folders:
                run = f"{folder.name}{export}"
                bits.append(
                    self.train("--model", folder, BATCH, flags, "--steps 2 --checkpoint-dir", run).bits
                )
                self.takt("export", run, f"{run}-out", export)
                exports.append(tensors_of(self.folder / f"{run}-out"))
                self.assertNotIn("takt", (self.folder / f"{run}-out" / "config.json").read_text())
            self.assertEqual(bits[0], bits[1])
            self.assertEqual(fused(exports[0], "block_sparse_moe", ("w1", "w3", "w2")), exports[1])
        self.assertIn("mixtral", self.takt("inspect", folders[0]).out)

    def test_it_makes_no_difference_which_slice_an_expert_is_in(self):
        # 17 experts of a million weights in each matrix are two slices.
        shape = Shape(1, 1024, 2, 1, 16, 1024, architecture="qwen3moe", experts=17)
        tensors = random_gguf.random_tensors(shape, "Q8_0")

        def turned(tensor):
            stored = b"".join(tensor.parts())
            return tensor._replace(pool=stored, start=5 * len(stored) // 17 // gguf_files.TYPES["Q8_0"].size)

        others = [turned(each) if each.depth or "gate_inp" in each.name else each for each in tensors]
        for name, each in (("one.gguf", tensors), ("other.gguf", others)):
            random_gguf.write(self.folder / name, random_gguf.keys_of(shape), each)
        flags = "--microbatches 1 --steps 1 --lora 1 --lora-targets v_proj"
        one, other = (self.streams(name, flags).steps[0] for name in ("one.gguf", "other.gguf"))
        for key in ("loss", "grad_norm"):
            self.assertAlmostEqual(one[key] / other[key], 1, delta=1e-5)

    def test_frozen_experts_stream_from_tensors_that_lie_apart(self):
        for family in ("granitemoe", "olmoe"):
            self.streams(FAMILIES / family, "--steps 2 --lora 2 --lora-targets q_proj,gate_up_proj")

    def streams(self, model, flags):
        run = ("--no-save --model", model, BATCH, flags)
        streamed = (run, "--swap all --swap-dir swap --threads 2")
        self.assertGreater(strict_json(self.takt("plan --json", streamed).out)["read_bytes"], 0)
        result = self.train(streamed)
        self.assertEqual(result.bits, self.train(run).bits)
        return result

    def test_the_balancing_loss_is_each_examples_own(self):
        run = ("--no-save --steps 3 --model", FAMILIES / "mixtral", ROWS)
        first, *others = (
            self.train(run, layout).steps
            for layout in (
                "--micro-batch 4 --microbatches 1",
                "--micro-batch 1 --microbatches 4 --pp 3",
                "--micro-batch 1 --microbatches 4 --dp 2",
            )
        )
        for step, same in (pair for other in others for pair in zip(first, other, strict=True)):
            self.assertAlmostEqual(step["loss"], same["loss"], delta=1e-5)
            self.assertAlmostEqual(step["grad_norm"], same["grad_norm"], delta=1e-5)
        # It is at least its weight times the number chosen, nearly.
        off = self.variant("off", "mixtral", output_router_logits=False)
        self.assertGreater(self.loss(FAMILIES / "mixtral") - self.loss(off), 0.5)

        tensors = tensors_of(FAMILIES / "mixtral")
        for key in ("model.embed_tokens.weight", "lm_head.weight"):
            tensors[key] = [512, 16], tensors[key][1] * 2
        model = self.variant("chat", "mixtral", tensors, vocab_size=512, max_position_embeddings=512)
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(DATA / "chat" / name, model)
        results = []
        for examples in (chats(3), *([each] for each in chats(3))):
            write_lines(self.folder / "chats.jsonl", examples)
            results.append(self.takt("eval --json chat --seq 512 --threads 1 --data chats.jsonl").done)
        packed, *alone = (each["loss"] * each["tokens"] for each in results)
        self.assertAlmostEqual(packed / sum(alone), 1, delta=1e-6)

    def with_router(self, name, row_of, silent=()):
        tensors = tensors_of(FAMILIES / "olmoe")
        for key, (shape, values) in tensors.items():
            if key.endswith("mlp.gate.weight"):
                rows = (row_of(floats(values[:64]), expert) for expert in range(5))
                tensors[key] = shape, b"".join(floats(row).tobytes() for row in rows)
            elif any(f".experts.{expert}.down_proj" in key for expert in silent):
                tensors[key] = shape, bytes(len(values))
            elif "down_proj" in key:
                tensors[key] = shape, floats(8 * value for value in floats(values)).tobytes()
        return self.variant(name, "olmoe", tensors, num_experts_per_tok=1, norm_topk_prob=True)

    def test_ties_go_to_the_earlier_expert_and_an_idle_one_gets_no_gradient(self):
        model = self.with_router("tied", lambda row, _: row)
        self.assertEqual(
            self.loss(model), self.loss(self.with_router("one", lambda row, _: row, (1, 2, 3, 4)))
        )
        self.train(
            "--model", model, BATCH, "--steps 3 --weight-decay 0 --fixed-layers 1 --checkpoint-dir run"
        )
        self.takt("export run out")
        before, after = tensors_of(model), tensors_of(self.folder / "out")
        for key in (key for key in before if ".experts." in key):
            self.assertEqual(before[key] == after[key], ".experts.0." not in key, key)

    def test_routing_is_in_fp32_whatever_the_products_are(self):
        # Both choose by the sign of one input. Rounded, the close rows would tie.
        close, far, tied = (
            self.with_router(str(step), lambda _, expert, step=step: [1 + expert * step] + [0] * 15)
            for step in (2**-20, 1, 0)
        )
        for dtype in ("--dtype bf16", "--dtype int16"):
            self.assertEqual(self.loss(close, dtype), self.loss(far, dtype))
            self.assertNotEqual(self.loss(close, dtype), self.loss(tied, dtype))

    def test_what_is_not_built_is_refused_by_name(self):
        for axis in ("--tp", "--sp"):
            self.refused(("train --model", FAMILIES / "olmoe", BATCH, axis, 2), axis, "olmoe")
        self.refused(("train --lora 2 --lora-targets w1 --model", FAMILIES / "mixtral", BATCH), "up_proj")
        for number, (family, key, value) in enumerate(
            [
                ("mixtral", "router_jitter_noise", 0.01),
                ("mixtral", "num_experts_per_tok", 6),
                ("mixtral", "num_experts", 4),
                ("mixtral", "router_aux_loss_coef", -1),
                ("olmoe", "clip_qkv", 8),
                ("olmoe", "hidden_act", "gelu_pytorch_tanh"),
                ("qwen3_moe", "mlp_only_layers", "1"),
            ]
        ):
            self.refused(("plan --model", self.variant(str(number), family, **{key: value})), key)
        tensors = tensors_of(FAMILIES / "olmoe")
        lost = "model.layers.1.mlp.experts.3.up_proj.weight"
        more = tensors | {lost.replace(".3.", ".5."): tensors[lost]}
        self.refused(("plan --model", self.variant("more", "olmoe", more)), "experts.5.up_proj")
        del tensors[lost]
        self.refused(("plan --model", self.variant("less", "olmoe", tensors)), lost)

    def write_gguf(self, shape, name="model.gguf"):
        tensors = random_gguf.random_tensors(shape, "Q8_0,F16,Q4_0")
        random_gguf.write(self.folder / name, random_gguf.keys_of(shape), tensors)
        return {tensor.name: tensor for tensor in tensors}

    def test_a_gguf_model_is_trained_and_exported_both_ways(self):
        for shape, name in ((SMALL, "mlp.experts.3.up_proj"), (replace(SMALL, architecture="llama"), "3.w3")):
            run = shape.architecture
            tensors = self.write_gguf(shape)
            self.train("--model model.gguf", BATCH, "--steps 1 --lr 0 --checkpoint-dir", run)
            self.takt("export", run, f"{run}.gguf")
            self.takt("export --format safetensors", run, f"{run}-folder")
            for key, tensor in gguf_files.read(self.folder / f"{run}.gguf")[1].items():
                self.assertEqual(tensor.depth, tensors[key].depth)
                self.assertTrue(floats(widen(tensor)) == floats(widen(tensors[key])), key)
            (third,) = (
                v
                for k, (_, v) in tensors_of(self.folder / f"{run}-folder").items()
                if name in k and ".1." in k
            )
            stored = widen(tensors["blk.1.ffn_up_exps.weight"])[3 * len(third) : 4 * len(third)]
            self.assertTrue(floats(third) == floats(stored))
            self.assertEqual(self.loss(f"{run}-folder"), self.loss("model.gguf"))

    def test_llama_cpp_would_add_to_each_expert_what_a_merge_adds(self):
        tensors = self.write_gguf(SMALL)
        self.train("--model model.gguf --lora 2 --rslora --lr 0.02 --steps 3 --checkpoint-dir run", BATCH)
        for flags in (
            "adapter.gguf",
            "merged.gguf --merge --dtype fp32",
            "folder --merge --format safetensors",
        ):
            self.takt("export run", flags)
        for merged in ("merged.gguf", "folder"):
            self.assertAlmostEqual(self.loss(merged), self.loss("run"), delta=1e-5)
        keys, adapter = gguf_files.read(self.folder / "adapter.gguf")
        merged = gguf_files.read(self.folder / "merged.gguf")[1]
        for name in (f"blk.1.ffn_{part}_exps.weight" for part in ("gate", "up", "down")):
            weight, rank = tensors[name], adapter[f"{name}.lora_b"].columns
            self.assertEqual([adapter[f"{name}.lora_{x}"].depth for x in "ab"], [5, 5])
            a, b = (floats(widen(adapter[f"{name}.lora_{x}"])) for x in "ab")
            before, after = floats(widen(weight)), floats(widen(merged[name]))
            self.assertNotEqual(before, after)
            for at in range(0, len(before), 37):
                row, column = divmod(at, weight.columns)
                first = row // (weight.rows // 5) * rank
                update = sum(
                    b[row * rank + k] * a[(first + k) * weight.columns + column] for k in range(rank)
                )
                self.assertAlmostEqual(
                    after[at] - before[at], update * keys["adapter.lora.alpha"] / rank, delta=1e-6
                )

    def test_qwen3_30b_is_planned_into_2_gib(self):
        shape = random_gguf.LIKE["qwen3-30b-a3b"]
        tensors = random_gguf.random_tensors(shape)
        random_gguf.write(self.folder / "30b.gguf", random_gguf.keys_of(shape), tensors, hollow=True)
        targets = "--lora 16 --lora-targets q_proj,k_proj,v_proj,o_proj --threads 2 --microbatches 1"
        plan = strict_json(self.takt("plan --json --model 30b.gguf --total-memory 2G", targets).out)
        self.assertLessEqual(plan["total_memory_bytes"], 2 << 30)


if __name__ == "__main__":
    main()
