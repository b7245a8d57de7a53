"""Anchored examples, on which adapters mostly learn what the frozen model predicts."""

import json
import math
import shutil

from chatting import chats, make_model, write_lines
from driver import DATA, TaktTest
from harness import main

BATCH = "--seq 64 --micro-batch 1 --microbatches 4 --threads 1"
WEIGHT, OWN_SHARE = 3, 0.4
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

    def share(self, *run):
        """Of the first step's gradient, what anchoring its examples leaves."""
        plain, held = (
            self.train(run, "--steps 1 --no-save --data", data).steps[0]["grad_norm"]
            for data in ("chats.jsonl", "anchored.jsonl")
        )
        return held / plain

    def test_adapters_that_change_nothing_feel_only_the_tokens_own_share(self):
        for layout in [*LAYOUTS, LONG_ROWS, "--dtype int16", "--dtype int16 --memory 64M"]:
            self.assertAlmostEqual(self.share("--model model --lora 4", BATCH, layout), OWN_SHARE, 3, layout)

    def test_other_examples_keep_their_gradient_and_anchored_tokens_weigh_more(self):
        write_lines(self.folder / "own.jsonl", chats(2))
        write_lines(self.folder / "both.jsonl", chats(2) + anchored(chats(2)))
        run = ("--model model --lora 4 --steps 1 --no-save", BATCH)
        (own,) = self.train(run, "--data own.jsonl").steps
        (both,) = self.train(run, "--data both.jsonl").steps
        self.assertAlmostEqual(
            both["grad_norm"] / own["grad_norm"], (1 + WEIGHT * OWN_SHARE) / (1 + WEIGHT), 5
        )

    def test_they_bring_an_adapter_back_towards_the_frozen_model(self):
        self.drift()
        recipe = "--adapter drifted --lr 1e-2 --steps 100 --decay-steps 100 --weight-decay 0"
        self.train("--model model --data anchored.jsonl", BATCH, recipe, "--checkpoint-dir back")
        frozen, drifted = self.loss("model"), self.loss("drift")
        self.assertTrue(0.2 < (self.loss("back") - drifted) / (frozen - drifted) < 1)

    def test_every_layout_takes_the_same_steps(self):
        self.drift()
        run = ("--model model --adapter drifted --data mixed.jsonl --steps 2 --no-save", BATCH)
        expected = self.train(run).steps
        for layout in [*LAYOUTS[2:], LONG_ROWS]:
            for got, want in zip(self.train(run, layout).steps, expected, strict=True):
                self.assertTrue(math.isclose(got["grad_norm"], want["grad_norm"], rel_tol=2e-5), layout)
        variants = ["--pp 2 --schedule zb-h1 --recompute bubble", "--pp 2 --schedule gpipe", "--threads 3"]
        self.same_bits(run, [*variants, "--swap all --swap-dir swap --recompute full"])

    def test_every_family_has_twins_without_its_adapters(self):
        model = self.folder / "bytes"
        for family in sorted(path for path in (DATA / "families").iterdir() if path.is_dir()):
            shutil.rmtree(model, ignore_errors=True)
            shutil.copytree(family, model)
            shutil.copy(DATA / "chat/tokenizer_config.json", model)
            tokenizer = json.loads((DATA / "chat/tokenizer.json").read_text())
            vocabulary = tokenizer["model"]["vocab"]
            tokenizer["model"] |= {"merges": [], "vocab": {k: v for k, v in vocabulary.items() if v < 256}}
            (model / "tokenizer.json").write_text(json.dumps(tokenizer))
            config = json.loads((family / "config.json").read_text()) | {"output_router_logits": False}
            (model / "config.json").write_text(json.dumps(config))
            run = "--model bytes --threads 1 --seq 128 --dtype int16"
            self.assertAlmostEqual(self.share(run, "--lora 2"), OWN_SHARE, 3, family)
            self.assertNotAlmostEqual(self.share(run, "--adapter bytes/adapter"), OWN_SHARE, 3, family)

    def test_without_adapters_they_are_refused(self):
        self.refused("train --model model --data anchored.jsonl", "anchored", "--lora")


if __name__ == "__main__":
    main()
