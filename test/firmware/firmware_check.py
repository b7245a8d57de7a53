"""Headers, `make CONFIG=` and the firmware, from outside. `make test-firmware` runs this."""

import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from building import BUILDS, TRACES, BuildTest, define, output, seal_macro, sizes, traces_in
from chatting import chats, make_model, write_lines
from driver import DATA, TAKT, TEXT, TINY, TINY_ON, WITHOUT_IPC_LOCK, Argument, Process, Result, wait_until
from firmware_night import Night
from harness import ROOT, main
from init_check import Init
from sealing import LACKING

__all__ = ["Init", "Night"]  # they run with the tests below

RUN = (TINY, "--pp 2 --json")
TEMPLATE = ROOT / "runtime" / "app" / "firmware" / "template.h"
PAGE = (ROOT / "docs" / "firmware.md").read_text()
MODEL = '#define TAKT_LAYERS 4\n#define TAKT_HIDDEN 32\n#define TAKT_HEADS 4\n#define TAKT_DATA "text"\n'
NIGHT = define(OUT_DIR='"out"', MODEL_DIR='"model"', DATA='"text"')
DATA_LIST_BYTES = 131072


def macro(header: Path, name: str) -> int:
    return int(re.findall(rf"(?m)^#define TAKT_{name} (\d+)", header.read_text())[0])


def scaled_model(folder: Path) -> Path:
    """One with settings that no flag gives: rotary scaling, and a padding token."""
    shutil.copytree(DATA / "fixture" / "tied", folder / "model")
    shutil.copy(DATA / "awkward" / "llama3" / "config.json", folder / "model")
    return folder / "model"


