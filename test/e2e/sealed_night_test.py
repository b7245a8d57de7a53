"""`takt tune --seal`, and the header of a night."""

import os
import re
import signal
from pathlib import Path

from driver import SANITIZED, TAKT, TaktTest
from harness import main
from nights import NIGHT, add_log, make_site, served, verdict, write_chats
from sealing import LACKING, SEAL


class SealedNight(TaktTest):
    def setUp(self) -> None:
        super().setUp()
        make_site(self)

    def test_two_nights_have_the_bits_of_unsealed_ones_on_one_rank_and_on_two(self) -> None:
        deep = self.folder / "a" / "b" / "tuned"
        for day in (1, 2):
            add_log(self.folder, day)
            plain = self.takt("tune", NIGHT, "--out plain").done
            self.assertEqual(plain["version"], day)
            for out, more in ((deep, ""), (Path("two"), "--pp 2 --swap all --swap-dir swap{rank}")):
                sealed = self.takt("tune", NIGHT, SEAL, "--total-memory 64M --out", out, more)
                self.assertEqual(verdict(sealed.done), verdict(plain))
                self.assertEqual(served(self.folder / out), served(self.folder / "plain"))
        again = self.takt("tune", NIGHT, SEAL, "--total-memory 64M --pp 2 --out two")
        self.assertEqual(again.done["reason"], "nothing_new")

    def test_every_process_is_sealed_before_a_log_is_opened_and_gets_no_memory_after(self) -> None:
        if {"seccomp", "landlock"} & set(LACKING) or SANITIZED or "emulated" in TAKT:
            self.skipTest(f"this system lacks {LACKING}")
        tracer = ["strace", "-fzqq", "-ocalls", "-etrace=seccomp,landlock_restrict_self,openat,mmap"]
        run = ("tune", NIGHT, SEAL, "--total-memory 64M --steps 2 --out tuned")
        self.succeeded(self.start(run, under=tracer).finish())
        before, log, after = (self.folder / "calls").read_text().partition("day-1.jsonl")
        self.assertTrue(log)
        for call in ("seccomp", "landlock_restrict_self"):
            self.assertEqual(len(set(re.findall(rf"(?m)^(\d+) +{call}\(", before))), 2, call)
        allowed = set(re.findall(r'AT_FDCWD, "(.*)", .*O_PATH', before))
        self.assertEqual(allowed, {"model", "logs/", "general.jsonl", "guard.jsonl", "tuned"})
        self.assertNotIn("mmap(", before.rpartition("seccomp(")[2] + after)

    def test_logs_behind_links_are_read(self) -> None:
        for name in ("sites/near", "elsewhere"):
            (self.folder / name).mkdir(parents=True)
        (self.folder / "sites" / "near" / "day.jsonl").symlink_to(self.folder / "chats.jsonl")
        (self.folder / "sites" / "far").symlink_to(self.folder / "elsewhere")
        write_chats(self.folder / "elsewhere" / "day.jsonl", 7, 2)
        run = ("tune", NIGHT, SEAL, "--data sites/*/day.jsonl --total-memory 64M --steps 1 --out tuned")
        self.assertEqual(self.takt(run).done["examples"], 100 + 50 + 7)

    def test_a_signal_stops_it_saved_and_a_rank_that_dies_is_one_error(self) -> None:
        run = ("tune", NIGHT, SEAL, "--total-memory 64M --steps 1000000 --pp 2 --out tuned")
        process = self.start(run).read_lines(2)
        os.kill(process.pid, signal.SIGTERM)
        done = self.succeeded(process.finish()).done
        self.assertEqual((done["reason"], self.whole_steps("tuned/run")[0]), ("stopped", done["steps"]))
        process = self.start(run).read_lines(1)
        os.kill(process.ranks()[1], signal.SIGKILL)
        self.failed(process.finish(), 1, "rank 1")
        self.assertFalse((self.folder / "tuned" / "current").exists())

    def test_what_a_sealed_night_cannot_do_is_refused_before_any_work(self) -> None:
        for flag in ("--trace trace.json", "--swap-device drive"):
            self.refused(("tune", NIGHT, SEAL, "--out tuned", flag), flag.split()[0])
        self.assertFalse((self.folder / "tuned").exists())

    def test_a_header_has_the_flags_that_were_given_and_needs_none_of_their_files(self) -> None:
        flags = "tune --format header --model /m.gguf --data /logs/*.jsonl --out tuned --threads 3 --mix 0"
        self.refused(flags, "--total-memory is missing")
        self.refused((flags, "--total-memory 1M"), "no room")
        header = self.takt(flags, "--total-memory 400M").out
        self.assertEqual(
            dict(re.findall(r"(?m)^#define TAKT_(\w+) (\S+)", header)),
            {
                "OUT_DIR": '"tuned"',
                "MIX": "0.0",
                "MODEL_DIR": '"/m.gguf"',
                "DATA": '"/logs/*.jsonl"',
                "THREADS": "3",
                "TOTAL_MEMORY_BYTES": str(400 << 20),
            },
        )
        self.assertFalse((self.folder / "tuned").exists())


if __name__ == "__main__":
    main()
