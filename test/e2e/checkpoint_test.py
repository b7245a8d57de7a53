"""Saving, resuming, refusing, and what happens to damage."""

import ctypes
import json
import math
import random
import re
import shutil
import signal
import struct

from driver import DATA, SEED, TEXT, TINY, TINY_ON, TaktTest, read_safetensors, snapshot
from harness import main

RECIPE = "--dropout 0.1 --shuffle --seed 3 --swap-dir swap"
RUN = (TINY, RECIPE)
SAVING = (RUN, "--checkpoint-dir saved")


class Resume(TaktTest):
    def test_every_leg_of_a_run_may_have_another_layout(self):
        layouts = ["--pp 1", "--pp 3 --schedule gpipe", "--pp 2 --schedule zb-v --recompute full"]
        layouts += ["--pp 2 --swap all", "--pp 8 --isa portable", "--threads 2 --swap optimizer,weights"]
        for model in ("", "--tied", "--tied --vocab 9001"):
            unbroken = self.train(RUN, model, "--steps", 2 * len(layouts))
            legs = []
            for layout in layouts:
                legs.append(self.train(SAVING, model, layout, "--resume --more-steps 2"))
                shutil.rmtree(self.folder / "swap", ignore_errors=True)
            self.assertEqual(([s for leg in legs for s in leg.steps], legs[-1].done["digest"]), unbroken.bits)
            self.assertEqual([leg.done["resumed_step"] for leg in legs], [0, 2, 4, 6, 8, 10])
            self.assertIn("step 1", legs[0].err)
            shutil.rmtree(self.folder / "saved")

    def test_shuffle_warmup_and_decay_resume_exactly_across_epochs(self):
        (self.folder / "text").write_bytes(TEXT.read_bytes()[: 16 * 13 + 1])
        run = (TINY_ON, "text --warmup 4 --decay-steps 12 --min-lr 1e-4", RECIPE)
        unbroken = self.train(run, "--steps 14")
        legs = [self.train(run, "--checkpoint-dir saved --resume --steps", steps) for steps in (2, 7, 14)]
        self.assertEqual(([s for leg in legs for s in leg.steps], legs[-1].done["digest"]), unbroken.bits)
        cosine = [1e-4 + 9e-4 * (1 + math.cos(math.pi * n / 8)) / 2 for n in range(1, 9)]
        for step, rate in zip(unbroken.steps, [2.5e-4, 5e-4, 7.5e-4, 1e-3, *cosine, 1e-4, 1e-4], strict=True):
            self.assertAlmostEqual(step["lr"], rate, delta=1e-10)

    def test_a_background_save_holds_exactly_its_step(self):
        for layout in ("--pp 2", "--pp 2 --swap all"):
            whole = self.train(SAVING, layout, "--steps 5 --checkpoint-every 1 --checkpoint-keep 9")
            entries = self.takt("inspect --json saved").done["entries"]
            self.assertEqual([entry["step"] for entry in entries], [5, 4, 3, 2, 1])
            for entry in entries:
                self.assertEqual(entry["digest"], self.train(RUN, "--steps", entry["step"]).done["digest"])
            again = self.train(SAVING, "--steps 5 --resume-step 3")
            self.assertEqual(again.bits, (whole.steps[3:], whole.done["digest"]))
            shutil.rmtree(self.folder / "saved")

    def test_the_newest_two_are_kept(self):
        self.assertEqual(self.train(SAVING, "--steps 7 --checkpoint-every 2").done["saved_step"], 7)
        self.assertEqual(self.whole_steps(), [7, 6])
        self.refused(("train", SAVING, "--resume-step 4"), "4", "6")

    def test_resuming_at_or_past_the_last_step_trains_nothing(self):
        digest = self.train(SAVING, "--steps 3").done["digest"]
        before = snapshot(self.folder / "saved")
        for steps in (3, 1):
            result = self.train(SAVING, "--resume --pp 2 --steps", steps)
            self.assertEqual((result.bits, result.done["steps"]), (([], digest), 3))
        self.assertEqual(snapshot(self.folder / "saved"), before)

    def test_another_model_data_or_recipe_is_refused_unless_it_is_meant(self):
        saving = (TINY, "--checkpoint-dir saved")
        self.train(saving, "--steps 2")
        before = snapshot(self.folder / "saved")
        (self.folder / "edited").write_bytes(TEXT.read_bytes()[:-1] + b"!")
        changes = [("data", "--data edited"), ("recipe", "--lr 0.002"), ("recipe", "--seq 8")]
        changes += [("recipe", "--microbatches 4"), ("recipe", "--seed 4"), ("model", "--rope-theta 500")]
        resume = ("train --json --pp 2", saving, "--resume --more-steps 1")
        self.refused(("train", saving), "--resume")
        for kind, change in changes:
            others = ",".join({"data", "recipe", "model"} - {kind})
            named = "rope_theta" if kind == "model" else change.split()[0]
            self.refused((resume, change, "--allow-change", others), named, f"--allow-change {kind}")
        for change in ("--hidden 32", "--layers 7", "--tied"):
            self.refused((resume, change), change.split()[0])
            self.refused((resume, change, "--allow-change model"))
        self.assertEqual(snapshot(self.folder / "saved"), before)
        for kind, change in changes:
            shutil.copytree(self.folder / "saved", self.folder / "copy")
            result = self.takt(resume, change, "--checkpoint-dir copy --allow-change", kind)
            self.assertEqual([step["step"] for step in result.steps], [3])
            shutil.rmtree(self.folder / "copy")

    def test_data_is_known_by_its_content_and_order_and_not_by_its_name(self):
        self.train(TINY, "--checkpoint-dir saved --steps 1")
        shutil.copy(TEXT, self.folder / "moved")
        self.refused(("train", TINY, "--checkpoint-dir saved --resume --shuffle"), "--shuffle")
        resumed = self.train(TINY_ON, "moved --checkpoint-dir saved --steps 2 --resume")
        self.assertEqual(resumed.done["digest"], self.train(TINY, "--steps 2").done["digest"])

    def test_two_jobs_share_a_swap_folder_but_not_a_checkpoint_folder(self):
        first = self.start("train --json", SAVING, "--endless --swap all").read_lines(1)
        self.refused(("train", SAVING, "--resume --pp 2"), "saved")
        self.same_bits((RUN, "--steps 2"), ["--swap all"])
        first.popen.send_signal(signal.SIGTERM)
        self.assertEqual(self.succeeded(first.finish()).done["steps"], self.whole_steps()[0])

    def test_a_checkpoint_of_format_version_1_still_resumes(self):
        shutil.copytree(DATA / "checkpoint-v1" / "saved", self.folder / "saved")
        run = ((DATA / "checkpoint-v1" / "flags.txt").read_text(), "--data", TEXT, "--steps 5")
        unbroken = self.train(run)
        resumed = self.train(run, "--checkpoint-dir saved --resume")
        self.assertEqual(resumed.done["resumed_step"], 3)
        # Not the digest: a later release may round its sums in another order.
        for got, want in zip(resumed.steps, unbroken.steps[3:], strict=True):
            self.assertAlmostEqual(got["loss"], want["loss"], delta=2e-5)
            self.assertAlmostEqual(got["grad_norm"] / want["grad_norm"], 1, delta=2e-5)