class Training(BuildTest):
    def test_it_has_the_bits_of_the_command_line_and_its_arena_shows_in_size(self) -> None:
        recipe = "--lr 3e-3 --warmup 2 --decay-steps 6 --min-lr 1e-4 --dropout 0.1 --seed 7 --shuffle"
        runs: list[Argument] = [
            (TINY, "--json --tied --clip 0 --model-type qwen3"),
            (RUN, recipe, "--schedule zb-v --recompute advance --swap all --swap-dir swap{rank}"),
            (RUN, "--dp 2 --eval-every 2 --eval-batches 1 --eval-data", TEXT, TEXT),
            (TINY, "--json --sp 2 --kv-heads 2 --threads 2 --dtype bf16"),
            ("--json --tp 2 --seq 16 --threads 1 --data", TEXT, "--model", scaled_model(self.folder)),
            *(
                ("--json --seq 24 --threads 1 --data", TEXT, "--model", DATA / "families" / family)
                for family in ("phi3", "gemma3")
            ),
        ]
        for run in runs:
            with self.subTest(run):
                header = self.header(run, "--steps 5")
                firmware = self.firmware(header)
                result = self.runs(firmware)
                self.same_run(result, self.train(run, "--steps 5"))
                self.assertEqual(result.done["arena_bytes"], macro(header, "ARENA_BYTES"))
                lists = len(re.findall(r"#define TAKT_(EVAL_)?DATA ", header.read_text())) * DATA_LIST_BYTES
                self.assertIn(sizes(firmware)["bss"] - result.done["arena_bytes"] - lists, range(1 << 17))
                self.assertNotIn("NEEDED", output("readelf -d", firmware))

    def test_the_template_builds_and_make_measures_its_arena(self) -> None:
        shutil.copy(ROOT / "README.md", self.folder)
        result = self.runs(self.firmware(self.copy_of(TEMPLATE), build="template"))
        flags = "--layers 4 --hidden 64 --heads 4 --data README.md --steps 20 --pp 2 --threads 1"
        done = self.train(flags).done
        self.assertIn(f"done at step 20; digest {done['digest']}", result.out)
        self.assertIn(f"in {done['arena_bytes']} bytes", result.err)

    def test_every_default_in_the_template_is_the_default(self) -> None:
        shutil.copy(ROOT / "README.md", self.folder)
        plain = self.runs(self.firmware(self.copy_of(TEMPLATE), build="template"))
        groups = TEMPLATE.read_text().split("\n\n")
        others = r"Example|\.\.\.|ENDLESS|TAKT_(STEPS|PP) |EVAL_EVERY|TAKT_MAX_|TAKT_WITH_|/dev/"
        others += "|TAKT_(MIX|REPLAY|HOLD_OUT) "
        spelled = self.folder / "spelled.h"
        spelled.write_text(
            "\n\n".join(text if re.search(others, text) else text.replace("// #", "#") for text in groups)
            + seal_macro()
        )
        result = self.runs(self.firmware(spelled, build="template"))
        self.assertEqual(result.out.splitlines()[-1], plain.out.splitlines()[-1])

    def test_it_resumes_after_a_kill_and_after_a_stop_and_so_does_the_command_line(self) -> None:
        run = (RUN, "--checkpoint-dir saved --checkpoint-every 2 --swap all --swap-dir swap")
        firmware = self.firmware(self.header(run, "--endless"))
        killed = self.launch(firmware).read_lines(6)
        os.kill(killed.pid, signal.SIGKILL)
        killed.finish()
        stopped = self.launch(firmware).read_lines(2)
        os.kill(stopped.pid, signal.SIGTERM)
        result = self.succeeded(stopped.finish())
        self.assertGreater(result.steps[0]["step"], 2)
        self.assertIs(result.done["stopped"], True)
        steps = result.done["steps"]
        self.assertEqual(self.whole_steps()[0], steps)

        more = self.runs(self.firmware(self.header(run, "--more-steps 2")))
        self.assertEqual([line["step"] for line in more.steps], [steps + 1, steps + 2])
        last = ("--steps", steps + 3)
        self.assertEqual(
            self.train(run, "--resume", last).done["digest"], self.train(RUN, last).done["digest"]
        )

    def test_it_saves_unasked_and_matches_patterns_at_each_start(self) -> None:
        run = (TINY_ON, "day-*.txt --json --steps 2")
        firmware = self.firmware(self.header(run))
        for day in (1, 2):
            (self.folder / f"day-{day}.txt").write_bytes(TEXT.read_bytes()[day * 100 :][:100])
            digest = self.runs(firmware).done["digest"]
            self.assertEqual(digest, self.train(run, "--no-save").done["digest"])
            self.assertEqual(self.whole_steps(f"takt-runs/{day}"), [2])
        self.assertEqual(self.runs(self.firmware(self.header(run, "--no-save"))).done["saved_step"], 0)

    def test_it_trains_sealed_from_json_lines_of_any_size_in_one_arena(self) -> None:
        make_model(self)
        run = "--json --model model --data chats.jsonl --eval-data chats.jsonl --epochs 2 --pp 2 --threads 1"
        header = self.header(run, "--checkpoint-dir saved --allow-change data")
        firmware = self.firmware(header)
        first = self.runs(firmware)
        self.same_run(first, self.train(run, "--checkpoint-dir other"))
        self.assertEqual(self.runs(firmware).steps, [])
        self.takt("audit saved --from 0")

        write_lines(self.folder / "chats.jsonl", chats(2000, seed=1), "a")
        process = self.launch(firmware).read_lines(1)
        for pid in (process.pid, *process.ranks()):
            mode = re.findall(r"Seccomp:\s*(\d)", Path(f"/proc/{pid}/status").read_text())
            self.assertEqual(mode, ["0" if "seccomp" in LACKING else "2"])
        os.kill(process.pid, signal.SIGTERM)
        done = self.succeeded(process.finish()).done
        self.assertEqual(
            (done["data"]["new_examples"], done["arena_bytes"]), (2000, first.done["arena_bytes"])
        )

        write_lines(self.folder / "chats.jsonl", chats(5, exchanges=30))
        self.failed(self.launch(firmware).finish(), 2, "TAKT_DATA", "give TAKT_SEQ")
        header.write_text(header.read_text() + define(WITH_EXAMPLES=0))
        self.failed(self.launch(self.firmware(header, build="feature")).finish(), 2, "TAKT_WITH_EXAMPLES")

    def test_the_total_limits_the_plan_as_on_the_command_line(self) -> None:
        run = (RUN, "--seq 256 --micro-batch 16 --schedule gpipe --steps 1")
        free = self.train(run)
        limited = (run, "--total-memory", free.done["arena_bytes"])
        result = self.runs(self.firmware(self.header(limited)))
        self.assertEqual(result.done["digest"], free.done["digest"])
        self.assertLess(result.done["arena_bytes"], free.done["arena_bytes"])
        self.assertEqual(result.done["arena_bytes"], self.train(limited).done["arena_bytes"])

    def test_paths_stay_text(self) -> None:
        name = 'a "b" \\n ??/ */ \n#error é %s $(x) \'.txt'
        (self.folder / name).parent.mkdir(parents=True)
        shutil.copy(TEXT, self.folder / name)
        shape = (TINY_ON, Path(name), Path(name), "--json --steps 2 --checkpoint-dir", Path(f"{name}.saved"))
        result = self.runs(self.firmware(self.header(shape, name="it's my board #1.h")))
        self.assertEqual(self.whole_steps(Path(f"{name}.saved")), [2])
        self.assertEqual(result.done["digest"], self.train(shape, "--resume").done["digest"])

    def test_an_arena_of_many_gibibytes_links(self) -> None:
        firmware = self.firmware(self.header(RUN, "--steps 1", more=define(ARENA_BYTES="(5ULL << 30)")))
        self.assertGreater(sizes(firmware)["bss"], 5 << 30)
        self.assertLess(firmware.stat().st_size, 1 << 26)
        self.same_run(self.runs(firmware), self.train(RUN, "--steps 1"))


