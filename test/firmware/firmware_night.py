"""The firmware's night. firmware_check.py runs these."""

import os
import re
import shutil
import signal
from pathlib import Path

from building import BuildTest, define, seal_macro, sizes
from driver import DATA, TEXT, Argument, wait_until
from nights import NIGHT, add_log, make_site, served, verdict, write_chats

TOTAL_BYTES = 48 << 20


class Night(BuildTest):
    def setUp(self) -> None:
        super().setUp()
        make_site(self)

    def night(self, *flags: Argument, more: str = "", make: str = "", build: str = "stock") -> Path:
        header = self.folder / "night.h"
        written = self.takt("tune --format header --out tuned --total-memory", TOTAL_BYTES, NIGHT, flags)
        header.write_text(written.out + seal_macro() + more)
        return self.firmware(header, make, build=build)

    def same_night(self, *command: Argument, flags: str = "") -> None:
        done = self.runs(command).done
        self.assertEqual(verdict(done), verdict(self.takt("tune --out host", NIGHT, flags).done))
        self.assertIs(done["promoted"], True)
        self.assertEqual(served(self.folder / "tuned"), served(self.folder / "host"))

    def test_one_night_firmware_follows_new_logs_and_another_model_with_the_hosts_bits(self) -> None:
        firmware = self.night()
        self.assertIn(sizes(firmware)["bss"], range(TOTAL_BYTES - (9 << 20), TOTAL_BYTES))
        self.same_night(firmware)
        self.assertEqual(self.runs(firmware).done["reason"], "nothing_new")
        add_log(self.folder, 2)
        self.same_night(firmware)

        shutil.rmtree(self.folder / "model")
        shape = "--layers 3 --hidden 32 --heads 4 --vocab 384 --model-type qwen3"
        self.train(shape, "--lr 3e-2 --steps 5 --checkpoint-dir wider --data", TEXT)
        self.takt("export wider model --tokenizer", DATA / "chat")
        self.same_night(firmware)

    def test_a_night_on_two_ranks_ends_on_the_same_bits_after_a_kill(self) -> None:
        flags = "--steps 200 --checkpoint-every 2"
        firmware = self.night(flags, "--pp 2")
        killed = self.launch(firmware).read_lines(6)
        os.kill(killed.pid, signal.SIGKILL)
        self.assertNotIn('"done"', killed.finish().out)
        self.same_night(firmware, flags=flags)

    def test_a_night_stays_within_its_total_and_refuses_a_model_that_does_not_fit(self) -> None:
        process = self.launch(self.night("--steps 1000000")).read_lines(2)
        states = [Path(f"/proc/{pid}/status").read_text() for pid in (process.pid, *process.ranks())]
        peaks = [int(re.findall(r"VmHWM:\s*(\d+)", state)[0]) << 10 for state in states]
        self.assertLess(sum(peaks), TOTAL_BYTES)
        os.kill(process.pid, signal.SIGTERM)
        self.assertEqual(self.succeeded(process.finish()).done["reason"], "stopped")
        self.failed(self.launch(self.night("--seq 65536")).finish(), 2, "too little")

    def test_a_nights_watchdog_is_fed_while_it_prepares_and_while_it_trains(self) -> None:
        dog = self.folder / "dog"
        dog.touch()
        write_chats(self.folder / "logs" / "long.jsonl", 200000, 2)
        process = self.launch(self.night("--steps 1000000", more=define(WATCHDOG='"dog"')))
        self.assertTrue(wait_until(lambda: dog.stat().st_size > 3))
        self.assertFalse((self.folder / "tuned" / "run" / "training.tokens").exists())
        process.read_lines(1)
        fed = dog.stat().st_size
        while dog.stat().st_size < fed + 3:
            process.read_lines(process.out.count(b"\n") + 1)
        os.kill(process.pid, signal.SIGTERM)
        self.succeeded(process.finish())
        self.assertRegex(dog.read_text(), r"^\.+V$")

    def test_a_sealed_night_on_musl(self) -> None:
        self.same_night(self.night(make="CC=musl-gcc", build="musl"))
