"""Each row of test/reference/families.py beside transformers and PEFT in float64, which it needs."""

import sys
from pathlib import Path

import torch
from driver import TEXT, Json, TaktTest
from harness import ROOT, main
from safetensors.torch import load_file

sys.path.append(str(ROOT / "test" / "reference"))
import families

TOLERANCE = 2e-5
BATCH = (f"--seq {families.LENGTH} --micro-batch 2 --microbatches 2 --threads 1 --data", TEXT)
# Linear attention normalises its heads' small outputs. With a fixture's sizes, 20 steps of that magnify any
# rounding a hundredfold.
STEADY = {"linear_key_head_dim": 24, "linear_value_head_dim": 12, "rms_norm_eps": 2e-2}


def distance(lines: list[Json], right: list[Json]) -> float:
    pairs = list(zip(lines, right, strict=True))
    return float(
        max(max(abs(a["loss"] - b["loss"]), abs(a["grad_norm"] / b["grad_norm"] - 1)) for a, b in pairs)
    )


class Families(TaktTest):
    def follow(self, model: Path, adapter: Path | None, run: str) -> float:
        """Returns takt's loss after the steps."""
        right = families.train(families.load(model, adapter=adapter))
        drift = distance(families.train(families.load(model, torch.float32, adapter)), right)
        start = ("--model", model, ("--adapter", adapter) if adapter else ())
        steps = self.train(start, BATCH, f"--lr {families.RATE} --steps 20 --checkpoint-dir", run).steps
        print(
            f"{model.name} {run}: takt is off by {distance(steps, right):.1e}, PyTorch's fp32 by {drift:.1e}"
        )
        self.assertLessEqual(distance(steps, right), max(TOLERANCE, 3 * drift))
        return float(self.takt("eval --json --eval-batches 1", run, BATCH).done["loss"])

    def check(self, name: str) -> None:
        model, adapter = self.folder / name, self.folder / "start"
        families.make(name, model, STEADY if name.startswith("qwen3_5") else None)
        families.make_adapter(model, adapter)
        whole, adapted = self.follow(model, None, "whole"), self.follow(model, adapter, "adapted")
        for flags in ("whole out", "adapted peft", "adapted merged --merge"):
            self.takt("export", flags)
        for loaded, loss in (
            (families.load(self.folder / "out"), whole),
            (families.load(model, adapter=self.folder / "peft"), adapted),
            (families.load(self.folder / "merged"), adapted),
        ):
            self.assertAlmostEqual(families.loss_of(loaded).item(), loss, delta=TOLERANCE)
        exported = families.load(model, adapter=self.folder / "peft").named_parameters()
        self.assertEqual([key for key, weight in exported if weight.requires_grad and "vis" in key], [])
        shapes = [
            {key: tensor.shape for key, tensor in load_file(folder / "model.safetensors").items()}
            for folder in (model, self.folder / "out", self.folder / "merged")
        ]
        self.assertEqual(shapes[1:], [shapes[0]] * 2)


for row in families.ROWS:
    setattr(Families, f"test_{row}", lambda self, name=row: self.check(name))

if __name__ == "__main__":
    main()
