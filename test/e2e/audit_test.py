"""`takt audit` repeats a run's steps, and tells a wrong bit from what cannot be repeated."""

import shutil
from pathlib import Path

from chatting import chats, make_model, write_lines
from driver import DATA, TEXT, TINY, TINY_ON, Argument, Json, TaktTest, snapshot
from harness import main
from nights import NIGHT, add_log, make_site
from planting import train_with_a_wrong_bit

RUN = (TINY, "--layers 2 --microbatches 2 --checkpoint-dir run")


class Audit(TaktTest):
    def passes(self, *arguments: Argument, steps: tuple[int, int]) -> Json:
        found = self.takt("audit --json", *arguments).done
        self.assertEqual((found["ok"], found["from"], found["to"]), (True, *steps), found)
        return found

    def differs(self, folder: str, step: int) -> Json:
        found = self.failed(self.start("audit --json", folder).finish(), 1, f"step {step} is the first").done
        self.assertEqual((found["ok"], found["first_different_step"]), (False, step))
        return found

    def test_a_run_with_default_settings_is_replayed_on_any_layout_and_is_not_changed(self) -> None:
        done = self.train(TINY, "--steps 6 --dropout 0.1 --shuffle --pp 2 --eval-data", TEXT).done
        folder = self.folder / "takt-runs" / "1"

        def state() -> object:
            return snapshot(folder), [path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))]

        before = state()
        for layout in (
            "",
            "--pp 4 --schedule gpipe --isa portable",
            "--swap all --swap-dir swap --threads 2",
        ):
            found = self.passes(folder, layout, steps=(0, 6))
            self.assertEqual((found["digest"], found["unrecorded_steps"]), (done["digest"], 0))
        self.assertEqual(state(), before)
        self.assertRegex(self.takt("audit", folder).out, rf"steps 1 to 6: .*text.txt (?s:.*){done['digest']}")

    def test_the_default_is_the_last_two_checkpoints_with_the_axes_that_made_them(self) -> None:
        self.train(RUN, "--steps 6 --checkpoint-every 2 --checkpoint-keep 3 --dp 2 --tp 2 --kv-heads 2")
        self.passes("run", steps=(4, 6))
        self.passes("--from 2 run --to=4", steps=(2, 4))
        self.passes("run --from 0", steps=(0, 6))
        self.refused("audit run --from 3", "3")
        self.refused("audit run --from 4 --to 4", "--from 4")
        self.refused("audit", "path is missing")
        self.refused(("audit", DATA / "fixture" / "tied"), "is a model")
        self.refused("audit run --lr 1", "--lr is not a flag")

    def test_a_wrong_bit_in_memory_is_found_at_its_step(self) -> None:
        step = train_with_a_wrong_bit(self)
        self.assertGreater(step, 1)
        self.assertIn(self.differs("faulty", step)["difference"], ("loss", "grad_norm"))
        (self.folder / "faulty" / "takt-history.jsonl").unlink()
        self.refused("audit faulty", "other weights than fresh ones", "--model")
        result = self.start("audit --json faulty --model", DATA / "fixture" / "tied").finish()
        self.assertEqual(self.failed(result, 1, "history lacks").done["difference"], "state")

    def test_a_wrong_bit_on_the_disk_is_named_and_not_passed_over(self) -> None:
        self.train(RUN, "--steps 4 --checkpoint-every 2")
        shard = self.folder / "run" / "step-00000004" / "shard-tp0-pp0.safetensors"
        content = shard.read_bytes()
        shard.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        self.refused("audit run", "step-00000004", status=1)
        self.refused("audit run --from 2", "step-00000004", status=1)
        self.passes("run --to 2", steps=(0, 2))

    def test_other_data_is_refused_and_a_change_is_audited_on_either_side(self) -> None:
        for name, start in (("a.txt", 0), ("b.txt", 100)):
            (self.folder / name).write_bytes(TEXT.read_bytes()[start:])
        self.train(TINY_ON, "a.txt --steps 2 --checkpoint-dir run")
        self.train(
            "--checkpoint-dir run --resume --allow-change data,recipe --lr 1e-4 --steps 4 --data b.txt"
        )
        data = self.passes("run", steps=(2, 4))["data"]
        self.assertEqual([(part["first_step"], part["name"]) for part in data], [(1, "a.txt"), (3, "b.txt")])
        self.passes("run --to 2", steps=(0, 2))
        self.refused("audit run --from 0", "the data changed after step 2")
        (self.folder / "b.txt").rename(self.folder / "moved.txt")
        self.refused("audit run", "b.txt")
        self.passes("run --data moved.txt", steps=(2, 4))
        self.refused("audit run --data a.txt", "other data")

    def test_a_branch_that_the_run_has_left_is_not_held_to_the_history_of_another(self) -> None:
        self.train(RUN, "--steps 6 --checkpoint-every 2 --checkpoint-keep 9")
        self.train(RUN, "--resume-step 2 --steps 5 --checkpoint-every 0 --lr 1e-4 --allow-change recipe")
        self.assertEqual(self.passes("run", steps=(2, 5))["unrecorded_steps"], 0)
        self.assertEqual(self.passes("run --to 6", steps=(4, 6))["unrecorded_steps"], 2)

    def test_adapters_are_replayed_from_the_kept_tokens_after_the_log_has_grown(self) -> None:
        make_model(self)
        run = "--model model --data chats.jsonl --threads 1 --microbatches 2"
        self.train(run, "--lora 2 --steps 2 --checkpoint-dir first")
        self.takt("export first adapter")
        steps = self.train(run, "--adapter adapter --epochs 2 --checkpoint-dir run").done["steps"]
        write_lines(self.folder / "chats.jsonl", chats(5, seed=1), "a")
        found = self.passes("run", steps=(0, steps))
        self.assertEqual((found["tokens"], found["adapter"]), ("run/takt-examples", "adapter"))
        self.refused("audit run --data chats.jsonl", "other data")
        shutil.copytree(self.folder / "model", self.folder / "other")
        weights = self.folder / "other" / "model.safetensors"
        weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
        self.refused("audit run --model other", "another model")
        self.takt("export run later")
        self.refused("audit run --adapter later", "other weights than those of later")

    def test_steps_run_on_over_the_end_of_an_epoch_only_where_the_runs_did(self) -> None:
        make_model(self)
        run = "--model model --data chats.jsonl --threads 1 --seq 64 --micro-batch 1 --microbatches 11"
        self.train(run, "--steps 7 --checkpoint-dir steps")
        self.passes("steps", steps=(0, 7))
        last = self.train(run, "--epochs 2 --checkpoint-dir run").done["steps"]
        self.train("--checkpoint-dir run --resume --more-steps 5")
        self.passes("run", steps=(last, last + 5))
        self.passes("run --to", last, steps=(0, last))
        self.refused("audit run --from 0", "--epochs")

    def test_a_second_night_is_replayed_after_its_folder_has_moved_and_its_logs_are_gone(self) -> None:
        make_site(self)
        self.takt("tune", NIGHT, "--out tuned")
        add_log(self.folder, 2)
        done = self.takt("tune", NIGHT, "--out tuned").done
        self.assertEqual(done["version"], 2)
        (self.folder / "tuned").rename(self.folder / "copied")
        (self.folder / "model").rename(self.folder / "served")
        shutil.rmtree(self.folder / "logs")
        self.refused("audit copied", "--model")
        before = snapshot(self.folder / "copied")
        found = self.passes("copied --model served", steps=(0, done["steps"]))
        self.assertEqual(found["digest"], done["digest"])
        self.assertEqual(snapshot(self.folder / "copied"), before)

    def test_bf16_is_replayed_with_the_runs_own_kind_of_kernels_or_refused(self) -> None:
        self.train(RUN, "--steps 2 --dtype bf16 --isa portable")
        self.passes("run", steps=(0, 2))
        history = self.folder / "run" / "takt-history.jsonl"
        lacking = "sm_90" if "amx_bf16" in Path("/proc/cpuinfo").read_text() else "amx"
        history.write_text(history.read_text().replace('"portable"', f'"{lacking}"'))
        self.refused("audit run", f"multiplied with {lacking}")


if __name__ == "__main__":
    main()
