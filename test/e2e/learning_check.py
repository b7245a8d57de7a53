"""Fine-tuning SmolLM2-135M at a rate of 2e-5, int16 learns as well as fp32.

TAKT_TEST_MODEL names a copy of the model, in place of a download. TAKT_TEST_STEPS shortens the run, and
TAKT_TEST_DTYPES lists the kinds to set beside fp32, of which only int16 is judged.
"""

import os

from driver import TaktTest
from guide_check import follow
from harness import ROOT, main

STEPS = int(os.environ.get("TAKT_TEST_STEPS", "300"))
FIRST_LOOK = 25
LIMIT_S = 7200
RECIPE = "--lr 2e-5 --seq 128 --micro-batch 1 --microbatches 1 --no-save --timeout 600"


class Learning(TaktTest):
    def held_out_losses(self, model: str, dtype: str) -> tuple[float, ...]:
        """Before training, at the first look, and at the end."""
        examples = ROOT / "runtime" / "tune"
        data = (
            "--data",
            examples / "general.jsonl",
            "--eval-data",
            examples / "guard.jsonl",
            "--eval-batches 8",
        )
        run = (
            "train --json --model",
            model,
            RECIPE,
            data,
            "--dtype",
            dtype,
            "--steps",
            STEPS,
            "--eval-every",
            FIRST_LOOK,
        )
        result = self.succeeded(self.start(run).finish(LIMIT_S))
        early = next(
            line["val_loss"] for line in result.lines if line.get("step") == FIRST_LOOK and "val_loss" in line
        )
        losses = (result.done["val_loss_before"], early, result.done["val_loss"])
        print(
            f"{dtype:5} {losses[0]:.4f}, {early:.4f} after {FIRST_LOOK} steps, {losses[2]:.4f} after {STEPS}",
            flush=True,
        )
        return losses

    def test_the_held_out_loss_is_within_a_hundredth_of_fp32s(self) -> None:
        model = os.environ.get("TAKT_TEST_MODEL")
        if not model:
            follow(self.folder, "Download the model", "Write the data")
        dtypes = ["fp32", *os.environ.get("TAKT_TEST_DTYPES", "int16").split()]
        losses = {dtype: self.held_out_losses(model or "smol", dtype) for dtype in dtypes}
        before, early, _ = losses["fp32"]
        self.assertLess(early, before * 0.98, "too little was learnt for the comparison to tell anything")
        for got, want in zip(losses["int16"], losses["fp32"], strict=True):
            self.assertAlmostEqual(got / want, 1, delta=0.01)


if __name__ == "__main__":
    main()
