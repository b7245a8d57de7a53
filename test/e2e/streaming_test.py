"""A frozen model stays as it is stored, and what does not fit is read from its file."""

import json
import re
import shutil
import subprocess
import sys

from driver import DATA, TEXT, TaktTest, strict_json
from harness import ROOT, main
from sealing import seal_without

BATCH = "--seq 8 --micro-batch 1 --microbatches 2 --threads 1"
RUN = ("--model model.gguf --lora 2 --steps 2", BATCH, "--data", TEXT)


class Streaming(TaktTest):
    def generate(self, flags):
        generator = ROOT / "test" / "bench" / "random_gguf.py"
        subprocess.run(
            [sys.executable, generator, *flags.split()], cwd=self.folder, check=True, capture_output=True
        )

    def plan(self, *flags):
        return strict_json(self.takt("plan --json", flags).out)

    def least(self, *arguments):
        result = self.refused((arguments, "--memory 1K"), "--memory")
        return re.findall(r"--memory \d+[KM]\b", result.err)[-1]

    def test_quantised_weights_stream_to_the_same_bits_when_split_and_sealed(self):
        # Two slices of the vocabulary, and column parts that end within a block.
        self.generate("model.gguf --layers 2 --vocab 4200 --ffn 768")
        for axes in ("--pp 2", "--tp 2", "--dp 2 --sp 2"):
            run = (RUN, axes, "--no-save --schedule 1f1b --eval-batches 1 --eval-data", TEXT)
            resident = self.train(run)
            streamed = self.train(run, self.least("train", run), seal_without())
            self.assertEqual(streamed.bits, resident.bits)
            self.assertEqual(streamed.done["val_loss"], resident.done["val_loss"])
            self.assertEqual(resident.done["stream"]["read_bytes"], 0)
            self.assertGreater(streamed.done["stream"]["read_bytes"], 0)
            self.assertEqual(streamed.done["swap"]["written_bytes"], 0)

    def test_an_evaluation_streams_and_has_the_digest_of_the_widened_model(self):
        self.generate("model.gguf --layers 2 --tied")
        run = ("eval model.gguf --json --eval-batches 1", BATCH, "--data", TEXT)
        resident = self.takt(run, "--tp 2").done
        streamed = self.takt(run, "--tp 2", self.least(run, "--tp 2")).done
        widened = self.train("--model model.gguf --steps 0 --no-save", BATCH, "--data", TEXT).done
        self.assertEqual((streamed["loss"], streamed["digest"]), (resident["loss"], widened["digest"]))

    def test_adapters_swap_beside_their_checkpoints_and_resume(self):
        self.generate("model.gguf --layers 4")
        run = (RUN, "--lora 64 --schedule 1f1b --checkpoint-dir saved")
        limit = self.least("train", run)
        first = self.train(run, limit, "--steps 1").done
        self.assertGreater(first["swap"]["written_bytes"], 0)
        resumed = self.train(run, limit, "--resume").done
        self.assertEqual(resumed["digest"], self.train(RUN, "--lora 64 --no-save").done["digest"])

    def test_an_8b_model_plans_in_1_gib_and_is_read_twice_in_a_step(self):
        self.generate("8b.gguf --like llama3-8b --hollow")
        run = "--model 8b.gguf --lora 16 --seq 512 --micro-batch 1 --microbatches 1 --threads 2"
        plan = self.plan(run, "--total-memory 1G")
        self.assertLessEqual(plan["total_memory_bytes"], 1 << 30)
        self.assertLess(plan["read_bytes"], 2.25 * plan["frozen_bytes"])
        self.assertLess(plan["written_bytes"], plan["frozen_bytes"] / 8)
        self.assertRegex(self.takt("plan", run, "--total-memory 1G").out, r"\ntraffic .* read and .* written")

    def test_one_read_of_a_layer_serves_all_microbatches_that_fit(self):
        self.generate("model.gguf --layers 6 --hidden 1024 --heads 8 --ffn 2048 --hollow")
        plan = self.plan("--model model.gguf --lora 2 --no-save --memory 14M", BATCH, "--microbatches 4")
        self.assertGreater(plan["streamed_bytes"], plan["frozen_bytes"] / 2)
        self.assertLessEqual(plan["read_bytes"], 2 * plan["streamed_bytes"])

    def test_replicas_count_the_model_once(self):
        self.generate("8b.gguf --like llama3-8b --layers 2 --hollow")
        one, two = (self.plan("--model 8b.gguf --lora 2 --no-save", BATCH, f"--dp {dp}") for dp in (1, 2))
        self.assertGreater(one["total_memory_bytes"], one["frozen_bytes"])
        self.assertLess(two["total_memory_bytes"] - one["total_memory_bytes"], one["frozen_bytes"] / 8)

    def test_a_plan_without_the_weights_goes_by_their_dtype(self):
        source = DATA / "fixture" / "tied"
        (self.folder / "bare").mkdir()
        shutil.copy(source / "config.json", self.folder / "bare")
        whole, bare = (self.plan("--lora 2", BATCH, "--model", path) for path in (source, "bare"))
        self.assertEqual(bare["frozen_bytes"], whole["frozen_bytes"])
        config = json.loads((source / "config.json").read_text()) | {"dtype": "float32"}
        (self.folder / "bare" / "config.json").write_text(json.dumps(config))
        self.assertGreater(
            self.plan("--lora 2 --model bare", BATCH)["frozen_bytes"], 1.9 * bare["frozen_bytes"]
        )

    def test_a_frozen_strategy_keeps_what_streams(self):
        self.generate("model.gguf --layers 4")
        run = ("plan", RUN, "--no-save --schedule 1f1b")
        self.assertIn(
            "#define TAKT_FROZEN_STREAM ", self.takt(run, self.least(run), "--format header --freeze").out
        )


if __name__ == "__main__":
    main()
