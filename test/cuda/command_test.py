"""The command line for GPUs: on one stand-in GPU, and linked with NVIDIA's libraries but without a driver."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import gpus
import validate

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))

from driver import DATA, TAKT, TEXT, TINY, Process, TaktTest, flatten, strict_json
from harness import ROOT, main

STAND_IN = f"{TAKT}_on_stand_ins"
NO_DRIVER = "driver is missing or too old"


class Command(TaktTest):
    def run_program(self, program, *arguments):
        process = Process([str(program), *flatten(arguments)], self.folder, {}, subprocess.PIPE)
        self.addCleanup(process.close)
        return process.finish()

    def need_no_driver(self):
        if gpus.hardware(Path("/")):
            self.skipTest("this machine has a GPU")

    def test_every_kernel_matches_its_reference(self):
        self.succeeded(self.run_program(Path(TAKT).with_name("check_kernels_on_stand_ins")))

    def test_without_a_driver_training_fails_and_planning_works(self):
        self.need_no_driver()
        self.refused(("train", TINY, "--pp 2 --no-save"), NO_DRIVER, status=1)
        self.assertIn("on the GPU", self.takt("plan", TINY, "--pp 2 --dtype bf16 --swap all").out)

    def test_a_plan_gives_its_launches_and_bytes(self):
        plan = strict_json(self.takt("plan --json --dtype bf16", TINY).out)
        self.assertGreater(plan["moved_bytes"], plan["parameters"] * 28)  # AdamW's alone
        self.assertIn(f"launches  {plan['launches']} on the", self.takt("plan --dtype bf16", TINY).out)

    def test_int16_is_refused_by_name(self):
        self.refused(("plan", TINY, "--dtype int16"), "--dtype int16", "BOARD=host")

    def test_checkpoints_move_between_the_boards(self):
        host = ROOT / "build" / "host" / "takt"
        old = DATA / "checkpoint-v1"
        run = ("train --json --resume --data", TEXT, (old / "flags.txt").read_text())
        lines = {}
        for name, programs in {"host": [host, host], "both": [STAND_IN, host]}.items():
            shutil.copytree(old / "saved", self.folder / name)
            for program, steps in zip(programs, (4, 5), strict=True):
                result = self.succeeded(
                    self.run_program(program, run, "--steps", steps, "--checkpoint-dir", name)
                )
                self.assertEqual(result.done["resumed_step"], steps - 1)
                lines.setdefault(name, []).extend(result.steps)
        for got, want in zip(lines["both"], lines["host"], strict=True):
            self.assertAlmostEqual(got["loss"], want["loss"], delta=validate.TOLERANCE)

    def test_a_trace_has_the_devices_times(self):
        began = time.monotonic() * 1e6
        self.succeeded(
            self.run_program(STAND_IN, "train", TINY, "--steps 1 --no-save --swap all --trace trace.json")
        )
        spans = [span for span in strict_json((self.folder / "trace.json").read_text()) if span["ph"] == "X"]
        self.assertIn("offload", {span["name"] for span in spans})
        kernels = [span for span in spans if span["tid"] == 1]
        self.assertGreater(sum(span["dur"] for span in kernels), 0)
        for span in spans:
            self.assertTrue(began <= span["ts"] <= span["ts"] + span["dur"] <= time.monotonic() * 1e6, span)


if __name__ == "__main__":
    main()
