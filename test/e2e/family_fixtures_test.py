"""Each fixture of test/data/families/ follows transformers and PEFT, on every axis."""

from driver import DATA, ORACLE_RATE, TEXT, TaktTest, read_safetensors, strict_json
from harness import main

TOLERANCE = 2e-5
BATCH = ("--seq 24 --micro-batch 1 --microbatches 4 --threads 1 --data", TEXT)
RUN = (BATCH, ORACLE_RATE)
SAME_BITS = "--pp 2 --recompute full --swap all --swap-dir swap"
SPREAD = ["--tp 2 --sp 2", "--dp 2"]
# The fixtures that allow fewer layouts.
OWN_SPREAD = {
    name: ["--dp 2", "--pp 3"]
    for name in ("qwen3_moe", "granitemoe", "mixtral", "olmoe", "qwen3_5", "qwen3_5_text")
}


def shapes_of(folder):
    return {name: entry["shape"] for name, entry in read_safetensors(folder / "model.safetensors")[0].items()}


class Fixtures(TaktTest):
    def assert_near(self, steps, expected):
        for got, want in zip(steps, expected, strict=True):
            self.assertAlmostEqual(got["loss"], want["loss"], delta=TOLERANCE, msg=got)
            self.assertAlmostEqual(got["grad_norm"] / want["grad_norm"], 1, delta=TOLERANCE, msg=got)

    def follow(self, model, kind, start, export):
        expected = [strict_json(line) for line in (model / f"{kind}.jsonl").read_text().splitlines()]
        run = ("--model", model, start, RUN, "--steps 4")
        alone = self.train(run)
        self.assert_near(alone.steps, expected)
        self.assertEqual(self.train(run, SAME_BITS).bits, alone.bits)
        # A run that is spread out saves, resumes in the next layout, and exports.
        first, last = (OWN_SPREAD.get(model.name, SPREAD)[i] for i in (0, -1))
        steps = self.train(run, first, "--steps 2 --checkpoint-dir saved").steps
        steps += self.train(run, last, "--steps 3 --checkpoint-dir saved --resume").steps
        self.assert_near(steps, expected[:3])
        self.takt("export saved out", export)
        self.assertEqual(shapes_of(self.folder / "out"), shapes_of(model))
        loss = self.train("--model out", BATCH, "--steps 4 --lr 0").steps[3]["loss"]
        self.assertAlmostEqual(loss, expected[3]["loss"], delta=TOLERANCE)


for fixture in sorted(path for path in (DATA / "families").iterdir() if path.is_dir()):
    setattr(Fixtures, f"test_{fixture.name}_whole", lambda self, at=fixture: self.follow(at, "whole", (), ()))
    setattr(
        Fixtures,
        f"test_{fixture.name}_with_an_adapter",
        lambda self, at=fixture: self.follow(at, "adapter", ("--adapter", at / "adapter"), "--merge"),
    )

if __name__ == "__main__":
    main()
