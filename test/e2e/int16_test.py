"""--dtype int16: one digest everywhere, close to the oracle's loss."""

from driver import DATA, ORACLE_RATE, TEXT, TINY, TaktTest, strict_json
from harness import main

RUN = (TINY, "--dtype int16 --layers 4 --microbatches 4 --dropout 0.5 --swap-dir swap")
# Products of several runs and bands, ragged everywhere, and large enough to share.
WIDE = (
    "--dtype int16 --layers 2 --hidden 108 --heads 6 --kv-heads 2 --ffn 590 --vocab 301 --seq 135",
    "--micro-batch 2 --microbatches 2 --steps 2 --dropout 0.1 --threads 1 --data",
    TEXT,
)
ADAPTED = (
    "--dtype int16 --lora 4 --lr 1e-2 --steps 3 --micro-batch 1 --microbatches 3 --model",
    DATA / "fixture/tied",
    "--data",
    TEXT,
)
LARGE = "--dtype int16 --layers 4 --hidden 512 --heads 8 --seq 512 --micro-batch 1 --threads 1"
SETS = ("amx", "avx512bf16", "avx512vnni", "avx512", "avxvnni", "avx2", "neon", "portable")


class Int16(TaktTest):
    def sets_here(self):
        offer = self.refused(("train", TINY, "--steps 1 --isa none"), "--isa").err.split("use auto")[1]
        return [name for name in SETS if name in offer.replace(",", " ").split()]

    def test_both_fixtures_follow_the_oracle(self):
        for model in ("fixture/untied", "fixture/tied"):
            expected = [strict_json(line) for line in (DATA / f"{model}.jsonl").read_text().splitlines()]
            result = self.train(
                "--dtype int16 --pp 2 --steps 40 --model", DATA / model, ORACLE_RATE, "--data", TEXT
            )
            gap = max(
                abs(got["loss"] - want["loss"]) for got, want in zip(result.steps, expected, strict=True)
            )
            # fp32 stays within 1e-6, so a smaller gap would mean that nothing was rounded.
            self.assertTrue(2e-6 < gap <= 2e-3, (model, gap))

    def test_instruction_sets_and_threads_keep_the_bits(self):
        self.same_bits(
            WIDE, ["--threads 2", "--pp 2 --threads 3", *(f"--isa {isa}" for isa in self.sets_here())]
        )

    def test_layouts_recompute_and_swap_keep_the_bits(self):
        layouts = [
            "--pp 4 --schedule 1f1b --recompute full",
            "--pp 2 --schedule zb-v --recompute bubble",
            "--pp 2 --schedule interleaved --swap activations",
            "--pp 3 --swap all --recompute advance",
        ]
        self.same_bits((RUN, "--steps 3 --tied"), layouts)

    def test_adapters_keep_the_bits_and_follow_fp32(self):
        run = (ADAPTED, "--seq 40")
        narrow, *_ = self.same_bits((run, "--dtype int16"), ["--isa portable", "--pp 2 --recompute full"])
        for got, want in zip(narrow.steps, self.train(run, "--dtype fp32").steps, strict=True):
            self.assertAlmostEqual(got["loss"], want["loss"], delta=1e-3)

    def test_copies_of_operands_keep_the_bits(self):
        """At this size activations are quantised ahead, and the head is counted."""
        variants = ["--pp 2 --schedule 1f1b", "--recompute full --swap all --swap-dir swap", "--threads 3"]
        for run in (WIDE, (ADAPTED, "--seq 130"), (ADAPTED, "--seq 130 --lora-targets v_proj,lm_head")):
            self.same_bits((run, "--weight-copies off"), [("--weight-copies on", more) for more in variants])
        self.same_bits((WIDE, "--dp 2"), ["--weight-copies on"])

    def test_products_over_copies_follow_fp32(self):
        for run in (WIDE, (WIDE, "--tp 2 --sp 3"), (ADAPTED, "--seq 130")):
            narrow, plain = (self.train(run, "--dtype", dtype).steps for dtype in ("int16", "fp32"))
            for got, want in zip(narrow, plain, strict=True):
                self.assertAlmostEqual(got["loss"], want["loss"], delta=1e-3)
                self.assertAlmostEqual(got["grad_norm"] / want["grad_norm"], 1, delta=1e-3)

    def plan(self, *arguments):
        return strict_json(self.takt("plan --json", LARGE, arguments).out)

    def test_weights_are_copied_only_where_there_is_room(self):
        def arena(plan):
            return plan["ranks"][0]["arena_bytes"]

        lean, full = self.plan("--weight-copies off"), self.plan()
        self.assertEqual((lean["copies_weights"], full["copies_weights"]), (False, True))
        self.assertLess(arena(lean), arena(self.plan("--dtype fp32")))
        for limit, copies in ((arena(lean), False), (arena(full) - 1, False), (arena(full) * 5 // 4, True)):
            plan = self.plan("--memory", limit)
            self.assertEqual(plan["copies_weights"], copies, limit)
            self.assertLessEqual(arena(plan), limit)
        frozen = ("plan --json", ADAPTED[:2], "--seq 130")
        for limit, copies in (("", False), ("--memory 1G", True)):
            self.assertEqual(strict_json(self.takt(frozen, limit).out)["copies_weights"], copies)
        self.assertIn(
            "#define TAKT_WEIGHT_COPIES ", self.takt("plan --format header --freeze --memory 4G", LARGE).out
        )

    def test_predictions_follow_the_kind_and_the_instruction_set(self):
        for layout in ("--pp 1", "--pp 2"):
            order = (
                "bf16 --isa avx2",
                "fp32 --isa avx2",
                "int16 --isa avx2",
                "int16 --isa avx512vnni",
                "bf16 --isa amx",
            )
            times = [self.plan(layout, "--dtype", way)["step_ns"] for way in order]
            self.assertEqual(times, sorted(set(times), reverse=True))

    def test_a_resume_on_another_instruction_set_has_the_bits_of_an_unbroken_run(self):
        first = self.train(RUN, "--steps 2 --checkpoint-dir saved")
        second = self.train(RUN, "--steps 4 --checkpoint-dir saved --resume --pp 2 --isa portable")
        self.assertEqual(
            (first.steps + second.steps, second.done["digest"]), self.train(RUN, "--steps 4").bits
        )
        self.refused(("train", RUN, "--steps 5 --checkpoint-dir saved --resume --dtype fp32"), "--dtype")

    def test_tensor_sequence_and_data_groups_follow_one_rank(self):
        run = (RUN, "--steps 3 --heads 4 --kv-heads 2")
        alone = self.train(run).steps
        for layout in ("--tp 2", "--sp 2", "--dp 2"):
            for got, want in zip(self.train(run, layout).steps, alone, strict=True):
                self.assertAlmostEqual(got["loss"], want["loss"], delta=1e-4, msg=layout)

    def test_evaluation_multiplies_as_training_does(self):
        run = ("--threads 1 --seq 16 --model", DATA / "fixture/tied", "--data", TEXT)
        (step,) = self.train(run, "--dtype int16 --steps 1").steps
        narrow, plain = (
            self.takt("eval --json --eval-batches 1", run, "--dtype", dtype).done["loss"]
            for dtype in ("int16", "fp32")
        )
        self.assertEqual(narrow, step["loss"])
        self.assertNotEqual(narrow, plain)

    def test_bf16_without_a_gain_says_so_once_and_names_int16(self):
        if "avx2" not in self.sets_here():
            self.skipTest("int16 gains nothing here either")
        notice = self.train(TINY, "--steps 1 --dtype bf16 --isa avx2 --pp 2").err
        self.assertEqual(notice.count("--dtype bf16 gains no speed"), 1)
        self.assertIn("--dtype int16", notice)
        self.assertNotIn("gains no", self.train(TINY, "--steps 1 --dtype int16 --isa avx2").err)

    def test_bench_and_validate_use_the_kernels_that_training_does(self):
        isa = self.train(RUN, "--steps 0").done["isa"]
        shape = "--layers 1 --hidden 16 --heads 2 --seq 16 --threads 1"
        bench = self.takt("bench --quick --json --dtype int16 --swap-dir .", shape).done
        self.assertEqual((bench["isa"], bench["dtype"]), (isa, "int16"))
        rows = self.takt("validate --quick --json --ranks 1 --only kernels").done["checks"]
        passed = {row["subject"] for row in rows if row["result"] == "passed"}
        self.assertLessEqual({f"{isa} int16", "portable int16"}, passed)


if __name__ == "__main__":
    main()
