"""A published model trains as it does in PyTorch. Needs what guide_check.py does."""

import subprocess
import sys

import numpy
from chatting import chats, write_lines
from driver import Argument, Result, TaktTest, strict_json
from guide_check import LIMIT_S, follow
from harness import ROOT, main
from tokenizers import Tokenizer

RECIPE = "--seq 64 --micro-batch 1 --microbatches 2 --lr 1e-4"
LAYOUTS = ["--pp 4", "--dp 2", "--tp 3 --pp 2"]
LIMIT_BYTES = 512 << 20
BESIDE_ARENA_BYTES = 8 << 20  # the program, the C library and the links


def print_memory(flags: str, result: Result) -> None:
    arena, resident = (result.done[key] / 2**20 for key in ("arena_bytes", "peak_rss_bytes"))
    sizes = f"arena {arena:.1f} MiB, resident {resident:.1f} MiB"
    print(f"{flags}: {sizes}, digest {result.done['digest']}", flush=True)


class SmolLM2(TaktTest):
    def setUp(self) -> None:
        super().setUp()
        follow(self.folder, "Download the model", "Train")

    def python(self, *arguments: str) -> str:
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=self.folder, text=True, timeout=LIMIT_S)

    def finished(self, *arguments: Argument) -> Result:
        return self.succeeded(self.start(*arguments, "--json --timeout 600").finish(LIMIT_S))


class Conversations(SmolLM2):
    def test_the_loss_is_that_of_transformers_on_each_conversation_alone(self) -> None:
        instructed = chats(2, seed=2, words=12)
        for chat in instructed:
            chat["messages"].insert(0, {"role": "system", "content": "Answer in 12 words:\n\n12345 café ☕"})
        more = chats(8, words=20) + chats(3, seed=1, exchanges=3, words=8) + instructed
        write_lines(self.folder / "chats.jsonl", more, "a")
        peer = strict_json(
            self.python(str(ROOT / "test/reference/chat_peer.py"), "eval", "smol", "chats.jsonl")
        )
        for flags in ("", "--seq 201 --micro-batch 3 --microbatches 1", "--seq 1024 --pp 2"):
            ours = self.finished("eval smol --data chats.jsonl", flags).done
            print(
                f"{flags or 'defaults'}: loss {ours['loss']}, apart by {abs(ours['loss'] - peer['loss']):.1e}"
            )
            self.assertEqual(ours["tokens"], peer["tokens"])
            self.assertAlmostEqual(ours["loss"], peer["loss"], delta=1e-4)


class Training(SmolLM2):
    def tune(self, *arguments: Argument) -> Result:
        return self.finished("train --model smol --data tokens.npy --no-save", RECIPE, *arguments)

    def test_the_default_recipe_learns_new_text_and_spares_other_text(self) -> None:
        new = tuple(
            ROOT / "docs" / f"{name}.md" for name in ("design", "memory", "parallel", "schedules", "kernels")
        )
        held = (ROOT / "docs" / "checkpoints.md", ROOT / "docs" / "seal.md")
        done = self.finished("train --model smol --seq 256 --steps 10 --data", new, "--eval-data", held).done
        before, after = (
            self.finished("eval", path, "--data", ROOT / "LICENSE").done["loss"]
            for path in ("smol", done["checkpoint_dir"])
        )
        print(f"held out: {done['val_loss_before']} to {done['val_loss']}; unrelated: {before} to {after}")
        self.assertLess(done["val_loss"], done["val_loss_before"])
        self.assertLess(after, before * 1.02)

    def test_it_follows_pytorch_in_any_memory_and_layout(self) -> None:
        tokenizer = Tokenizer.from_file(str(self.folder / "smol" / "tokenizer.json"))
        # A turn's end is this model's padding token, whose row gets no gradient from the lookup.
        text = (ROOT / "LICENSE").read_text().replace("\n\n", "<|im_end|>")
        numpy.save(self.folder / "tokens.npy", numpy.array(tokenizer.encode(text).ids, dtype=numpy.uint32))
        oracle = (str(ROOT / "test/reference/oracle.py"), "train", "smol", "tokens.npy", "--float32")
        peer = [
            strict_json(line) for line in self.python(*oracle, *f"--steps 10 {RECIPE}".split()).splitlines()
        ]

        free = self.tune("--steps 10 --pp 2")
        gaps = [abs(ours["loss"] - theirs["loss"]) for ours, theirs in zip(free.steps, peer, strict=True)]
        print(f"first loss {free.steps[0]['loss']}, PyTorch's {peer[0]['loss']}: apart by {gaps[0]:.1e}")
        print(f"last loss {free.steps[-1]['loss']}; ten steps are apart by at most {max(gaps):.1e}")
        print_memory("--pp 2", free)
        self.assertLessEqual(gaps[0], 1e-4)
        self.assertLessEqual(max(gaps), 1e-3)
        for ours, theirs in zip(free.steps, peer, strict=True):
            self.assertAlmostEqual(ours["grad_norm"] / theirs["grad_norm"], 1, delta=1e-3)

        for layout in ("--pp 1", "--pp 2"):
            tight = self.tune("--steps 10 --memory 512M --swap-dir swap", layout)
            print_memory(f"{layout} --memory 512M", tight)
            self.assertEqual(tight.bits, free.bits)
            self.assertLessEqual(tight.done["arena_bytes"], LIMIT_BYTES)
            self.assertLessEqual(tight.done["peak_rss_bytes"], LIMIT_BYTES + BESIDE_ARENA_BYTES)

        for layout in LAYOUTS:
            with self.subTest(layout):
                steps = self.tune("--steps 2", layout).steps
                for ours, theirs in zip(steps, peer[:2], strict=True):
                    self.assertAlmostEqual(ours["loss"], theirs["loss"], delta=1e-4)
                if layout.startswith("--pp"):
                    self.assertEqual(steps, free.steps[:2])


if __name__ == "__main__":
    main()
