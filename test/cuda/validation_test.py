"""validate.py on a mock of the driver, with scripts that run takt on stand-ins or on the host."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import gpus
import validate

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))

from driver import TAKT, Process, TaktTest, flatten, wait_until
from harness import ROOT, main

STAND_IN = f"{TAKT}_on_stand_ins"
HOST = ROOT / "build" / "host" / "takt"
DRIVER = """
#include <stdlib.h>
#include <unistd.h>
int cuInit(unsigned flags) { int result = atoi(getenv("MOCK_RESULT")); return result < 0 ? pause() : result; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
"""


def lives(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] not in "ZX"
    return False


class Validation(TaktTest):
    def setUp(self):
        super().setUp()
        self.log = self.folder / "log"
        self.driver = self.folder / gpus.DRIVER
        compiler = [*os.environ.get("CC", "cc").split(), "-shared", "-fPIC", "-xc", "-", "-o", self.driver]
        subprocess.run(compiler, input=DRIVER, text=True, check=True)
        self.script("takt", f'exec "{HOST}" "$@"')

    def script(self, name, text):
        (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / name).chmod(0o755)

    def begin(self, arguments, driver_result=0):
        # Without site packages, where this machine may have NVIDIA's.
        command = (
            f"env MOCK_RESULT={driver_result} LD_LIBRARY_PATH=. CUDA_VISIBLE_DEVICES=3,4",
            Path(sys.executable),
            "-S",
            Path(validate.__file__),
            "--programs . --log log --steps 2",
            arguments,
        )
        process = Process(flatten(command), self.folder, {}, subprocess.PIPE)
        self.addCleanup(process.close)
        return process

    def validate(self, arguments, status, driver_result=0):
        result = self.begin(arguments, driver_result).finish()
        self.assertEqual(result.status, status, result)
        return result.out + result.err

    def test_a_driver_that_does_not_start_or_load_is_a_failure(self):
        for result in (3, 802, 803, 999):
            self.assertIn(f"does not start: CUDA error {result}", self.validate("", 1, result))
        self.assertIn("killed at the check's limit", self.validate("--limit 1", 1, driver_result=-1))
        self.driver.write_text("damaged")
        self.assertIn("does not load", self.validate("", 1))

    def test_a_machine_without_a_gpu_is_skipped(self):
        if gpus.hardware(Path("/")):
            self.skipTest("this machine has a GPU")
        self.assertRegex(self.validate("", 0, gpus.NO_DEVICE), "^skipped: there is no NVIDIA GPU")
        self.driver.unlink()
        self.assertRegex(self.validate("", 0), "^skipped: there is no NVIDIA GPU")

    def test_a_gpu_that_the_driver_does_not_offer_is_a_failure(self):
        def plug_in(address, vendor, kind):
            device = self.folder / "sys/bus/pci/devices" / address
            device.mkdir(parents=True)
            (device / "vendor").write_text(f"{vendor}\n")
            (device / "class").write_text(f"{kind}\n")

        with mock.patch.object(gpus, "ask_driver", return_value=(0, "there is no driver")):
            plug_in("0000:00:02.0", "0x8086", "0x030000")
            plug_in("0000:00:03.0", "0x10de", "0x060400")
            self.assertEqual(gpus.count(self.folder), 0)
            plug_in("0000:1a:00.0", "0x10de", "0x030200")
            (self.folder / "dev").mkdir()
            (self.folder / "dev/nvidia0").touch()
            with self.assertRaisesRegex(gpus.Broken, r"\(0000:1a:00.0, nvidia0\), but there is no driver"):
                gpus.count(self.folder)

    def test_checks_are_chosen_singly_and_leave_nothing_behind(self):
        out = self.validate("oracle pp2", 0)
        self.assertEqual(re.findall(r"^(\w+) +(\S+) \(", out, re.M), [("ok", "oracle"), ("skipped", "pp2")])
        self.assertFalse((self.folder / "takt-runs").exists())
        self.assertIn("there is no check oracel; choose from: kernels", self.validate("oracel", 2))

    def test_a_wrong_recipe_and_a_silent_program_fail(self):
        self.script("takt", f'exec "{HOST}" "$@" --lr 2e-3')
        self.assertIn("not within 2e-05 of the oracle", self.validate("oracle", 1))
        self.script("takt", "true")
        self.assertIn("0 passed, 3 failed", self.validate("resume kernels oracle", 1))

    def test_training_checks_pass_on_a_stand_in(self):
        self.script("takt", f'exec "{STAND_IN}" "$@"')
        self.assertIn("5 passed, 0 failed", self.validate("resume bf16 families adapters packing", 0))

    def hang(self):
        self.script("check_kernels", "seq 100000; echo last words >&2; sleep 1000 & echo $! >pid; wait")
        return self.folder / "pid"

    def test_a_check_that_hangs_is_killed_and_its_whole_log_is_kept(self):
        self.assertLess(validate.LIMIT_S, 300)
        pid = self.hang()
        self.log.write_text("an earlier run\n")
        out = self.validate("kernels pp2 --limit 3", 1)
        self.assertRegex(out, r"(?s)FAILED  kernels.*limit of 3 s.*last words\nskipped pp2")
        everything = "".join(f"{number}\n" for number in range(1, 100001)) + "last words\n"
        self.assertTrue(everything in self.log.read_text() and "an earlier run" in self.log.read_text())
        self.assertTrue(wait_until(lambda: not lives(int(pid.read_text()))))

    def test_a_validation_that_is_stopped_ends_its_programs(self):
        pid = self.hang()
        process = self.begin("kernels")
        self.assertTrue(wait_until(lambda: pid.exists() and pid.read_text()))
        os.kill(process.pid, signal.SIGTERM)
        self.assertNotEqual(process.finish().status, 0)
        self.assertIn("last words", self.log.read_text()[-100:])
        self.assertTrue(wait_until(lambda: not lives(int(pid.read_text()))))

    def test_the_sanitizer_watches_all_of_takts_kernels_and_no_other(self):
        self.script("sanitizer", 'echo "$@" >>calls; test "$2" != racecheck')
        out = self.validate("memcheck racecheck synccheck memcheck-training --sanitizer ./sanitizer", 1)
        self.assertIn("3 passed, 1 failed", out)
        filters = re.findall(r"--kernel-name kns=(\w+) ", (self.folder / "calls").read_text())
        self.assertEqual(filters, filters[:1] * 5)

        objects = Path(TAKT).parent.glob("obj/board/cuda/kernels/*.cu.o")
        symbols = subprocess.run(["nm", "-C", *objects], capture_output=True, text=True, check=True).stdout
        kernels = re.findall(r"__device_stub__(\w+)\(", symbols)
        self.assertGreater(len(kernels), 30)
        self.assertEqual([name for name in kernels if filters[0] not in name], [])
        self.assertRegex(filters[0], "^takt_")

    def test_two_ranks_share_the_first_gpu_as_two_machines_of_nccls(self):
        self.script("takt", f'env >"rank$RANK"; exec "{HOST}" "$@"')
        self.assertIn("4 passed, 0 failed", self.validate("shared-pp shared-dp shared-tp shared-sp", 0))
        ranks = [set((self.folder / f"rank{rank}").read_text().splitlines()) for rank in range(2)]
        wanted = "NCCL_NET=Socket NCCL_SOCKET_IFNAME=lo NCCL_MNNVL_ENABLE=0 NCCL_NVLS_ENABLE=0"
        self.assertLessEqual({"CUDA_VISIBLE_DEVICES=3", *wanted.split()}, ranks[0] & ranks[1])
        self.assertEqual(sum(line.startswith("NCCL_HOSTID=") for line in ranks[0] ^ ranks[1]), 2)

    def test_two_ranks_on_one_stand_in_come_as_far_as_nccl(self):
        # The stand-in's links reach no other process.
        self.script("takt", f'exec "{STAND_IN}" "$@" --timeout 3')
        out = self.validate("shared-pp shared-tcp", 1)
        for verdict in re.split(r"^FAILED ", out, flags=re.M)[1:]:
            self.assertIn("NCCL has moved nothing", verdict)
        self.assertIn("2 failed", out)

    def test_takt_must_be_faster_than_pytorch_in_less_memory(self):
        self.script("takt", """for step in 1 2 3; do echo '{"tokens_per_s": 100, "device_bytes": 9}'; done""")
        for has_torch, rate, memory, status, verdict in (
            (True, 80, 10, 0, "ok .*ratio 1.25"),
            (True, 90, 10, 1, "FAILED .*ratio 1.11"),
            (True, 80, 6, 1, "FAILED .*1.50 of the memory"),
            (False, 0, 0, 0, "skipped .*100 tokens/s"),
        ):
            figures = f'{{"tokens_per_s": {rate}, "device_bytes": {memory}}}'
            self.script("python", f"echo 'torch: {has_torch}'; echo '{figures}'")
            self.assertRegex(self.validate("speed --python ./python", status), verdict)


if __name__ == "__main__":
    main()
