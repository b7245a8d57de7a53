"""The command line for GPUs: on one stand-in GPU, and linked with NVIDIA's libraries but without a driver."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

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
        if validate.count_gpus() > 0:
            self.skipTest("this machine has a GPU")

    def test_every_kernel_matches_its_reference(self):
        self.succeeded(self.run_program(Path(TAKT).with_name("check_kernels_on_stand_ins")))

    def test_without_a_driver_training_fails_and_planning_works(self):
        self.need_no_driver()
        self.refused(("train", TINY, "--pp 2"), NO_DRIVER, status=1)
        self.assertIn("on the GPU", self.takt("plan", TINY, "--pp 2 --dtype bf16 --swap all").out)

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

    def test_the_checks_of_validate_pass_on_a_stand_in(self):
        validation = validate.Validation(STAND_IN, 2, self.folder)
        self.assertIn("1 steps within", validation.disk_and_resume())
        validation.steps = 1
        self.assertIn("1 steps within", validation.bf16())
        with self.assertRaises(validate.Failed):
            validation.compare([{"step": 1, "loss": 0, "grad_norm": 1}, {}], "untied", validate.TOLERANCE)

    def test_a_trace_has_the_devices_times(self):
        began = time.monotonic() * 1e6
        self.succeeded(self.run_program(STAND_IN, "train", TINY, "--steps 1 --swap all --trace trace.json"))
        spans = [span for span in strict_json((self.folder / "trace.json").read_text()) if span["ph"] == "X"]
        self.assertIn("offload", {span["name"] for span in spans})
        kernels = [span for span in spans if span["tid"] == 1]
        self.assertGreater(sum(span["dur"] for span in kernels), 0)
        for span in spans:
            self.assertTrue(began <= span["ts"] <= span["ts"] + span["dur"] <= time.monotonic() * 1e6, span)

    def spread(self, *flags_by_rank):
        """One rank on each of several machines, as torchrun would say, that all are this one."""
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1] - 1
        shared = f"env WORLD_SIZE=2 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 MASTER_ADDR=127.0.0.1 MASTER_PORT={port}"
        ranks = [
            self.start("train --pp 2", TINY, flags, under=[*shared.split(), f"RANK={rank}"])
            for rank, flags in enumerate(flags_by_rank)
        ]
        return [rank.finish() for rank in ranks]

    def test_ranks_on_several_machines_meet_at_an_address_or_by_a_file(self):
        self.need_no_driver()
        (self.folder / "stale").write_text("half a line")
        for flags in ("", "--rendezvous ./stale"):
            results = self.spread(flags, flags)
            self.failed(results[0], 1, NO_DRIVER)
            self.assertEqual(results[1].status, 1, results[1])
            self.assertNotIn("joined", results[1].err)
        self.assertFalse(os.path.lexists(self.folder / "stale"))

    def test_one_ranks_bad_flag_or_absence_is_named(self):
        results = self.spread("", "--lr fast")
        self.failed(results[0], 2, "rank 1: ", "--lr")
        self.assertEqual(results[1].status, 2)
        self.failed(self.spread("--timeout 0.3")[0], 1, "rank 1 has not joined at 127.0.0.1:")
        self.failed(self.spread("--rendezvous nowhere")[0], 2, "--rendezvous nowhere")


if __name__ == "__main__":
    main()
