"""Flags, refusals, and what is printed for people and for scripts."""

import contextlib
import fcntl
import os
import pty
import re
import shutil
import struct
import termios
from pathlib import Path

from driver import DATA, SHAPE, TEXT, TINY, TINY_ON, TaktTest
from harness import ROOT, main

COMMANDS = [
    "tune",
    "train",
    "tokenize",
    "plan",
    "profile",
    "export",
    "inspect",
    "grid",
    "bench",
    "validate",
]


class Flags(TaktTest):
    def test_help_and_version(self):
        self.assertRegex(self.takt("--version").out, r"^takt \d+\.\d+\.\d+\n$")
        overview = self.takt("--help").out
        for command in COMMANDS:
            self.assertIn(f"  {command} ", overview)
            text = self.takt(command, "--no-such-flag --help").out
            self.assertEqual(text, self.takt("help", command).out)
            self.assertIn(f"Usage: takt {command}", text)
            self.assertLessEqual(max(map(len, text.splitlines())), 100)
        self.assertRegex(self.takt("train -h").out, r"--clip X +the largest gradient .* \(default 1\)")

    def test_the_manual_has_every_flag_and_key(self):
        manual = (ROOT / "docs" / "cli.md").read_text()
        helps = "".join(self.takt(command, "--help").out for command in COMMANDS)
        flags = set(re.findall(r"--[a-z][a-z0-9-]*", helps)) | {"--flag"}
        self.assertEqual(set(re.findall(r"--[a-z][a-z0-9-]*", manual)) - {"--help", "--version"}, flags)
        lines = self.train(TINY, "--steps 1 --checkpoint-dir saved").lines
        inspected = self.takt("inspect --json saved").done
        exported = self.takt("export --json saved out").done
        parts = lines[-1]["swap"], lines[-1]["seal"]
        for record in [*lines, *parts, inspected, *inspected["entries"], exported]:
            self.assertEqual([key for key in record if f"`{key}`" not in manual], [])

    def test_a_value_may_follow_an_equals_sign_and_the_last_wins(self):
        self.same_bits((TINY, "--steps 2"), ["--lr=5 --lr=1e-3 --steps=2 --dp=1 --tp 1 --sp 1 --dtype=fp32"])

    def test_sizes_are_powers_of_1024(self):
        plan = ("plan", TINY, "--hidden 512 --memory")
        sizes = ["512k", "512K", "512KiB", "512kb", "0.5M", "524288", "524288B"]
        (message,) = {self.refused((plan, size), "--memory", "512.00 KiB").err for size in sizes}
        self.assertNotEqual(message, self.refused((plan, "513k")).err)
        self.takt(plan, "2g")

    def test_a_mistyped_word_gets_a_suggestion(self):
        self.refused("trian", "did you mean 'train'")
        for typed, meant in [
            ("--microbatch", "--micro-batch"),
            ("--micro_batch=2", "--micro-batch"),
            ("--stpes", "--steps"),
            ("-pp", "--pp"),
            ("--seq-len", "--seq"),
            ("--checkpoint", "--checkpoint-dir"),
        ]:
            self.refused(("train", typed, "1"), f"did you mean {meant}?")

    def test_bad_commands(self):
        self.refused("", "--help")
        self.refused("frobnicate", "frobnicate")
        self.refused("export saved", "CHECKPOINT_DIR OUT")
        self.refused("inspect a b", "'b'")
        self.refused("inspect --pp 2 a", "--pp")
        self.refused(("train --data", TEXT), "--model")
        self.refused(("train", SHAPE), "--data")
        self.refused(("train --layers 2 --hidden 8 --data", TEXT), "--heads")
        self.refused(("profile", SHAPE, "--steps 1"), "--steps")

    def test_bad_flags_are_named_in_one_line_before_anything_is_made(self):
        cases = """--nonsense, stray, --steps, --steps=, --steps -1, --steps 1x, --steps 1.5, --json=yes,
            --steps 99999999999999999999, --seq 0, --seq 4294967296, --micro-batch 0, --microbatches 0,
            --microbatches 1000000, --pp 0, --pp 9, --pp 100000, --threads 0, --threads 100000, --chunks 0,
            --lr nan, --lr inf, --lr -1, --lr 1e999, --lr 0x1p3, --lr fast, --dropout 1, --beta1 1,
            --beta2 1.5, --eps -1, --norm-eps 0, --heads 3, --kv-heads 3, --head-dim 5, --layers 0,
            --layers 100000, --vocab 0, --memory 0, --memory 12Q, --memory -1G, --memory 1e30, --memory 1k,
            --timeout 0, --timeout soon, --recompute some, --swap everything, --swap activations,
            --swap all;weights, --swap weights;, --require luck, --swap-device spare --swap-dir swap,
            --dtype fp64,
            --dp 3, --tp 3, --sp 3, --isa mmx, --disk-engine floppy, --schedule nothing,
            --schedule missing.csv, --costs missing.json, --costs 1;1;1;0,
            --chunks 2 --schedule 1f1b --pp 2, --chunks 3 --schedule zb-v --pp 2, --pp 5 --schedule zb-v,
            --min-lr 1e-5, --endless --steps 1, --model somewhere, --resume-step 0, --allow-change mind,
            --checkpoint-keep 0, --trace no/such/folder.json, --format svg"""
        for number, case in enumerate(re.split(r",\s+", cases)):
            with self.subTest(case):
                flag = case.split()[0].partition("=")[0]
                arguments = ("train --json --checkpoint-dir", number, TINY, case.replace(";", ","))
                result = self.refused(arguments, flag)
                self.assertEqual((result.out, result.err.count("takt: ")), ("", 1))
                self.assertFalse((self.folder / str(number)).exists())
        for flag in ("--resume", "--no-save --checkpoint-dir saved"):
            self.refused(("train", TINY, flag), "--checkpoint-dir")
        self.refused(("train", TINY, *(f"--swap-dir d{i}" for i in range(9))), "--swap-dir", "8")

    def test_a_model_beyond_the_machine_is_refused_before_it_is_touched(self):
        self.refused(("profile", SHAPE, "--hidden 4096 --seq 4096 --micro-batch 4096"), "machine has")
        self.refused(("train", TINY, "--hidden 65536 --heads 512 --ffn 262144 --layers 64"), "--")
        self.refused(("train", TINY, "--hidden 4000000000 --ffn 4000000000"), "--")