class Damage(TaktTest):
    def setUp(self):
        super().setUp()
        self.whole = self.train(SAVING, "--pp 2 --steps 4 --checkpoint-every 2")
        self.older, self.newest = sorted((self.folder / "saved").glob("step-*"))

    def flip(self, path, bit):
        content = bytearray(path.read_bytes())
        content[bit // 8] ^= 1 << bit % 8
        path.write_bytes(content)

    def test_any_flipped_bit_is_found(self):
        generator = random.Random(SEED)
        for path in sorted(self.newest.iterdir()):
            bits = 8 * path.stat().st_size
            chosen = [generator.randrange(bound) for bound in (bits, min(bits, 8 * 4096)) for _ in range(12)]
            for bit in [0, bits - 1, *chosen]:
                self.flip(path, bit)
                result = self.refused("inspect --json saved", path.name, status=1)
                self.assertEqual([e["state"] for e in result.done["entries"]], ["damaged", "whole"], bit)
                self.flip(path, bit)

    def test_a_damaged_checkpoint_is_named_and_the_one_before_it_is_used(self):
        shutil.copytree(self.folder / "saved", self.folder / "intact")
        harms = {
            "flipped": lambda path: self.flip(path, 8 * path.stat().st_size - 99),
            "cut": lambda path: path.write_bytes(path.read_bytes()[:-9]),
            "emptied": lambda path: path.write_bytes(b""),
            "removed": lambda path: path.unlink(),
            "of another step": lambda path: shutil.copy(self.older / path.name, path),
        }
        for name in ("shard-tp0-pp1.safetensors", "manifest.json"):
            for layout, (kind, harm) in enumerate(harms.items()):
                with self.subTest(name=name, harm=kind):
                    shutil.rmtree(self.folder / "saved")
                    shutil.copytree(self.folder / "intact", self.folder / "saved")
                    harm(self.newest / name)
                    result = self.train(SAVING, "--resume --steps 4 --pp", 1 + layout % 3)
                    # Of two intact files that disagree, nothing tells which is the stranger.
                    named = f"{self.newest.name}/{'shard' if kind == 'of another step' else name}"
                    self.assertEqual(result.err.count(named), 1, result)
                    self.assertEqual(result.bits, (self.whole.steps[2:], self.whole.done["digest"]))
                    self.assertEqual(self.whole_steps(), [4, 2])

    def test_when_all_are_damaged_nothing_changes(self):
        for folder in (self.older, self.newest):
            self.flip(folder / "shard-tp0-pp0.safetensors", 8 * 30000)
        before = snapshot(self.folder / "saved")
        result = self.refused(("train --json", SAVING, "--resume --pp 2"), "saved", status=1)
        self.assertEqual(result.out, "")
        self.refused("export saved out", status=1)
        self.assertEqual(snapshot(self.folder / "saved"), before)
        self.assertFalse((self.folder / "out" / "model.safetensors").exists())

    def test_a_chosen_step_that_is_damaged_is_not_replaced_by_another(self):
        self.flip(self.newest / "shard-tp0-pp0.safetensors", 8 * 30000)
        self.refused(("train", SAVING, "--resume-step 4"), "shard-tp0-pp0", status=1)
        result = self.takt("export --json saved out")
        self.assertEqual(result.done["step"], 2)
        self.assertIn("shard-tp0-pp0", result.err)

    def test_a_newer_format_is_refused_and_left_alone(self):
        manifest = self.newest / "manifest.json"
        head, _, covered = re.split(rb"([0-9a-f]{16})", manifest.read_bytes(), maxsplit=1)
        covered = covered.replace(b'"version": 1', b'"version": 3', 1)
        checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
        checksum.restype = ctypes.c_uint64
        manifest.write_bytes(head + b"%016x" % checksum(covered, ctypes.c_size_t(len(covered))) + covered)
        before = snapshot(self.folder / "saved")
        for command in (("train", SAVING, "--resume --pp 2"), "inspect saved", "export saved out"):
            self.refused(command, "version 3")
        self.assertEqual(snapshot(self.folder / "saved"), before)


class NotFinite(TaktTest):
    def setUp(self):
        """Byte 1 has an embedding of zeros. At the start of a sequence it stays zero through every
        layer, where RMSNorm with so small an epsilon makes its gradient overflow. It starts a
        sequence of step 3, and so of steps 7 and 11."""
        super().setUp()
        model = self.folder / "model"
        shutil.copytree(DATA / "fixture" / "untied", model)
        config = json.loads((model / "config.json").read_text()) | {"rms_norm_eps": 1e-30}
        (model / "config.json").write_text(json.dumps(config))
        tensors, start = read_safetensors(model / "model.safetensors")
        with (model / "model.safetensors").open("r+b") as file:
            file.seek(start + tensors["model.embed_tokens.weight"]["data_offsets"][0] + 4 * 64)
            file.write(bytes(4 * 64))
        text = TEXT.read_bytes()
        (self.folder / "text").write_bytes(text[:64] + b"\1" + text[:64])
        self.job = "--model model --data text --seq 16 --micro-batch 1 --microbatches 2 --swap-dir swap"

    def test_by_default_the_run_stops_and_the_step_reaches_no_checkpoint(self):
        saving = "--pp 2 --checkpoint-dir saved --checkpoint-every 1"
        result = self.refused(("train --json", self.job, saving), "step 3", "--skip-nonfinite", status=1)
        self.assertEqual([step["step"] for step in result.steps], [1, 2])
        self.assertEqual(self.whole_steps(), [2, 1])

    def test_a_bounded_number_of_steps_is_skipped_and_recorded(self):
        run = (self.job, "--skip-nonfinite 2")
        self.assertEqual(*(self.train(run, "--steps", steps).done["digest"] for steps in (2, 3)))
        (result, _) = self.same_bits((run, "--steps 8"), ["--pp 3 --checkpoint-dir saved", "--swap all"])
        skipped = [(step["step"], step["grad_norm"]) for step in result.steps if step.get("skipped")]
        self.assertEqual((skipped, result.done["skipped_steps"]), ([(3, None), (7, None)], 2))
        self.assertEqual(self.takt("inspect --json saved").done["entries"][0]["recent_skips"], [3, 7])
        self.refused(("train", run, "--checkpoint-dir saved --resume"), "step 11", status=1)

    def test_weights_that_overflow_are_never_saved(self):
        run = ("train", TINY, "--lr 1e38 --checkpoint-dir saved --checkpoint-every 1 --checkpoint-keep 99")
        self.refused((run, "--pp 2 --steps 9"), "finite", status=1)
        for shard in (self.folder / "saved").glob("step-*[0-9]/*.safetensors"):
            values = shard.read_bytes()[read_safetensors(shard)[1] :]
            self.assertTrue(all(math.isfinite(value) for (value,) in struct.iter_unpack("<f", values)), shard)


class Export(TaktTest):
    def test_an_export_is_the_model_that_was_trained(self):
        for name in ("fixture/untied", "awkward/wide"):
            batch = ("--seq 16 --microbatches 2 --data", TEXT)
            trained = self.train(
                "--model", DATA / name, batch, "--steps 2 --pp 2 --checkpoint-dir saved"
            ).done
            self.assertEqual(self.takt("export --json saved out").done["digest"], trained["digest"])
            self.assertEqual(self.train("--model out --steps 0", batch).done["digest"], trained["digest"])
            exported, _ = read_safetensors(self.folder / "out" / "model.safetensors")
            original, _ = read_safetensors(DATA / name / "model.safetensors")
            self.assertEqual(
                {key: (tensor["shape"], tensor["dtype"]) for key, tensor in exported.items()},
                {key: (tensor["shape"], "F32") for key, tensor in original.items()},
            )
            self.refused("export saved out", "out")
            shutil.rmtree(self.folder / "saved")
            shutil.rmtree(self.folder / "out")

    def test_a_chosen_step_in_another_type(self):
        self.train(SAVING, "--steps 2 --checkpoint-every 1")
        self.assertIn("exported step 1 to half", self.takt("export saved half --step 1 --dtype bf16").out)
        (entry,) = self.takt("inspect half --json").done["entries"]
        self.assertEqual((entry["kind"], entry["dtype"], entry["shape"]["layers"]), ("model", "bf16", 8))
        self.refused("export saved other --step 9", "9")
        self.refused("export missing other", "missing")

    def test_inspect_describes_a_run(self):
        done = self.train(SAVING, "--steps 2 --pp 2").done
        text = self.takt("inspect saved").out
        for part in ("step 2, whole", "8 layers", "256 tokens", done["digest"], "--lr 0.001", "--pp 2"):
            self.assertIn(part, text)
        self.assertIn("vocabulary 256, tied", self.takt("inspect", DATA / "fixture" / "tied").out)
        self.assertIs(self.refused("inspect --json missing", "missing").done["ok"], False)


if __name__ == "__main__":
    main()
