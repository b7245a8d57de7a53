"""Adapters: their arithmetic beside PEFT's, their checkpoints, and their folders."""

import json
import math
import os
import shutil
import struct

from driver import DATA, ORACLE_RATE, TEXT, TINY, TaktTest, read_safetensors, snapshot, strict_json
from harness import main
from sealing import SEAL

TOLERANCE = 2e-5
ADAPTERS = DATA / "adapters"
TIED, UNTIED = DATA / "fixture/tied", DATA / "fixture/untied"
BATCH = ("--seq 32 --micro-batch 1 --microbatches 4 --threads 1 --data", TEXT)
SCORING = ("--json --eval-batches 2", BATCH)
WEIGHTS, CONFIG = "adapter_model.safetensors", "adapter_config.json"
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"


def tensors_of(path):
    """Each tensor's type, shape and bytes."""
    header, start = read_safetensors(path)
    data = path.read_bytes()[start:]
    return {name: (e["dtype"], e["shape"], data[slice(*e["data_offsets"])]) for name, e in header.items()}


def write_tensors(path, tensors):
    header, data = {}, b""
    for name, (dtype, shape, values) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(values)]}
        data += values
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def floats(tensor):
    return [value for (value,) in struct.iter_unpack("<f", tensor[2])]


class AdapterTest(TaktTest):
    def loss(self, *arguments):
        return self.takt("eval", *arguments, SCORING).done["loss"]

    def copy(self, source, name):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return shutil.copytree(source, self.folder / name)

    def edited(self, keys, source="blocks"):
        folder = self.copy(ADAPTERS / source, "edited")
        (folder / CONFIG).write_text(json.dumps(json.loads((folder / CONFIG).read_text()) | keys))
        return folder


class Arithmetic(AdapterTest):
    def follow(self, model, adapter, layouts):
        expected = [strict_json(line) for line in (ADAPTERS / f"{adapter}.jsonl").read_text().splitlines()]
        run = ("--model", model, "--adapter", ADAPTERS / adapter, BATCH, ORACLE_RATE, "--steps 20 --no-save")
        for layout in layouts:
            for got, want in zip(self.train(run, layout).steps, expected, strict=True):
                self.assertAlmostEqual(got["loss"], want["loss"], delta=TOLERANCE, msg=layout)
                self.assertAlmostEqual(got["grad_norm"] / want["grad_norm"], 1, delta=TOLERANCE, msg=layout)

    def test_adapters_on_all_of_the_blocks_follow_peft_on_every_axis(self):
        self.follow(UNTIED, "blocks", ["", "--pp 3", "--dp 2", "--tp 2", "--sp 2"])

    def test_rank_stabilised_ones_on_a_tied_head_follow_peft(self):
        self.follow(TIED, "head", ["", "--pp 2 --tp 2", "--dp 2 --sp 2"])

    def test_one_on_a_head_of_several_slices_follows_peft(self):
        self.follow(DATA / "awkward/wide", "wide", ["", "--pp 3 --dp 2"])

    def test_the_bits_do_not_depend_on_schedule_recompute_swap_or_threads(self):
        run = ("--model", TIED, "--adapter", ADAPTERS / "head", BATCH, "--steps 3 --dropout 0.1 --no-save")
        variants = ["--pp 2 --schedule zb-v --recompute bubble", "--pp 4 --schedule zb-h1", "--threads 3"]
        self.same_bits(run, [*variants, "--swap all --swap-dir swap --recompute full", "--isa portable"])

    def test_fresh_ones_start_as_pefts_do_and_change_nothing_at_first(self):
        run = ("--model", UNTIED, BATCH, "--steps 1 --weight-decay 0")
        (step,) = self.train(run, "--lora 16 --checkpoint-dir run").steps
        self.assertEqual(step["loss"], self.train(run, "--no-save").steps[0]["loss"])
        self.assertEqual(step["lr"], 2e-5, "a tenth of the way to 2e-4")
        self.takt("export run out")
        tensors = tensors_of(self.folder / "out" / WEIGHTS)
        self.assertEqual(len(tensors), 4 * 7 * 2)
        for name, tensor in tensors.items():
            # With B at zero, A has had no gradient yet, and B has moved by the rate.
            bound = 1 / math.sqrt(tensor[1][1]) if "lora_A" in name else 2.0001e-5
            values = [value / bound for value in floats(tensor)]
            self.assertTrue(-1 <= min(values) < -0.97 and 0.97 < max(values) <= 1, name)
            if "lora_A" in name:
                self.assertAlmostEqual(sum(abs(v) < 0.5 for v in values) / len(values), 0.5, delta=0.07)

    def test_targets_match_whole_parts_at_the_end_of_a_name(self):
        self.train(TINY, "--lora 2 --lora-targets 1.self_attn.q_proj,lm_head --steps 1 --checkpoint-dir run")
        self.takt("export run out")
        modules = {name.rpartition(".lora_")[0] for name in tensors_of(self.folder / "out" / WEIGHTS)}
        self.assertEqual(
            modules, {"base_model.model.model.layers.1.self_attn.q_proj", "base_model.model.lm_head"}
        )
        for target in ("proj", "self_attn", "embed_tokens", "input_layernorm"):
            self.refused(
                ("train", TINY, "--lora 2 --lora-targets", f"q_proj,{target}"), f" {target} ", "up_proj"
            )

    def test_settings_without_a_rank_or_past_their_limits_are_refused(self):
        for flag in ("--lora-alpha 4", "--lora-targets q_proj", "--rslora"):
            self.refused(("train", TINY, flag), flag.split()[0], "needs --lora")
        for flags in ("--lora 0", "--lora 4097", "--lora 2 --lora-alpha -1", "--lora 2 --lora-targets ,"):
            self.refused(("train", TINY, flags), flags.split()[-2])
        self.refused(("train", TINY, "--lora 2 --lora-targets", "q_proj," * 200), "1024 bytes")
        self.refused(("train", TINY, "--lora 2 --lora-alpha 0"), "--lora-alpha")


