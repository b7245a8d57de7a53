"""Runs that resume, are killed and go back, with a reader of event files left to the suite."""

import signal
from pathlib import Path

from driver import TEXT, Argument, Json, Result, TaktTest, strict_json

RUN = ("--layers 2 --hidden 16 --heads 2 --seq 16 --micro-batch 1 --microbatches 2 --threads 1 --data", TEXT)
KEPT = (
    "--checkpoint-dir saved --checkpoint-every 5 --checkpoint-keep 9",
    "--eval-every 5 --eval-batches 1 --eval-data",
    TEXT,
)
OTHER_RATE = "--lr 0.02 --allow-change recipe"
Scalars = dict[str, list[tuple[int, float]]]


class Histories(TaktTest):
    def read_events(self, folder: Path) -> Scalars:
        raise NotImplementedError

    def go(self, *flags: Argument) -> Result:
        return self.train(RUN, KEPT, "--tensorboard events", flags)

    def records(self, event: str, folder: str = "saved") -> list[Json]:
        lines = map(strict_json, (self.folder / folder / "takt-history.jsonl").read_text().splitlines())
        return [line for line in lines if line["event"] == event]

    def check_history(self, steps: list[Json]) -> None:
        """To the nine digits that a step's line has."""
        self.assertEqual(
            *(
                [f"{line['step']} {line['loss']:.9g} {line['grad_norm']:.9g}" for line in lines]
                for lines in (self.records("step"), steps)
            )
        )

    def check_events(self, steps: list[Json], folder: str = "events") -> Scalars:
        scalars = self.read_events(self.folder / folder)
        for key in ("loss", "grad_norm", "lr"):
            self.assertEqual([step for step, _ in scalars[f"train/{key}"]], [line["step"] for line in steps])
            for (_, value), line in zip(scalars[f"train/{key}"], steps, strict=True):
                self.assertAlmostEqual(value / line[key], 1, delta=1e-6)
        self.assertTrue(all(value > 0 for _, value in scalars["train/tokens_per_second"]))
        return scalars

    def check(self, steps: list[Json]) -> None:
        """The history and the events hold just these steps, and each evaluation once."""
        self.check_history(steps)
        evaluated = list(range(0, len(steps) + 1, 5))
        self.assertEqual([line["step"] for line in self.records("eval")], evaluated)
        self.assertEqual([step for step, _ in self.check_events(steps)["eval/loss"]], evaluated)

    def test_a_resume_after_a_kill_and_torn_writes_has_each_step_once(self) -> None:
        steps = self.go("--steps 10").steps
        flags = "--tensorboard events --resume --endless --checkpoint-every 0 --eval-every 0"
        killed = self.start("train --json", RUN, KEPT, flags, OTHER_RATE).read_lines(200)
        killed.popen.send_signal(signal.SIGKILL)
        killed.finish()
        for path in (self.folder / "saved" / "takt-history.jsonl", max((self.folder / "events").iterdir())):
            with path.open("ab") as file:
                file.write(b'{"event":"step","step":7,"lo' + bytes(5000))
        self.check(steps + self.go("--resume --steps 20 --pp 2").steps)

    def test_going_back_replaces_the_later_steps_and_going_forward_again_restores_them(self) -> None:
        first = self.go("--steps 20").steps
        self.check(first[:5] + self.go("--resume-step 5 --steps 15", OTHER_RATE).steps)
        self.check(first + self.go("--resume-step 20 --steps 25").steps)

    def test_a_new_folder_of_events_gets_the_steps_so_far(self) -> None:
        steps = self.train(RUN, KEPT, "--steps 10").steps
        self.check(steps + self.go("--resume --steps 15").steps)

    def test_a_resume_goes_on_in_its_folder_of_events_unless_that_is_gone(self) -> None:
        steps = self.go("--steps 5").steps
        self.check(steps + self.train(RUN, KEPT, "--resume --steps 10").steps)
        files = sorted((self.folder / "events").iterdir())
        self.takt("audit saved")
        self.assertEqual(sorted((self.folder / "events").iterdir()), files)
        (self.folder / "events").rename(self.folder / "moved")
        self.train(RUN, KEPT, "--resume --steps 15")
        self.assertFalse((self.folder / "events").exists())

    def test_events_need_no_checkpoints_and_a_new_run_hides_the_last(self) -> None:
        self.train(RUN, "--no-save --tensorboard a/b --steps 9")
        self.check_events(
            self.train(RUN, "--no-save --tensorboard a/b --steps 4 --seed 1 --dp 2").steps, "a/b"
        )
