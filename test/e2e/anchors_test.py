"""Anchored examples, on which adapters learn what the frozen model predicts."""

import math

from chatting import chats, make_model, write_lines
from driver import TaktTest
from harness import main

BATCH = "--seq 64 --micro-batch 1 --microbatches 4 --threads 1"
LAYOUTS = ["", "--pp 2", "--dp 2", "--tp 2", "--sp 2"]
# Such rows take the head several runs.
LONG_ROWS = "--micro-batch 257 --microbatches 1"


def anchored(records):
    return [record | {"anchored": True} for record in records]


class Anchors(TaktTest):
    def setUp(self):
        super().setUp()
        make_model(self)
        write_lines(self.folder / "anchored.jsonl", anchored(chats(50)))
        write_lines(self.folder / "mixed.jsonl", chats(2, seed=1) + anchored(chats(2)))

    def loss(self, path):
        return self.takt("eval", path, "--data chats.jsonl --json").done["loss"]

    def drift(self):
        """Leaves `drifted`, an adapter that has learnt the targets."""
        lora = "--lora 4 --lora-targets all-linear,lm_head --lr 3e-2 --steps 15"
        self.train("--model model --data chats.jsonl", BATCH, lora, "--checkpoint-dir drift")
        self.takt("export drift drifted")

    def test_adapters_that_change_nothing_have_no_gradient_there(self):
        run = ("--model model --lora 4 --steps 1 --no-save", BATCH)
        (plain,) = self.train(run, "--data chats.jsonl").steps
        self.assertGreater(plain["grad_norm"], 1e-3)
        for layout in [*LAYOUTS, LONG_ROWS]:
            (step,) = self.train(run, "--data anchored.jsonl", layout).steps
            self.assertEqual(step["grad_norm"], 0, layout)

    def test_other_examples_keep_their_gradient_and_anchored_tokens_weigh_more(self):
        write_lines(self.folder / "own.jsonl", chats(2, seed=1))
        run = ("--model model --lora 4 --steps 1 --no-save", BATCH)
        (own,) = self.train(run, "--data own.jsonl").steps
        (mixed,) = self.train(run, "--data mixed.jsonl").steps
        weight = own["learnt_tokens"] + 4 * (mixed["learnt_tokens"] - own["learnt_tokens"])
        self.assertAlmostEqual(mixed["grad_norm"] / own["grad_norm"], own["learnt_tokens"] / weight, 5)

    def test_they_bring_an_adapter_back_to_the_frozen_model(self):
        self.drift()
        recipe = "--adapter drifted --lr 1e-2 --steps 100 --decay-steps 100 --weight-decay 0"
        self.train("--model model --data anchored.jsonl", BATCH, recipe, "--checkpoint-dir back")
        frozen = self.loss("model")
        self.assertLess(abs(self.loss("back") - frozen), (frozen - self.loss("drift")) / 10)

    def test_every_layout_takes_the_same_steps(self):
        self.drift()
        run = ("--model model --adapter drifted --data mixed.jsonl --steps 2 --no-save", BATCH)
        expected = self.train(run).steps
        for layout in [*LAYOUTS[2:], LONG_ROWS]:
            for got, want in zip(self.train(run, layout).steps, expected, strict=True):
                self.assertTrue(math.isclose(got["grad_norm"], want["grad_norm"], rel_tol=2e-5), layout)
        variants = ["--pp 2 --schedule zb-h1 --recompute bubble", "--pp 2 --schedule gpipe", "--threads 3"]
        self.same_bits(run, [*variants, "--swap all --swap-dir swap --recompute full"])

    def test_without_adapters_they_are_refused(self):
        self.refused("train --model model --data anchored.jsonl", "anchored", "--lora")


if __name__ == "__main__":
    main()
