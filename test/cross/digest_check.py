"""A build for another CPU or C library (TAKT) computes the same bits as this machine's (TAKT_NATIVE)."""

import os
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
from driver import DATA, TEXT, Argument, Process, Result, TaktTest, flatten
from harness import ROOT, main
from planting import train_with_a_wrong_bit

NATIVE = str(ROOT / os.environ["TAKT_NATIVE"])
# No size is a multiple of a vector's, and every part of the recipe is in use.
RAGGED = (
    "--layers 2 --hidden 36 --heads 6 --kv-heads 2 --ffn 70 --seq 38 --micro-batch 1 --microbatches 2",
    "--dropout 0.1 --shuffle --lr 3e-3 --warmup 2 --decay-steps 5 --min-lr 1e-4 --clip 0.5 --data",
    TEXT,
)


class Digests(TaktTest):
    def native(self, *arguments: Argument) -> Result:
        process = Process([NATIVE, *flatten(("train --json", arguments))], self.folder, {}, subprocess.PIPE)
        self.addCleanup(process.close)
        return self.succeeded(process.finish())

    def compare(self, *arguments: Argument) -> None:
        self.assertEqual(self.train(arguments).bits, self.native(arguments).bits)

    def test_fresh_weights_on_two_ranks_with_swap(self) -> None:
        self.compare(RAGGED, "--steps 6 --pp 2 --threads 2 --recompute full --swap all --swap-dir swap")

    def test_the_portable_kernels(self) -> None:
        self.compare(RAGGED, "--steps 2 --isa portable")

    def test_int16_over_several_runs(self) -> None:
        for isa in ("auto", "portable"):
            self.compare(RAGGED, "--steps 2 --dtype int16 --ffn 300 --seq 135 --micro-batch 2 --isa", isa)

    def test_sums_across_ranks(self) -> None:
        self.compare(RAGGED, "--steps 2 --tp 2 --dp 2")

    def test_a_loaded_model_with_more_keys_than_one_block(self) -> None:
        model = ("--model", DATA / "fixture" / "tied", "--data", TEXT)
        self.compare(model, "--steps 2 --seq 270 --micro-batch 1 --microbatches 1")

    def test_each_resumes_from_the_other(self) -> None:
        run = (RAGGED, "--checkpoint-dir saved --resume --steps")
        self.native(run, 2)
        self.assertEqual(self.train(run, 4).done["resumed_step"], 2)
        last = self.native(run, 6).done
        self.assertEqual(last["resumed_step"], 4)
        self.assertEqual(last["digest"], self.native(RAGGED, "--steps 6").done["digest"])

    def test_it_audits_a_run_of_the_other_and_finds_a_wrong_bit_in_one(self) -> None:
        self.native(RAGGED, "--steps 6 --checkpoint-every 3 --checkpoint-dir sound --pp 2")
        found = self.takt("audit --json sound").done
        self.assertEqual((found["ok"], found["from"], found["to"]), (True, 3, 6))
        step = train_with_a_wrong_bit(self, NATIVE)
        found = self.failed(self.start("audit --json faulty").finish(), 1, f"step {step} ").done
        self.assertEqual(found["first_different_step"], step)


if __name__ == "__main__":
    main()
