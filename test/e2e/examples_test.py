"""Training and evaluating on conversations: epochs, rows, resuming, and what is refused."""

import json
import os
import re
import shutil
import signal

from chatting import chats, make_model, write_lines
from driver import SHAPE, TEXT, TINY, TaktTest
from harness import main
from launcher_test import Imitated
from sealing import SEAL

CHATS = "--threads 1 --model model --data chats.jsonl"
SMALL = (CHATS, "--seq 128 --micro-batch 1 --microbatches 4")
RESUME = "--checkpoint-dir saved --resume"


def total(steps):
    return sum(step["loss"] * step["learnt_tokens"] for step in steps)


class Chats(TaktTest):
    def setUp(self):
        super().setUp()
        make_model(self)

    def evaluate(self, *flags):
        return self.takt("eval --json", flags).done

    def names_in(self, folder="."):
        return sorted(name for name in os.listdir(self.folder / folder) if not name.startswith("stderr"))


class Epochs(Chats):
    def test_each_epoch_has_every_example_once(self):
        """At a rate of 0, the losses tell which tokens were read."""
        whole = self.evaluate(CHATS)
        for flags in ("", "--seq 96 --micro-batch 3 --microbatches 2 --dp 2", "--no-shuffle --pp 2"):
            with self.subTest(flags):
                steps = self.train(CHATS, "--lr 0 --epochs 2 --no-save", flags).steps
                first, second = steps[: len(steps) // 2], steps[len(steps) // 2 :]
                for epoch in (first, second):
                    self.assertEqual(sum(step["learnt_tokens"] for step in epoch), whole["tokens"])
                    self.assertAlmostEqual(total(epoch) / whole["tokens"], whole["loss"], delta=1e-5)
                self.assertEqual(first[0]["loss"] == second[0]["loss"], "--no-shuffle" in flags)

    def test_the_defaults_give_small_data_one_epoch_of_enough_steps(self):
        write_lines(self.folder / "chats.jsonl", chats(200))
        result = self.train(CHATS)
        data = result.done["data"]
        self.assertEqual((data["examples"], data["lost_tokens"]), (200, 0))
        self.assertEqual(sum(step["learnt_tokens"] for step in result.steps), data["learnt_tokens"])
        self.assertIn(len(result.steps), range(16, 40))
        self.assertEqual(result.steps[-1]["lr"], 2e-5)
        self.assertIn("takt-examples", self.names_in("takt-runs/1"))
        self.assertIn(f"200 examples with {data['learnt_tokens']} tokens", self.takt("train", CHATS).out)

    def test_the_rate_follows_the_steps_that_result(self):
        rates = [step["lr"] for step in self.train(SMALL, "--epochs 2 --min-lr 0").steps]
        self.assertEqual((max(rates), rates[-1]), (2e-5, 0))
        self.assertEqual(rates.index(2e-5) + 1, len(rates) // 4)
        self.assertGreater(rates[-2], 0)
        self.refused(("train", SMALL, "--epochs 2 --decay-steps 5"), f"--decay-steps {len(rates)}")

    def test_the_bits_are_the_same_in_any_pipeline_and_sealed(self):
        run = (SMALL, "--epochs 2 --lr 1e-2 --dropout 0.1")
        self.same_bits(run, ["--pp 2 --schedule zb-h1 --recompute full"])
        alone, sealed = self.train(run), self.train(run, SEAL, "--eval-data chats.jsonl")
        self.assertEqual(sealed.done["digest"], alone.done["digest"])
        self.assertLess(sealed.done["val_loss"], sealed.done["val_loss_before"] - 0.1)

    def test_a_long_document_goes_on_in_other_rows(self):
        shutil.copy(TEXT, self.folder / "notes.txt")
        run = "--threads 1 --model model --data notes.txt"
        result = self.train(run, "--seq 100 --no-save")
        data = result.done["data"]
        self.assertEqual((data["examples"], data["split_examples"], data["lost_tokens"]), (1, 1, 0))
        self.assertEqual(sum(step["learnt_tokens"] for step in result.steps), self.evaluate(run)["tokens"])
        self.assertNotIn("data", self.train(run, "--data-format text --steps 1").done)


class Rows(Chats):
    def test_the_loss_is_the_same_whatever_the_rows_and_the_batch(self):
        whole = self.evaluate(CHATS)
        for flags in ("--seq 90", "--seq 500 --micro-batch 3 --microbatches 2", "--seq 128 --dp 2 --pp 2"):
            other = self.evaluate(CHATS, flags)
            self.assertEqual(other["tokens"], whole["tokens"])
            self.assertAlmostEqual(other["loss"], whole["loss"], delta=1e-5)
        self.assertGreater(self.evaluate(CHATS, "--learn all")["tokens"], whole["tokens"])

    def test_a_long_conversation_is_cut_after_a_turn_and_counted(self):
        (long,) = chats(1, words=1)
        write_lines(self.folder / "short.jsonl", [*chats(50), long])
        long["messages"] += [{"role": "user", "content": "x " * 200}, {"role": "assistant", "content": "No."}]
        write_lines(self.folder / "chats.jsonl", [long], "a")
        result = self.takt("eval --json --seq 128", CHATS)
        cut, short = result.done, self.evaluate("model --data short.jsonl")
        self.assertEqual((cut["tokens"], cut["data"]["cut_examples"]), (short["tokens"], 1))
        self.assertAlmostEqual(cut["loss"], short["loss"], delta=1e-5)
        (fits,) = re.findall(r"--seq (\d+)", result.err)
        for flags in (f"--seq {fits}", ""):
            self.assertEqual(
                self.evaluate(CHATS, flags)["tokens"], cut["tokens"] + cut["data"]["lost_tokens"]
            )

    def test_a_refusal_names_the_models_context_and_a_nul_where_those_are_the_cause(self):
        write_lines(self.folder / "long.jsonl", chats(2, exchanges=400))
        self.refused("eval model --data long.jsonl", "5%", "context is 2048 tokens")
        (self.folder / "padded.txt").write_bytes(b"A page.\nIts end\0\0 and more.\n")
        self.refused("eval model --data padded.txt", "line 2", "NUL")

    def test_a_large_loss_is_refused_with_the_seq_that_fits_and_leaves_nothing(self):
        write_lines(self.folder / "long.jsonl", chats(5, exchanges=12))
        before = self.names_in()
        for name, data in (("--data", "--data long.jsonl"), ("--eval-data", "--eval-data long.jsonl")):
            run = (CHATS, data, "--steps 1 --checkpoint-dir deep/down")
            (fits,) = re.findall(r"--seq (\d+)", self.refused(("train", run, "--seq 128"), name, "5%").err)
            self.refused(("train", run, "--memory 1K"), "--memory")
            self.assertEqual(self.names_in(), before)
            for flags in (f"--seq {fits}", ""):
                done = self.train(run, flags).done
                self.assertEqual(done.get("val_data", done["data"])["lost_tokens"], 0)
                shutil.rmtree(self.folder / "deep")
        self.train(CHATS, "--no-save")
        self.assertEqual(self.names_in(), before)

    def test_the_seq_that_is_chosen_is_within_the_models_context(self):
        config = self.folder / "model" / "config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 100}))
        self.assertEqual(self.evaluate(CHATS)["data"]["seq"], 100)

    def test_a_plan_and_a_header_have_the_runs_rows(self):
        done = self.train(CHATS).done
        header = self.takt("plan --format header", CHATS).out
        for macro in (f"SEQ {done['data']['seq']}", f"ARENA_BYTES {done['arena_bytes']}", "EPOCHS 1"):
            self.assertRegex(header, rf"#define TAKT_{macro}\b")
        self.assertNotIn("TAKT_STEPS", header)
        self.assertIn("50 examples", self.takt("plan", CHATS).err)
        elsewhere = "plan --format header --model model --data /elsewhere/*.jsonl"
        self.refused(elsewhere, "--seq")
        self.assertIn("TAKT_EPOCHS 1", self.takt(elsewhere, "--seq 128").out)

    def test_preparing_counts_within_the_total(self):
        self.refused(("train", CHATS, "--total-memory 9M"), "--total-memory", "prepare")


class Resuming(Chats):
    def test_more_epochs_and_a_kill_end_on_the_bits_of_one_run(self):
        unbroken = self.train(CHATS, "--epochs 40 --no-save")
        first = self.train(CHATS, RESUME, "--epochs 1 --checkpoint-every 3").done
        self.assertEqual(first["data"]["new_examples"], 50)
        job = self.start("train --json", CHATS, RESUME, "--epochs 40").read_lines(8)
        os.kill(job.pid, signal.SIGKILL)
        job.finish()
        shutil.rmtree(self.folder / "model")
        resumed = self.train(RESUME, "--threads 1 --pp 2 --checkpoint-every 0")
        start = resumed.done["resumed_step"]
        self.assertIn(start, range(first["steps"] + 1, len(unbroken.steps)))
        self.assertEqual(resumed.bits, (unbroken.steps[start:], unbroken.done["digest"]))
        self.assertEqual(resumed.done["data"]["new_examples"], 0)
        self.assertEqual(self.train(RESUME).steps, [])
        self.takt("export saved out")
        self.assertFalse([name for name in self.names_in("out") if "examples" in name])

    def test_another_batch_or_a_moved_file_goes_on_with_the_rest_of_the_epoch(self):
        whole = self.evaluate(CHATS)
        first = self.train(SMALL, RESUME, "--lr 0 --steps 1").steps
        (self.folder / "chats.jsonl").rename(self.folder / "moved.jsonl")
        rest = self.train(
            RESUME, "--data moved.jsonl --epochs 1 --microbatches 3 --allow-change recipe"
        ).steps
        self.assertAlmostEqual(total(first + rest) / whole["tokens"], whole["loss"], delta=1e-5)

    def test_other_rows_start_the_epoch_again_and_only_if_that_is_allowed(self):
        self.train(SMALL, RESUME, "--steps 1")
        for change in ("--seed 1", "--seq 192"):
            run = (RESUME, change, "--epochs 1 --allow-change")
            self.refused(("train", run, "recipe"), "--allow-change data")
        again = self.train(run, "recipe,data")
        self.assertEqual(sum(step["learnt_tokens"] for step in again.steps), self.evaluate(CHATS)["tokens"])
        self.refused(("train", RESUME, "--seq 256 --allow-change recipe"), "--epochs")
        self.assertTrue(self.train(RESUME, "--seq 256 --epochs 2 --allow-change recipe").steps)

    def test_a_log_that_has_grown_is_other_data_and_only_its_new_lines_are_prepared(self):
        seq = self.train(CHATS, RESUME, "--epochs 2").done["data"]["seq"]
        kept = (self.folder / "saved" / "takt-examples").read_bytes()
        write_lines(self.folder / "chats.jsonl", chats(30, seed=1), "a")
        self.refused(("train", RESUME), "50 examples", "80 examples", "--allow-change data")
        self.assertEqual((self.folder / "saved" / "takt-examples").read_bytes(), kept)
        result = self.train(RESUME, "--allow-change data")
        data = result.done["data"]
        self.assertEqual((data["new_examples"], data["seq"]), (30, seq))
        self.assertEqual(sum(step["learnt_tokens"] for step in result.steps), 2 * data["learnt_tokens"])

    def test_the_flags_about_data_come_from_the_checkpoint(self):
        (self.folder / "plain.jinja").write_text(
            "{% for m in messages %}{{ m.role }}: {{ m.content }}<|im_end|>{% endfor %}"
            "{{ 'assistant:' if add_generation_prompt }}"
        )
        write_lines(self.folder / "more.jsonl", chats(5, seed=2))
        shutil.copy(self.folder / "more.jsonl", self.folder / "held.jsonl")
        run = (SMALL, "--data more.jsonl --learn all --no-shuffle --chat-template plain.jinja")
        run += ("--eval-data held.jsonl --eval-every 2",)
        unbroken = self.train(run, "--steps 5")
        self.train(run, RESUME, "--steps 2")
        self.assertEqual(self.train(RESUME, "--steps 5").bits, (unbroken.steps[2:], unbroken.done["digest"]))
        loss = self.evaluate("saved --data held.jsonl")["loss"]
        self.assertAlmostEqual(loss, unbroken.done["val_loss"], delta=1e-5)
        (self.folder / "held.jsonl").unlink()
        self.assertIn("no validation", self.train(RESUME, "--steps 6").err)


class Launched(Imitated):
    def test_ranks_of_another_launcher_each_prepare_and_keep_one_copy(self):
        make_model(self)
        flags = "--dp 2 --epochs 1"
        result = self.succeeded(self.gather(self.launch(2, flags, RESUME, run=CHATS)))
        self.assertEqual(result.bits, self.train(CHATS, flags).bits)
        self.assertEqual(
            [name for name in os.listdir(self.folder / "saved") if "examples" in name], ["takt-examples"]
        )
        self.failed(self.gather(self.launch(2, flags, run=CHATS, own={1: "--epochs 2"})), 2, "--epochs")


class Tokens(TaktTest):
    def test_epochs_of_bytes_take_each_window_once_and_resume(self):
        (self.folder / "text").write_bytes(TEXT.read_bytes()[: 16 * 11 + 5])
        data = "--seq 16 --micro-batch 2 --microbatches 2 --threads 1 --data-format text --data text"
        steps = self.train(SHAPE, data, RESUME, "--lr 0 --shuffle --epochs 2 --dp 2").steps
        self.assertEqual([step["learnt_tokens"] for step in steps], [64, 64, 48] * 2)
        steps += self.train(RESUME, "--epochs 3").steps
        loss = self.takt("eval --json saved", data).done["loss"]
        for epoch in range(3):
            self.assertAlmostEqual(total(steps[3 * epoch :][:3]) / (16 * 11), loss, delta=1e-5)

    def test_the_format_comes_from_the_checkpoint(self):
        (self.folder / "tokens").write_bytes(b"".join(bytes([byte, 0, 0, 0]) for byte in TEXT.read_bytes()))
        self.train(SHAPE, "--data tokens --data-format uint32 --steps 1", RESUME)
        self.assertEqual(self.train(RESUME, "--steps 2").done["steps"], 2)

    def test_a_fresh_run_may_not_go_on_at_a_rate_of_0(self):
        for length in ("--steps 5", "--more-steps 5", "--epochs 1", "--endless", ""):
            self.refused(("train", TINY, "--decay-steps 4", length), "--decay-steps 4", "learn nothing")
        self.assertFalse((self.folder / "takt-runs").exists())
        self.train(TINY, "--decay-steps 4 --steps 5 --min-lr 1e-5")


if __name__ == "__main__":
    main()
