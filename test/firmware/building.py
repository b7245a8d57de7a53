"""Writes headers and builds them, as an integrator would."""

import os
import subprocess
from pathlib import Path

from driver import Argument, Process, Result, TaktTest, flatten
from harness import ROOT
from sealing import LACKING

# Builds are kept between tests and runs: only another set of features rebuilds the library.
BUILDS = ROOT / "build" / "test-firmware"
MAKE_LIMIT_S = 1800
# What each feature is known by, among the names of symbols.
TRACES = {
    "PLANNER": ("takt_strategy_", "takt_planner_", "takt_schedule_named", "takt_schedule_from_csv"),
    "REPORTS": ("takt_plan_write", "takt_sketch_", "takt_picture_"),
    "SWAP": ("takt_swap_", "takt_disk_lane_", "takt_pass_swap"),
    "CHECKPOINTS": ("takt_store_", "takt_shard_", "takt_manifest_", "takt_saver_begin", "takt_tiles_save"),
    "MODEL_FOLDERS": ("takt_source_open_model", "takt_llama_shape_read"),
    "GGUF": ("takt_gguf_",),
    "EXAMPLES": ("takt_tokenizer_encode", "takt_encoder_", "pcre2_", "utf8proc_"),
    "EXPERTS": ("takt_grouped_", "takt_experts_", "takt_mixture_", "takt_stacks_"),
    "EVALUATION": ("takt_evaluator_", "takt_pass_share", "takt_evaluate_prepare"),
    "LINEAR_ATTENTION": ("delta_head", "takt_delta_", "takt_gguf_delta_net_"),
    "TUNE": ("takt_tune", "takt_night_"),
    "SEAL": ("takt_seal",),
    "IO_URING": ("io_uring_",),
    "LIBAIO": ("io_submit",),
    "AVX2": ("takt_work_run_avx2",),
    "AVX512": ("takt_work_run_avx512",),
    "BF16": ("takt_bf16_", "takt_work_run_rounded"),
    "INT16": ("takt_int16_",),
}


def output(*arguments: Argument) -> str:
    return subprocess.run(flatten(arguments), check=True, capture_output=True, text=True).stdout


def traces_in(file: Path, feature: str) -> list[str]:
    return [word for word in output("nm", file).split() if word.startswith(TRACES[feature])]


def sizes(file: Path) -> dict[str, int]:
    """The text, data and bss of a program, or of a whole library."""
    figures = output("size -t", file).splitlines()[-1].split()
    return dict(zip(("text", "data", "bss"), map(int, figures[:3]), strict=True))


def define(**macros: object) -> str:
    return "".join(f"#undef TAKT_{name}\n#define TAKT_{name} {value}\n" for name, value in macros.items())


def seal_macro(*parts: str) -> str:
    """Leaves these out of the seal, with all that this system lacks."""
    names = [f"TAKT_SEAL_{part.upper()}" for part in sorted({*LACKING, *parts})]
    return define(SEAL_WITHOUT=f"({' | '.join(names)})") if names else ""


class BuildTest(TaktTest):
    def header(self, *flags: Argument, more: str = "", name: str = "board.h") -> Path:
        path = self.folder / name
        sealing = "" if "--require" in flatten(flags) else seal_macro()
        path.write_text(self.takt("plan --format header", flags).out + sealing + more)
        return path

    def copy_of(self, header: Path) -> Path:
        path = self.folder / "my_board.h"
        path.write_text(header.read_text() + seal_macro())
        return path

    def make(self, header: Path, *words: Argument, build: str = "stock") -> Result:
        settings = [f"-j{os.environ.get('JOBS', '2')}", f"BUILD={BUILDS / build}", f"CONFIG={header}"]
        command = ["make", "WERROR=1", *settings, *flatten(words)]
        environment = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
        done = subprocess.run(
            command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=MAKE_LIMIT_S
        )
        return Result(command, done.returncode, done.stdout, done.stderr)

    def firmware(self, header: Path, *words: Argument, build: str = "stock") -> Path:
        self.succeeded(self.make(header, words, "firmware", build=build))
        return BUILDS / build / "takt-firmware"

    def launch(self, *command: Argument) -> Process:
        process = Process(flatten(command), self.folder, {}, subprocess.PIPE)
        self.addCleanup(process.close)
        return process

    def runs(self, *command: Argument) -> Result:
        return self.succeeded(self.launch(command).finish())

    def same_run(self, one: Result, other: Result) -> None:
        def figures(result: Result) -> list[object]:
            keys = (
                "step",
                "loss",
                "grad_norm",
                "val_loss",
                "steps",
                "tokens",
                "saved_step",
                "digest",
                "arena_bytes",
            )
            return [[line.get(key) for key in keys] for line in result.lines]

        self.assertIs(one.done.get("done"), True, one)
        self.assertEqual(figures(one), figures(other))