class Files(TaktTest):
    def test_bad_data_is_named(self):
        for name, content in [("empty", b""), ("short", b"x" * 16), ("tokens.npy", b"\x93NUMPY" + bytes(99))]:
            (self.folder / name).write_bytes(content)
        os.mkfifo(self.folder / "pipe")
        (self.folder / "folder").mkdir()
        for name in ("missing", "empty", "short", "tokens.npy", "pipe", "folder"):
            self.refused(("train", "--pp 2", TINY_ON, name), "--data", name)

    def test_one_window_through_a_link_is_enough(self):
        (self.folder / "window").write_bytes(TEXT.read_bytes()[:17])
        (self.folder / "link").symlink_to("window")
        direct, linked = (self.train(TINY_ON, data, "--steps 2") for data in ("window", "link --shuffle"))
        self.assertEqual(direct.bits, linked.bits)

    def test_a_token_outside_the_vocabulary_is_bad_input_whenever_it_is_met(self):
        (self.folder / "text").write_bytes(b"a" * 300 + b"\xc8" + b"a" * 300)
        result = self.refused(("train --json", TINY_ON, "text --pp 2 --vocab 128"), "200", "position 300")
        self.assertEqual(len(result.steps), 2)

    def test_a_broken_model_folder_is_named(self):
        model = self.folder / "model"
        run = ("train --pp 2 --model model --data", TEXT)
        self.refused(run, "model")
        for name, kept in [("config.json", 0), ("config.json", 200), ("model.safetensors", 0)] + [
            ("model.safetensors", size) for size in (5, 300, 100000, -1)
        ]:
            with self.subTest(name=name, kept=kept):
                shutil.copytree(DATA / "fixture" / "untied", model, dirs_exist_ok=True)
                (model / name).write_bytes((model / name).read_bytes()[:kept])
                self.refused(run, name)
                (model / name).unlink()
                self.refused(run, name)

    def test_a_file_in_place_of_a_folder_is_named(self):
        (self.folder / "plain").write_text("mine")
        for flags in ("--checkpoint-dir plain", "--swap all --swap-dir plain"):
            self.refused(("train", TINY, "--pp 2", flags), "plain")
        self.assertEqual((self.folder / "plain").read_text(), "mine")