class Checkpoints(AdapterTest):
    RUN = (BATCH, "--lora 3 --lora-alpha 5 --rslora --lora-targets v_proj,up_proj,lm_head --lr 0.01")
    RESUME = "--checkpoint-dir run --resume --threads 1"

    def begin(self, *arguments):
        self.model = self.copy(TIED, "model")
        return self.train("--model model", self.RUN, "--checkpoint-dir run --steps 2", *arguments)

    def test_they_hold_only_adapters_and_resume_without_the_flags_on_any_layout(self):
        legs = [self.begin("--pp 2")]
        (entry,) = self.takt("inspect --json run").done["entries"]
        self.assertEqual(entry["parameters"], 3 * (4 * (64 + 32 + 64 + 176) + 64 + 256))
        self.assertLess(entry["bytes"], 12 * entry["parameters"] + 20000)
        self.assertEqual(entry["base"]["path"], str(self.model.resolve()))
        legs += [self.train(self.RESUME, layout, "--more-steps 1") for layout in ("--pp 3", SEAL)]
        unbroken = self.train("--model model", self.RUN, "--no-save --steps 4")
        self.assertEqual(([s for leg in legs for s in leg.steps], legs[-1].done["digest"]), unbroken.bits)

    def test_a_fresh_model_is_drawn_again_from_its_first_seed(self):
        run = (TINY, "--lora 2 --seed 5 --lr 0.01")
        first = self.train(run, "--checkpoint-dir run --steps 2 --eval-batches 1 --eval-data", TEXT)
        again = self.takt("eval run --json --seq 16 --micro-batch 1 --eval-batches 1 --data", TEXT)
        self.assertEqual(again.done["loss"], first.steps[-1]["val_loss"])
        resumed = self.train(self.RESUME, "--steps 4 --seed 6 --allow-change recipe")
        self.assertEqual(resumed.done["digest"], self.train(run, "--no-save --steps 4").done["digest"])
        self.refused("export run out --merge", "fresh model")

    def test_a_moved_model_is_accepted_and_remembered(self):
        self.begin()
        loss = self.loss("run")
        self.copy(self.model, "moved")
        shutil.rmtree(self.model)
        for command in (("train", self.RESUME), ("eval run", SCORING), "export run whole --merge"):
            self.refused(command, "no longer at", "--model")
        self.takt("export run alone")
        self.assertEqual(self.loss("run --model moved"), loss)
        self.takt("export run whole --merge --model moved")
        self.train(self.RESUME, "--model moved --steps 3")
        self.train(self.RESUME, "--steps 4")

    def test_a_model_that_differs_in_one_bit_is_refused_though_it_keeps_its_size_and_time(self):
        self.begin()
        path = self.model / "model.safetensors"
        facts, whole = path.stat(), path.read_bytes()
        saved = snapshot(self.folder / "run")
        for at in (read_safetensors(path)[1], len(whole) // 4 * 2, len(whole) - 2):
            with path.open("r+b") as file:
                file.write(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
            os.utime(path, ns=(facts.st_atime_ns, facts.st_mtime_ns))
            self.refused(("train", self.RESUME, "--pp 2"), "another model")
        for command in (("eval run", SCORING), "export run out", "export run out --merge"):
            self.refused(command, "another model", "--model")
        self.assertEqual((snapshot(self.folder / "run"), (self.folder / "out").exists()), (saved, False))
        self.takt("export run out --model", TIED)
        self.assertIn("another model", self.train(self.RESUME, "--steps 3 --allow-change model").err)
        self.refused(("train", self.RESUME, "--model", TIED), "another model")

    def test_other_adapters_than_the_saved_ones_are_refused(self):
        self.begin()
        self.refused(("train", self.RESUME, "--lora 4"), "--lora 3", "now 4")
        self.refused(("train", self.RESUME, "--lora-alpha 6"), "--lora-alpha 5", "now 6")
        self.refused(("train", self.RESUME, "--lora-targets v_proj,lm_head"), "up_proj.lora_A")
        self.refused(("train", self.RESUME, "--lora-targets all-linear,lm_head"), "lacks", "q_proj.lora_A")
        self.train(TINY, "--steps 1 --checkpoint-dir whole")
        self.refused("train --checkpoint-dir whole --resume --lora 2", "without --lora")
        self.refused("export whole out --merge", "no adapters")

    def test_a_resume_may_repeat_its_adapter_or_have_lost_it_but_takes_no_other(self):
        self.copy(ADAPTERS / "head", "start")
        run = ("--model", TIED, BATCH, self.RESUME, "--more-steps 1 --adapter")
        for _ in range(2):
            self.train(run, "start")
        self.takt("export run other --step 1")
        self.refused(("train", run, "other"), "another adapter")
        shutil.rmtree(self.folder / "start")
        self.assertEqual(self.train(run, "start").done["resumed_step"], 2)

    def test_a_checkpoint_of_format_version_2_still_resumes(self):
        sample = DATA / "checkpoint-v2"
        self.copy(sample / "saved", "run")
        start = ("--model", sample / "model", "--data", TEXT, "--steps 5")
        unbroken = self.train(start, (sample / "flags.txt").read_text(), "--no-save")
        for got, want in zip(self.train(start, self.RESUME).steps, unbroken.steps[3:], strict=True):
            self.assertAlmostEqual(got["loss"], want["loss"], delta=TOLERANCE)
            self.assertAlmostEqual(got["grad_norm"] / want["grad_norm"], 1, delta=TOLERANCE)


class Folders(AdapterTest):
    def test_an_export_says_how_it_is_scaled_and_has_the_checkpoints_loss(self):
        run = self.train(
            "--model", TIED, "--adapter", ADAPTERS / "head", BATCH, "--steps 2 --checkpoint-dir run"
        )
        self.takt("export run out")
        self.assertEqual(sorted(os.listdir(self.folder / "out")), [CONFIG, WEIGHTS])
        config = strict_json((self.folder / "out" / CONFIG).read_text())
        expected = {"r": 3, "lora_alpha": 5, "use_rslora": True, "base_model_name_or_path": str(TIED)}
        self.assertEqual(config, config | expected)
        self.assertCountEqual(config["target_modules"], ["k_proj", "down_proj", "lm_head"])
        again = self.takt("eval", TIED, "--adapter out", SCORING).done
        self.assertEqual((again["loss"], again["digest"]), (self.loss("run"), run.done["digest"]))
        self.refused("export run out", "already holds")
        (self.folder / "out" / WEIGHTS).unlink()
        self.takt("export run out")

    def test_a_merge_keeps_the_loss_and_unties_a_head_that_has_an_adapter(self):
        tensors = tensors_of(TIED / "model.safetensors")
        only_head = {HEAD if name == EMBEDDING else name: tensor for name, tensor in tensors.items()}
        cases = [(tensors, "q_proj"), (tensors, "lm_head"), (only_head, "all-linear,lm_head")]
        for number, (stored, targets) in enumerate([*cases, (tensors | only_head, "lm_head")]):
            write_tensors(self.copy(TIED, "model") / "model.safetensors", stored)
            run = f"--lora 33 --lora-targets {targets} --lr 0.01 --steps 2 --checkpoint-dir run-{number}"
            self.train("--model model", BATCH, run)
            self.takt(f"export run-{number} out-{number} --merge")
            loss = self.loss(f"run-{number}")
            self.assertAlmostEqual(self.loss(f"out-{number}"), loss, delta=1e-6)
            self.assertGreater(abs(self.loss("model") - loss), 1e-3)
            config = strict_json((self.folder / f"out-{number}/config.json").read_text())
            self.assertEqual(config["tie_word_embeddings"], targets == "q_proj")

    def test_a_peft_folder_is_merged_into_the_model_that_it_fits(self):
        for model, name in ((UNTIED, "blocks"), (TIED, "head")):
            self.takt("export", ADAPTERS / name, name, "--merge --model", model)
            self.assertAlmostEqual(
                self.loss(name), self.loss(model, "--adapter", ADAPTERS / name), delta=1e-6
            )
        adapter = self.edited({})
        self.refused(("export", adapter, "out --merge"), "--model")
        self.refused(("export", adapter, "out --merge --model", DATA / "awkward/odd"), "fit no tensor")
        tensors = tensors_of(adapter / WEIGHTS)
        name, (dtype, shape, values) = next(iter(tensors.items()))
        extra = "base_model.model.model.embed_tokens.lora_embedding_A"
        for change, said in (
            ({extra: tensors[name]}, extra),
            ({name: (dtype, shape, b"\xff" * 4 + values[4:])}, "not finite"),
        ):
            write_tensors(adapter / WEIGHTS, tensors | change)
            self.refused(("export", adapter, "out --merge --model", UNTIED), said)
        self.assertFalse((self.folder / "out").exists())

    def test_a_merge_is_right_for_matrices_larger_than_its_buffers(self):
        batch = ("--seq 8 --micro-batch 1 --microbatches 1 --threads 1 --data", TEXT)
        self.train("--layers 1 --hidden 38 --heads 1 --ffn 2101", batch, "--steps 1 --checkpoint-dir first")
        self.takt("export first model")
        self.train("--model model --lora 2 --lr 0.01 --steps 2 --checkpoint-dir run", batch)
        self.takt("export run out --merge")
        self.assertAlmostEqual(self.loss("out"), self.loss("run"), delta=1e-6)

    def test_options_that_would_change_the_result_are_refused_by_name(self):
        options = {"use_dora": True, "rank_pattern": {"q_proj": 2}, "alpha_pattern": {"q_proj": 2}}
        options |= {"modules_to_save": ["norm"], "bias": "all", "lora_bias": True, "layers_to_transform": [0]}
        options |= {"target_modules": ".*_proj", "lora_dropout": 0.05, "init_lora_weights": "pissa_niter_4"}
        options |= {"peft_type": "IA3", "task_type": "SEQ_CLS", "exclude_modules": ["k_proj"], "r": 0}
        options |= {"lora_alpha": "8", "use_rslora": 1, "ensure_weight_tying": True, "invented_later": 0.5}
        for key, value in [*options.items(), ("layers_to_transform", 0)]:
            with self.subTest(key):
                adapter = self.edited({key: value})
                self.refused(("train --model", UNTIED, "--adapter", adapter, BATCH), CONFIG, f'"{key}"')

    def test_what_leaves_the_result_alone_is_accepted(self):
        loss = self.loss(UNTIED, "--adapter", ADAPTERS / "blocks")
        names = [name[17:].rpartition(".lora_")[0] for name in tensors_of(ADAPTERS / "blocks" / WEIGHTS)]
        ends = sorted({name.rpartition(".")[2] for name in names})
        for targets in (names, "all-linear", [*ends, "query_key_value"]):
            keys = {"target_modules": targets, "lora_dropout": 0.1, "init_lora_weights": "gaussian"}
            adapter = self.edited(
                keys | {"invented_later": None, "auto_mapping": {"a": 1}, "lora_alpha": 12.0}
            )
            self.assertEqual(self.loss(UNTIED, "--adapter", adapter), loss)
        self.assertGreater(abs(self.loss(UNTIED) - loss), 1e-3)

    def test_tensors_that_do_not_fit_the_model_are_refused(self):
        def refused(model, adapter, *names):
            self.refused(("eval", model, "--adapter", adapter, SCORING), *names)

        refused(DATA / "awkward/odd", ADAPTERS / "blocks", "lora_A", "made for this model")
        refused(UNTIED, ADAPTERS / "head", "base_layer.weight", "differs")
        refused(UNTIED, self.edited({"r": 5}), "shape [4, 64]")
        refused(UNTIED, self.edited({"target_modules": ["q_proj"]}), "no adapter of a linear map")
        refused(UNTIED, self.edited({"target_modules": ["wq"]}), "target_modules")
        refused(UNTIED, UNTIED, CONFIG)
        self.refused(
            ("train --model", UNTIED, "--adapter", ADAPTERS / "blocks", BATCH, "--lora 8"), "--lora 4"
        )
        self.refused(("eval", ADAPTERS / "blocks", SCORING), "--adapter")
        adapter = self.edited({})
        tensors = tensors_of(adapter / WEIGHTS)
        name, (dtype, shape, values) = next(iter(tensors.items()))
        extra = "base_model.model.model.embed_tokens.lora_embedding_A"
        write_tensors(adapter / WEIGHTS, tensors | {extra: tensors[name]})
        refused(UNTIED, adapter, extra)
        write_tensors(adapter / WEIGHTS, tensors | {name: (dtype, shape, b"\xff\xff" + values[2:])})
        refused(UNTIED, adapter, name, "not finite")
        (adapter / WEIGHTS).rename(adapter / "adapter_model.bin")
        refused(UNTIED, adapter, "only safetensors")


if __name__ == "__main__":
    main()
