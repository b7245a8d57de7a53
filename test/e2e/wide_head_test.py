"""Vocabularies so large that only one slice of their logits exists at a time."""

import json
import math
import random
import shutil
import struct

from chatting import chats, write_lines
from driver import DATA, TEXT, TaktTest, read_safetensors
from harness import main

VOCAB = 262144
SHAPE = f"--model-type gemma2 --layers 1 --hidden 8 --heads 2 --ffn 8 --vocab {VOCAB}"
RUN = "--micro-batch 1 --microbatches 1 --threads 1 --data-format uint32 --data tokens"


class WideHead(TaktTest):
    def gradients(self, name, flags):
        """Of the one step's loss, for the blocks' adapters."""
        run = (SHAPE, RUN, "--seq 12 --lora 2 --steps 1 --beta1 0 --clip 0 --checkpoint-dir", name)
        loss = self.train(run, flags).steps[0]["loss"]
        values = []
        for shard in sorted(self.folder.glob(f"{name}/step-*/shard-*")):
            header, start = read_safetensors(shard)
            data = shard.read_bytes()[start:]
            for key in sorted(key for key in header if "v_proj.lora_B" in key and "moment1" in key):
                values += memoryview(data[slice(*header[key]["data_offsets"])]).cast("f")
        return loss, values

    def test_a_frozen_head_gives_the_gradient_that_one_with_a_blank_adapter_does(self):
        tokens = [*random.Random(1).choices(range(VOCAB), k=12), VOCAB - 1]
        (self.folder / "tokens").write_bytes(struct.pack("<13I", *tokens))
        loss, expected = self.gradients("twice", "--lora-targets v_proj,lm_head")
        self.assertEqual(len(expected), 16)
        for name, layout in (("swept", ""), ("shared", "--tp 2")):
            own_loss, own = self.gradients(name, f"--lora-targets v_proj {layout}")
            self.assertAlmostEqual(own_loss, loss, delta=1e-5)
            self.assertLess(math.dist(own, expected), 1e-5 * math.hypot(*expected))

    def test_anchors_cancel_their_share_of_an_unchanged_models_gradient_and_no_other(self):
        self.train(SHAPE, "--vocab 65536 --seq 8 --steps 1 --threads 1 --checkpoint-dir made --data", TEXT)
        self.takt("export made model")
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(DATA / "chat" / name, self.folder / "model")
        own, anchored = chats(1), [chat | {"anchored": True} for chat in chats(1)]
        steps = []
        for records in (own, anchored, own + anchored):
            write_lines(self.folder / "chats.jsonl", records)
            run = "--model model --lora 2 --seq 128 --micro-batch 1 --microbatches 1 --steps 1 --no-save"
            steps += self.train(run, "--threads 1 --data chats.jsonl").steps
        for step, share in zip(steps[1:], (0.4, (1 + 3 * 0.4) / (1 + 3)), strict=True):
            self.assertAlmostEqual(step["grad_norm"] / steps[0]["grad_norm"], share, 5)

    def test_no_plan_holds_a_tenth_of_the_logits(self):
        for flags in ("", "--lora 1", "--lora 1 --lora-targets lm_head"):
            for length in (128, 2048):
                plan = self.takt(
                    "plan --json", SHAPE, flags, "--micro-batch 1 --microbatches 1 --seq", length
                )
                activations = json.loads(plan.out)["ranks"][0]["purpose_bytes"]["activations"]
                self.assertLess(activations, 4 * length * VOCAB / 10, flags)


if __name__ == "__main__":
    main()
