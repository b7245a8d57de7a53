"""Boots the images of images.sh. `make appliance` runs this."""

import os
import subprocess
import sys
import time
from pathlib import Path

from machine import DATA, MIB, SWAP, Drive, Machine

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))

from driver import TEXT, Json, TaktTest, strict_json
from harness import ROOT, main
from nights import FILES, make_site, served, verdict

IMAGES = ROOT / os.environ.get("TAKT_IMAGES", "build/appliance")
KERNEL = ROOT / os.environ.get("TAKT_KERNEL", IMAGES / "vmlinuz")
FLAGS = (Path(__file__).parent / "flags.txt").read_text()
NIGHT = (Path(__file__).parent / "night.txt").read_text()
SEALED = "sealed with the strict profile: memory, seccomp, landlock, io_uring"
WATCHDOG_S = 10


def records(console: str) -> list[Json]:
    lines = console.split("\n")[:-1]
    return [strict_json(line) for line in lines if line.startswith("{")]


def figures(lines: list[Json]) -> list[tuple[int, float, float]]:
    return [(line["step"], line["loss"], line["grad_norm"]) for line in lines if "step" in line]


class Appliance(TaktTest):
    def setUp(self) -> None:
        super().setUp()
        self.drive = Drive(self.folder / "drive")

    def boot(self, image: str, *more_drives: Drive) -> Machine:
        machine = Machine(KERNEL, IMAGES / f"{image}.cpio", self.drive, *more_drives)
        self.addCleanup(machine.kill)
        return machine

    def refuses(self, machine: Machine, reason: str) -> None:
        console = machine.finish()
        self.assertRegex(console, f"takt: error: .*{reason}.*\n.*\ntakt: the machine will now power off\n")
        self.assertEqual(records(console), [], console)
        self.assertIn(reason, self.failure())

    def need_watchdog(self) -> None:
        if not (IMAGES / "watchdog.cpio").exists():
            self.skipTest(f"{KERNEL}.modules has no softdog.ko")

    def failure(self) -> str:
        self.drive.copy_out("/takt-failure.txt")
        path = self.folder / "takt-failure.txt"
        text = path.read_text()
        path.unlink()
        return text

    def test_the_image_holds_only_the_firmware_and_its_data(self) -> None:
        listing = subprocess.check_output(["cpio", "--quiet", "-tF", IMAGES / "nvme0n1p2.cpio"], text=True)
        self.assertEqual(listing.split(), ["corpus.txt", "init"])

    def test_it_trains_sealed_is_killed_and_ends_on_the_hosts_digest(self) -> None:
        host = self.train(FLAGS, "--data", TEXT)
        steps = figures(host.lines)

        machine = self.boot("nvme0n1p2")
        machine.wait_for("saved step 4 ")
        machine.wait_for('{"step": 6,')
        first = machine.kill()
        before = figures(records(first))
        self.assertEqual(before, steps[: len(before)], first)
        self.assertLess(len(before), len(steps), first)

        second = self.boot("nvme0n1p2").finish()
        *_, done = records(second)
        after = figures(records(second))
        resumed = len(steps) - len(after)
        self.assertTrue(resumed in range(4, len(steps), 4), second)
        self.assertEqual(after, steps[resumed:], second)
        self.assertEqual((done["steps"], done["digest"]), (len(steps), host.done["digest"]), second)
        self.assertIn("the machine will now power off", second)
        for console in (first, second):
            self.assertIn("2 ranks", console)
            self.assertIn(SEALED, console)

        swapped = self.drive.read(SWAP)
        self.assertEqual((swapped[:MIB] + swapped[-MIB:]).count(0), 2 * MIB, "the margins were written to")
        self.assertGreater(len(swapped) - swapped.count(0), 256 << 10, "the partition was not swapped to")
        self.drive.check_filesystem()
        self.drive.copy_out("/run")
        newest = self.takt("inspect --json run").done["entries"][0]
        self.assertEqual((newest["state"], newest["digest"]), ("whole", done["digest"]))
        print(f"     killed after step {len(before)}, resumed from {resumed}, ended on {done['digest']}")

    def test_a_night_is_killed_and_publishes_the_hosts_bits(self) -> None:
        make_site(self)
        site = self.folder / "site"
        for name in ("model", "logs", "general.jsonl", "guard.jsonl"):
            os.renames(self.folder / name, site / name)
        self.drive.format(DATA, site)
        for path in site.iterdir():
            path.rename(self.folder / path.name)
        host = self.takt("tune --json --no-yield --out host", NIGHT, FILES)
        self.assertIs(host.done["promoted"], True, host)

        machine = self.boot("night")
        machine.wait_for("saved step 4 ")
        machine.wait_for('{"step": 6,')
        first = machine.kill()
        self.assertNotIn('"done"', first)
        second = self.boot("night").finish()
        *steps, done = records(second)
        self.assertGreater(steps[0]["step"], 4, second)
        self.assertEqual(verdict(done), verdict(host.done), second)
        for console in (first, second):
            self.assertIn(SEALED, console)
        self.assertEqual(records(self.boot("night").finish())[-1]["reason"], "nothing_new")

        self.drive.check_filesystem()
        self.drive.copy_out("/tuned")
        self.assertEqual(served(self.folder / "tuned"), served(self.folder / "host"))
        self.assertIs(self.takt("audit --json tuned --from 0 --model model").done["ok"], True)
        print(f"     resumed from step {steps[0]['step'] - 1}, published {done['digest']}")

    def test_the_kernels_watchdog_is_fed_resets_a_stalled_run_and_is_disarmed_at_the_end(self) -> None:
        self.need_watchdog()
        machine = self.boot("watchdog")
        machine.wait_for("saved step 16 ")
        until = time.monotonic() + 1.5 * WATCHDOG_S
        while time.monotonic() < until:
            self.assertTrue(machine.read(), machine.console)
        self.assertIn(SEALED, machine.console)
        self.assertIn(f"resets the machine after {WATCHDOG_S} s", machine.console)
        machine.type_line("stall")
        self.assertIn("softdog: Initiating system reboot", machine.finish())

        machine = self.boot("watchdog")
        machine.wait_for('{"step":')
        machine.type_line("stop")
        console = machine.finish()
        first, *_, done = records(console)
        self.assertGreater(first["step"], 16, console)
        self.assertEqual(done["saved_step"], done["steps"], console)
        self.assertIn("the machine will now power off", console)
        # The kernel complains of one that is closed while it is armed.
        self.assertNotIn("watchdog0", console)
        self.assertIn("reboot 1 of 1", self.failure())

    def test_a_watchdog_that_cannot_wait_long_enough_is_refused(self) -> None:
        self.need_watchdog()
        self.refuses(self.boot("watchdog-hasty"), "waits only 3600 s")

    def test_resets_by_the_watchdog_are_bounded(self) -> None:
        self.need_watchdog()
        for _ in range(2):
            machine = self.boot("watchdog")
            machine.wait_for("sealed with")
            machine.type_line("stall")
            self.assertIn("softdog: Initiating system reboot", machine.finish())
        self.refuses(self.boot("watchdog"), "the machine was reset")

    def test_a_mounted_partition_is_refused(self) -> None:
        self.refuses(self.boot("nvme0n1p1"), "/dev/nvme0n1p1 is mounted")
        self.drive.check_filesystem()

    def test_a_partition_with_a_filesystem_is_refused_and_unchanged(self) -> None:
        self.drive.format(SWAP)
        before = self.drive.read(SWAP)
        self.refuses(self.boot("nvme0n1p2"), "/dev/nvme0n1p2 holds an ext2, 3 or 4 filesystem")
        self.assertTrue(self.drive.read(SWAP) == before)

    def test_a_drive_with_a_partition_table_is_refused_and_unchanged(self) -> None:
        other = Drive(self.folder / "other")
        before = other.path.read_bytes()
        self.refuses(self.boot("nvme0n2", other), "/dev/nvme0n2 holds an MBR partition table")
        self.assertTrue(other.path.read_bytes() == before)


if __name__ == "__main__":
    main()