class Failing(BuildTest):
    def test_every_process_and_thread_is_sealed_unless_the_header_says_otherwise(self) -> None:
        for build, more, mode in (("stock", "", "2"), ("bare", BARE, "0")):
            header = self.header(RUN, "--endless --freeze" if more else "--endless", more=more)
            process = self.launch(self.firmware(header, build=build)).read_lines(2)
            own = re.findall(r"Seccomp_filters:\s(\d+)", Path("/proc/self/status").read_text())
            if not own:
                self.skipTest("this kernel does not count seccomp filters")
            tasks = [task for pid in (process.pid, *process.ranks()) for task in tasks_of(pid)]
            self.assertGreater(len(tasks), 3)
            for task in tasks:
                filters = int(re.findall(r"Seccomp_filters:\s(\d+)", task)[0]) - int(own[0])
                self.assertEqual(filters > 0, mode == "2", task)
            process.close()

    def test_a_part_of_the_seal_that_is_missing_is_an_error_with_the_line_to_add(self) -> None:
        def run(header: Path) -> Result:
            command = [*WITHOUT_IPC_LOCK, str(self.firmware(header))]
            process = Process(command, self.folder, {resource.RLIMIT_MEMLOCK: 65536}, subprocess.PIPE)
            self.addCleanup(process.close)
            return process.finish()

        if set(LACKING) - {"memory"}:
            self.skipTest(f"this system lacks {LACKING}")
        header = self.folder / "board.h"
        header.write_text(self.takt("plan --format header --steps 1", RUN).out)
        line = "#define TAKT_SEAL_WITHOUT (TAKT_SEAL_MEMORY)\n"
        self.assertEqual(self.failed(run(header), 1, "ulimit -l", f"add {line}").out, "")
        header.write_text(header.read_text() + line)
        self.assertIn("strict profile: seccomp, landlock, io_uring\n", self.succeeded(run(header)).err)

    def test_the_watchdog_is_fed_only_while_there_is_progress(self) -> None:
        dog = self.folder / "dog"
        dog.touch()
        firmware = self.firmware(self.header(RUN, "--endless --timeout 600", more=define(WATCHDOG='"dog"')))
        process = Process([str(firmware)], self.folder, {}, subprocess.DEVNULL)
        self.addCleanup(process.close)
        self.assertTrue(wait_until(lambda: dog.stat().st_size > 5))
        os.kill(process.ranks()[1], signal.SIGSTOP)

        def is_starved() -> bool:
            before = dog.stat().st_size
            time.sleep(1.5)
            return dog.stat().st_size == before

        self.assertTrue(wait_until(is_starved, 30))
        starved = dog.stat().st_size
        os.kill(process.ranks()[1], signal.SIGCONT)
        self.assertTrue(wait_until(lambda: dog.stat().st_size > starved + 2))
        os.kill(process.pid, signal.SIGTERM)
        self.succeeded(process.finish())
        self.assertRegex(dog.read_text(), r"^\.+V$")
        dog.unlink()
        self.failed(self.launch(firmware).finish(), 1, "watchdog dog", "TAKT_WATCHDOG")

    def test_failures_have_one_message_and_the_status_of_the_command_line(self) -> None:
        data = self.folder / "data.txt"
        firmware = self.firmware(self.header(TINY_ON, data, "--pp 2 --json --endless"))
        self.failed(self.launch(firmware).finish(), 2, "TAKT_DATA", "data.txt")
        shutil.copy(TEXT, data)
        self.failed(self.launch(firmware, "--steps 3").finish(), 2, "no arguments")
        process = self.launch(firmware).read_lines(2)
        os.kill(process.ranks()[1], signal.SIGKILL)
        self.failed(process.finish(), 1, "rank 1")

    def test_a_bad_token_ends_the_run_after_a_save(self) -> None:
        (self.folder / "tokens").write_bytes(b"\1\0" * 400 + b"\1\1" * 400)
        run = (TINY_ON, "tokens --data-format uint16 --pp 2 --json --checkpoint-dir saved")
        self.failed(self.launch(self.firmware(self.header(run))).finish(), 2, "257")
        self.assertEqual(self.whole_steps(), [3])

    def test_a_swap_device_that_is_an_ordinary_file_is_refused_and_untouched(self) -> None:
        shutil.copy(TEXT, self.folder / "drive")
        firmware = self.firmware(self.header(RUN, "--swap all --swap-device drive"))
        self.failed(self.launch(firmware).finish(), 2, "drive")
        self.assertEqual((self.folder / "drive").read_bytes(), TEXT.read_bytes())


