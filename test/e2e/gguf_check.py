"""Adapters on GGUF models train as PEFT's do on the weights that the gguf package widens.
Needs what gguf_peers.py does, and peft."""

import contextlib
import io
import sys
from pathlib import Path

import numpy
from driver import ORACLE_RATE, TEXT, TaktTest, strict_json
from gguf_files import TYPES, Shape, random_gguf
from gguf_peers import LIMIT_S, smollm, widen
from harness import ROOT, main

sys.path.append(str(ROOT / "test" / "reference"))
import peft_oracle

STEPS = 20


class FollowsPeft(TaktTest):
    def follow(self, model: Path, data: Path, length: int, sequences: int, tolerance: float) -> None:
        folder, adapter = str(widen(model, self.folder / model.stem)), self.folder / f"{model.stem}-adapter"
        peft_oracle.main(["make", folder, str(adapter)])
        recipe = f"--steps {STEPS} --seq {length} {ORACLE_RATE}"
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            peft_oracle.main(
                ["train", folder, str(adapter), str(data), *recipe.split(), f"--sequences={sequences}"]
            )
        wanted = [strict_json(line) for line in printed.getvalue().splitlines()]
        flags = f"--json --no-save --warmup 0 --weight-decay 0.1 --micro-batch {sequences} --microbatches 1"
        run = self.start("train --model", model, "--adapter", adapter, "--data", data, recipe, flags)
        pairs = list(zip(self.succeeded(run.finish(LIMIT_S)).steps, wanted, strict=True))
        loss = max(abs(got["loss"] - want["loss"]) for got, want in pairs)
        norm = max(abs(got["grad_norm"] / want["grad_norm"] - 1) for got, want in pairs)
        fall = f"{wanted[0]['loss']:.3f} to {wanted[-1]['loss']:.3f}"
        print(
            f"{model.stem}: from {fall}, the loss is within {loss:.1e} and the norm within {norm:.1e}",
            flush=True,
        )
        self.assertEqual(len(pairs), STEPS)
        self.assertLess(max(loss, norm), tolerance)

    def test_each_type_on_a_small_model(self) -> None:
        cases = {name: (Shape(ffn=256), name) for name in TYPES}
        cases["qwen3"] = Shape(heads=8, head_dim=32, tied=True, architecture="qwen3"), "Q4_K_M"
        for name, (shape, types) in cases.items():
            with self.subTest(name):
                tensors = random_gguf.random_tensors(shape, types)
                model = random_gguf.write(self.folder / f"{name}.gguf", random_gguf.keys_of(shape), tensors)
                self.follow(model, TEXT, 16, 2, 2e-5)

    def test_smollm_as_q4_k_m(self) -> None:
        model = smollm()
        lines = self.takt("tokenize --json --model", model, "--data", ROOT / "LICENSE").lines
        numpy.save(self.folder / "tokens.npy", numpy.array(lines[0]["tokens"], numpy.uint16))
        self.follow(model, self.folder / "tokens.npy", 32, 1, 1e-3)


if __name__ == "__main__":
    main()