class Output(TaktTest):
    def test_json_lines(self):
        result = self.train(TINY, "--steps 12 --pp 2 --swap activations --swap-dir swap")
        *steps, done = result.lines
        self.assertEqual([(s["step"], s["tokens"]) for s in steps], [(n, 128 * n) for n in range(1, 13)])
        for key in ("loss", "grad_norm"):
            for number in re.findall(rf'"{key}": ([\d.]+)', result.out):
                self.assertEqual(len(number.replace(".", "").lstrip("0")), 9, number)
        self.assertAlmostEqual(
            sum(128 / s["tokens_per_s"] for s in steps) / done["train_s"], 0.75, delta=0.26
        )
        self.assertRegex(done["digest"], r"^[0-9a-f]{16}$")
        self.assertEqual((done["steps"], done["stopped"]), (12, False))
        self.assertTrue(0 < done["tick_p99_us"] <= done["tick_max_us"] and done["ticks"] >= 24, done)
        self.assertGreater(min(done["swap"]["write_bytes_per_s"], done["swap"]["read_bytes_per_s"]), 0)

    def test_plain_lines_follow_the_layout_and_the_memory(self):
        run = (TINY, "--steps 10 --pp 2 --swap optimizer --swap-dir swap")
        text = self.takt("train", run, "--checkpoint-dir saved").out
        self.assertNotRegex(text, r"[\r\x1b]")
        parts = ["layout    2 ranks", "weights", "optimizer", "= arena", "step  1/10  loss 5.", "left"]
        parts += ["step 10/10", "1.28k tokens\n", self.train(run).done["digest"], "swap      wrote", "saved"]
        self.assertRegex(text, "(?s)" + ".*".join(map(re.escape, parts)))
        sparse = self.takt("train", run, "--print-every 4").out
        self.assertEqual(re.findall(r"step +(\d+)/10", sparse), ["1", "4", "8", "10"])

    def test_a_terminal_gets_one_line_that_is_drawn_over_and_never_wraps(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 40, 0, 0))
        process = self.start("train", TINY, "--steps 50", under=["env", "TERM=xterm"], stdout=theirs)
        os.close(theirs)
        text = ""
        with contextlib.suppress(OSError):
            while more := os.read(ours, 4096):
                text += more.decode()
        self.succeeded(process.finish())
        drawn = text.split("\r\x1b[K")[1:]
        self.assertEqual(sum("\n" in line for line in drawn), 11)
        self.assertEqual({len(line) for line in drawn if "\n" not in line}, {39})

    def test_a_name_of_any_bytes_stays_text_in_json(self):
        rows = self.takt("plan --pp 2 --microbatches 8 --schedule 1f1b --format csv").out
        name = 'a"b\\c\n\u00e9\u20ac\U0001f600'
        path = Path(os.fsdecode(name.encode() + b"\xff\xc0\xaf\xed\xa0\x80\xe2.csv"))
        (self.folder / path).write_text(rows)
        done = self.train(TINY, "--steps 1 --pp 2 --schedule", path).done
        self.assertEqual(done["schedule"], name + "\ufffd" * 7 + ".csv")

    def test_ranks_share_the_usable_cores(self):
        core = str(min(os.sched_getaffinity(0)))
        run = ("train --json --steps 0", SHAPE, "--data", TEXT)
        self.assertEqual(self.start(run, under=["taskset", "-c", core]).finish().done["threads"], 1)
        alone = self.takt(run).done["threads"]
        self.assertEqual(self.takt(run, "--pp 2").done["threads"], max(1, alone // 2))

    def test_output_that_cannot_be_written_is_a_failure(self):
        with open("/dev/full", "wb") as full:
            self.failed(self.start("plan --pp 2", stdout=full.fileno()).finish(), 1, "standard output")


if __name__ == "__main__":
    main()