def tasks_of(pid: int) -> list[str]:
    return [(task / "status").read_text() for task in Path(f"/proc/{pid}/task").iterdir()]


BARE = define(**{f"WITH_{feature}": 0 for feature in TRACES if feature != "REPORTS"}, MAX_RANKS=2)


class Configuring(BuildTest):
    def test_features_that_are_off_leave_no_code(self) -> None:
        whole = self.firmware(self.header(RUN, "--steps 3 --no-save"))
        bare = self.firmware(self.header(RUN, "--steps 3 --freeze", more=BARE), build="bare")
        self.same_run(self.runs(bare), self.runs(whole))
        for feature in TRACES:
            with self.subTest(feature):
                self.assertEqual(
                    traces_in(bare, feature) + traces_in(bare.with_name("libtakt.a"), feature), []
                )
                if not feature.startswith("AVX"):
                    self.assertTrue(traces_in(whole.with_name("libtakt.a"), feature))
        self.assertLess(
            sizes(bare.with_name("libtakt.a"))["text"], sizes(whole.with_name("libtakt.a"))["text"] / 2
        )

    def test_a_frozen_strategy_runs_without_a_planner(self) -> None:
        free = self.train(RUN, "--steps 1").done["arena_bytes"]
        run = (RUN, "--steps 3 --seq 64 --swap-dir swap --memory", free)
        header = self.header(run, "--freeze")
        firmware = self.firmware(header, build="frozen")
        self.same_run(self.runs(firmware), self.train(run))
        self.assertEqual(traces_in(firmware, "PLANNER"), [])
        header.write_text(header.read_text() + define(MICROBATCHES=4))
        self.assertIn("--freeze", self.stopped(self.make(header, build="frozen"), "8 microbatches"))

    def test_a_frozen_model_streams_and_one_in_wider_types_is_refused(self) -> None:
        def generate(types: str) -> None:
            generator = ROOT / "test" / "bench" / "random_gguf.py"
            self.runs(Path(sys.executable), generator, model, "--layers 4 --types", types)

        model = self.folder / "model.gguf"
        generate("Q4_0")
        run = ("--model", model, "--lora 2 --steps 2 --seq 8 --threads 1 --no-save --json --data", TEXT)
        limited = (run, "--memory", self.train(run).done["arena_bytes"] - model.stat().st_size // 2)
        header = self.header(limited, "--freeze")
        self.assertIn("TAKT_FROZEN_STREAM", header.read_text())
        firmware = self.firmware(header, build="frozen")
        self.same_run(self.runs(firmware), self.train(limited))
        model.unlink()
        header.write_text(header.read_text() + define(PRINT_EVERY=1))
        self.assertIn(
            "first checked at boot", self.succeeded(self.make(header, "firmware", build="frozen")).err
        )
        generate("F16")
        result = self.launch(firmware).finish()
        self.assertEqual(result.status, 2, result)
        self.assertIn("anew", result.err)

    def test_a_header_whose_sizes_no_longer_fit_is_to_be_written_anew(self) -> None:
        header = self.header(RUN)
        header.write_text(header.read_text() + define(ARENA_BYTES=macro(header, "ARENA_BYTES") - 1))
        self.stopped(self.make(header, "firmware"), "write the header anew")

    def test_its_messages_name_macros(self) -> None:
        header = self.header(RUN, more=define(MEMORY_BYTES=300000))
        message = self.stopped(self.make(header, "firmware"), "TAKT_MEMORY_BYTES")
        self.assertNotRegex(message.partition("takt: error:")[2], r" --[a-z]")

    def stopped(self, result: Result, words: str) -> str:
        self.assertNotEqual(result.status, 0, result)
        self.assertIn(words, result.err, result)
        return result.err

    def test_impossible_settings_stop_the_build_with_a_message(self) -> None:
        cases = {
            define(MAX_RANKS=0): "TAKT_MAX_RANKS: use 1",
            define(STACK_BYTES=1000): "TAKT_STACK_BYTES: use",
            define(WITH_SWAP=2): "TAKT_WITH_SWAP: use 0 or 1",
            define(WITH_SWAP=""): "TAKT_WITH_SWAP has no value",
            define(LAYER=4): "TAKT_LAYER is not a setting",
            define(LAYERS=4): "TAKT_HIDDEN",
            "int x;\n": "sets no TAKT_ macro",
            define(OUT_DIR='"out"'): "needs TAKT_MODEL_DIR and TAKT_DATA",
            NIGHT: "fixes its memory",
            NIGHT + define(TOTAL_MEMORY_BYTES=400): "it is in bytes",
            NIGHT + MODEL: "drop TAKT_LAYERS",
            NIGHT + define(WITH_TUNE=0): "needs TAKT_WITH_TUNE",
            MODEL + define(MIX=1): "need TAKT_OUT_DIR",
            MODEL + define(PP=5): "TAKT_PP makes more stages",
            MODEL + define(PP=0): "TAKT_PP: use 1",
            MODEL + define(PP=4, MAX_RANKS=2): "TAKT_MAX_RANKS",
            MODEL + define(TP=3): "TAKT_TP must divide",
            MODEL + define(DP=3, MICROBATCHES=8): "TAKT_DP must divide",
            MODEL + define(LR=-1): "TAKT_LR: use 0 or more",
            MODEL + define(DROPOUT=1.0): "TAKT_DROPOUT: use",
            MODEL + define(STEPS=3, ENDLESS=1): "keep one",
            MODEL + define(ON_END=9): "TAKT_ON_END",
            MODEL + define(REBOOTS=0): "TAKT_REBOOTS: use 1",
            MODEL + define(SEAL_WITHOUT=16): "TAKT_SEAL_WITHOUT: use",
            MODEL + define(SEAL_PROFILE=7): "TAKT_SEAL_PROFILE: use",
            MODEL + define(SEAL_WITHOUT="TAKT_SEAL_MEMORY", REQUIRE="TAKT_REQUIRE_SEAL"): "every part",
            MODEL + define(WATCHDOG_SECONDS=60): "may show no progress for 61 s",
            MODEL + define(WITH_CUDA=1): "BOARD=cuda",
            MODEL + define(WITH_PLANNER=0): "--freeze",
            MODEL + define(WITH_SWAP=0, SWAP_DIR='"swap"'): "need TAKT_WITH_SWAP",
            MODEL + define(WITH_BF16=0, DTYPE="TAKT_DTYPE_BF16"): "needs TAKT_WITH_BF16",
            MODEL + define(CHECKPOINT_EVERY=5, NO_SAVE=1): "need TAKT_CHECKPOINT_DIR",
            MODEL + define(ARENA_BYTES=300000): "TAKT_ARENA_BYTES is 300000, and this run needs",
            MODEL + define(MEMORY_BYTES=300000): "the least that would do",
            MODEL + define(SCHEDULE='"fastest"'): "fastest",
        }
        header = self.folder / "bad.h"
        for text, words in cases.items():
            with self.subTest(words):
                header.write_text(text)
                self.stopped(self.make(header, "firmware", build="template"), words)
        self.stopped(self.make(self.folder / "absent.h"), "no such file")

    def test_a_header_saved_on_windows_builds(self) -> None:
        header = self.header(RUN, "--steps 2 --freeze")
        plain = self.runs(self.firmware(header, build="frozen"))
        text = header.read_text().replace("\n", "\r\n")
        header.write_bytes(text.encode("utf-8-sig"))
        self.same_run(self.runs(self.firmware(header, build="frozen")), plain)
        header.write_bytes(text.encode("utf-16"))
        self.stopped(self.make(header), "save it as UTF-8")

    def test_capacities_reach_the_library_the_command_line_and_the_installed_headers(self) -> None:
        more = define(MAX_RANKS=2, MAX_THREADS=2, MAX_LAYERS=10, MAX_MICROBATCHES=8, LANE_DEPTH=16)
        header = self.header(RUN, "--steps 2", more=more)
        self.succeeded(self.make(header, "install", Path(f"prefix={self.folder}/usr"), build="small"))
        digest = self.train(RUN, "--steps 2").done["digest"]
        self.assertEqual(self.runs("usr/bin/takt-firmware").done["digest"], digest)
        self.assertEqual(self.runs("usr/bin/takt train", RUN, "--steps 2").done["digest"], digest)
        self.failed(self.launch("usr/bin/takt train", TINY, "--pp 4").finish(), 2, "--pp")
        macros = output("cc -E -dM -x c", self.folder / "usr" / "include" / "takt.h")
        self.assertIn("#define TAKT_LANE_DEPTH 16\n", macros)


class Programs(BuildTest):
    def program(self, header: Path, compiler: str = "cc -std=c11") -> Result:
        """The page's program, with the stock library."""
        (self.folder / "main.c").write_text(re.findall(r'(?s)```c\n(#include "my_board.h".*?)```', PAGE)[0])
        stock = Path(TAKT).parent
        flags = ("-Wall -Wextra -Wpedantic -Werror -I", stock / "include", "-o", self.folder / "main")
        libraries = "-luring -laio -lpcre2-8 -lutf8proc -lm -pthread"
        output(compiler, flags, header.with_name("main.c"), stock / "libtakt.a", libraries)
        return self.launch("./main").finish()

    def test_a_program_includes_the_header_and_links_the_stock_library(self) -> None:
        run = (TINY, "--steps 3 --recompute full")
        digest = self.train(run).done["digest"]
        for flags, more in (("", ""), ("--freeze", BARE + define(MAX_THREADS=4, LINK_SLOTS=2))):
            result = self.succeeded(self.program(self.header(run, flags, more=more, name="my_board.h")))
            self.assertEqual(result.out, f"{digest}\n")

    def test_init_refuses_a_header_that_disagrees_with_the_library(self) -> None:
        exact = macro(self.header(TINY), "ARENA_BYTES")
        cases = {
            define(STACK_BYTES=131072): "TAKT_STACK_BYTES is 131072 in the header and 196608",
            define(MAX_THREADS=1000): "TAKT_MAX_THREADS is 1000",
            define(WITH_CUDA=1): "TAKT_WITH_CUDA is 1",
            define(ARENA_BYTES=exact - 1): f"needs {exact} bytes",
        }
        for more, words in cases.items():
            with self.subTest(words):
                result = self.program(self.header(TINY, more=more, name="my_board.h"))
                self.assertEqual(result.status, 1, result)
                self.assertIn(words, result.err)

    def test_a_full_header_goes_before_every_public_header_in_c_and_cplusplus(self) -> None:
        flags = "--pp 2 --freeze --recompute full --swap weights,optimizer --swap-dir a --swap-dir b"
        more = "--checkpoint-dir c --allow-change data,model --require seal,direct --eval-data e --data d"
        header = self.header("--model", scaled_model(self.folder), flags, more)
        include = Path(TAKT).parent / "include"
        publics = tuple(("-include", path) for path in sorted(include.glob("*.h")))
        for compiler in ("cc -x c -std=c11", "c++ -x c++ -std=c++17"):
            output(
                compiler,
                "-Wall -Wextra -Wpedantic -Werror -fsyntax-only -include",
                header,
                publics,
                "/dev/null",
            )


class Toolchains(BuildTest):
    RUN = (RUN, "--steps 3 --swap all --swap-dir swap")

    def test_musl(self) -> None:
        firmware = self.firmware(self.header(self.RUN, "--checkpoint-dir saved"), "CC=musl-gcc", build="musl")
        result = self.runs(firmware)
        self.same_run(result, self.train(self.RUN, "--checkpoint-dir other"))
        self.assertIn("seccomp", result.err.partition("sealed with")[2])
        self.assertNotIn("NEEDED", output("readelf -d", firmware))

    def test_aarch64(self) -> None:
        cross = "CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar"
        header = self.header(self.RUN, "--freeze", more=define(SEAL_WITHOUT="TAKT_SEAL_MEMORY"))
        refused = self.launch("qemu-aarch64", self.firmware(header, cross, build="aarch64")).finish()
        self.failed(refused, 1, "no emulator", "add TAKT_SEAL_SECCOMP | TAKT_SEAL_LANDLOCK to")
        header = self.header(self.RUN, "--freeze", more=seal_macro("seccomp", "landlock"))
        firmware = self.firmware(header, cross, build="aarch64")
        self.same_run(self.runs("qemu-aarch64", firmware), self.train(self.RUN))
        self.succeeded(self.make(header, cross, "install", Path(f"prefix={self.folder}"), build="aarch64"))
        self.assertIn("AArch64", output("readelf -h", self.folder / "bin" / "takt-firmware"))

    def test_cuda(self) -> None:
        if not shutil.which("nvcc"):
            self.skipTest("there is no nvcc")
        folder = BUILDS / "cuda"
        header = self.folder / "board.h"
        header.write_text(define(STACK_BYTES=196608, LANE_DEPTH=256, CUDA_SUM_BYTES=67108864))
        self.succeeded(self.make(header, "BOARD=cuda", folder / "takt_on_stand_ins", build="cuda"))
        run = (TINY, "--json --steps 3 --swap optimizer")
        takt = folder / "takt_on_stand_ins"
        self.failed(self.launch(takt, "train --seal", run).finish(), 2, "add --seal-profile loose")
        plan = (takt, "plan --format header --checkpoint-dir saved", run)
        header.write_text(self.runs(plan).out)
        self.assertIn("TAKT_SEAL_PROFILE", self.make(header, "BOARD=cuda firmware", build="cuda").err)
        # The stand-ins have threads, as the driver has.
        header.write_text(self.runs(plan, "--seal-profile loose").out + seal_macro("landlock"))
        stand_in = folder / "takt-firmware_on_stand_ins"
        prefix = Path(f"prefix={self.folder}")
        self.succeeded(self.make(header, "BOARD=cuda all", stand_in, "install", prefix, build="cuda"))
        result = self.runs(stand_in)
        self.same_run(result, self.runs(takt, "train --checkpoint-dir other", run))
        self.assertIn("sealed with the loose profile", result.err)
        for name in re.findall(
            r"NEEDED.*\[(lib\w+|ld-linux)", output("readelf -d", self.folder / "bin/takt-firmware")
        ):
            self.assertIn(f"`{name}", PAGE)
        self.assertIn("BOARD=cuda", self.make(header, "firmware").err)


if __name__ == "__main__":
    main()
