"""Accepts or rejects the CUDA board on this machine's GPUs: `make BOARD=cuda validate`."""

import argparse
import ctypes
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

DATA = Path("test/data")
TEXT = str(DATA / "fixture" / "text.txt")
TOLERANCE = 2e-5
BF16_TOLERANCE = 2e-2
LIMIT_S = 900
SHAPE = "--layers 16 --hidden 2048 --heads 32 --kv-heads 8 --ffn 8192 --vocab 32000 --seq 2048"
BATCH = "--micro-batch 1 --microbatches 8 --steps 6"
# By the GPUs that they need.
LAYOUTS = {
    1: ["", "--recompute full", "--swap all"],
    2: ["--pp 2", "--dp 2", "--tp 2", "--sp 2", "--pp 2 --swap all --recompute bubble"],
    4: ["--dp 4", "--pp 4", "--dp 2 --pp 2", "--tp 2 --pp 2"],
    8: ["--dp 2 --pp 2 --tp 2", "--dp 2 --pp 2 --sp 2"],
}

Lines = list[dict[str, Any]]


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


def count_gpus() -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    return count.value if driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 else 0


def run(command: Sequence[str]) -> str:
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=LIMIT_S, check=False)
    except subprocess.TimeoutExpired as timeout:
        raise Failed(f"{' '.join(command)}\ndid not end in {LIMIT_S} s") from timeout
    if result.returncode != 0:
        raise Failed(f"{' '.join(command)}\n{result.stdout[-3000:]}{result.stderr[-3000:]}")
    return result.stdout


def json_lines(text: str) -> Lines:
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


class Validation:
    def __init__(self, takt: str, steps: int, folder: Path) -> None:
        self.takt = takt
        self.steps = steps
        self.folder = folder

    def train(self, flags: str, model: str = "untied", under: Sequence[str] = ()) -> Lines:
        source = ["--model", str(DATA / "fixture" / model), "--data", TEXT, "--steps", str(self.steps)]
        return json_lines(run([*under, self.takt, "train", "--json", *source, *flags.split()]))

    def compare(self, lines: Lines, model: str, tolerance: float) -> str:
        oracle = json_lines((DATA / "fixture" / f"{model}.jsonl").read_text())
        errors = [
            max(abs(got["loss"] - want["loss"]), abs(got["grad_norm"] / want["grad_norm"] - 1))
            for got in lines[:-1]
            for want in [oracle[got["step"] - 1]]
        ]
        if not errors or not all(error <= tolerance for error in errors):
            raise Failed(f"{model} is not within {tolerance} of the oracle: {errors}")
        return f"{len(errors)} steps within {max(errors):.1e} on {lines[-1]['isa']}"

    def oracle(self, flags: str) -> str:
        first = self.train(flags)
        if self.train(flags)[-1]["digest"] != first[-1]["digest"]:
            raise Failed("two runs gave different bits")
        self.compare(self.train(flags, "tied"), "tied", TOLERANCE)
        return self.compare(first, "untied", TOLERANCE)

    def bf16(self) -> str:
        return self.compare(
            self.train(f"--dtype bf16 --steps {min(self.steps, 10)}"), "untied", BF16_TOLERANCE
        )

    def disk_and_resume(self) -> str:
        flags = f"--swap all --swap-dir {self.folder}/swap --checkpoint-dir {self.folder}/saved --resume"
        first = self.train(f"{flags} --steps {self.steps // 2}")
        lines = self.train(f"{flags} --host-memory {first[-1]['arena_bytes'] - 1}")
        if lines[-1]["swap"]["written_bytes"] == 0 or lines[-1]["resumed_step"] == 0:
            raise Failed(f"it did not resume, or nothing went to the disk: {lines[-1]}")
        return self.compare(lines, "untied", TOLERANCE)

    def sanitize(self, sanitizer: str | None, tool: str, kernels: str) -> str:
        if not sanitizer:
            raise Skipped("there is no compute-sanitizer")
        under = [sanitizer, "--tool", tool, "--error-exitcode", "9", "--target-processes", "all"]
        run([*under, kernels])
        if tool == "memcheck":
            self.train("--steps 2 --swap all --timeout 600", under=under)
            self.train("--steps 2 --dtype bf16 --timeout 600", under=under)
        return "no findings"

    def speed(self, python: str) -> str:
        flags = f"{SHAPE} {BATCH}".split()
        lines = json_lines(run([self.takt, "train", "--json", "--dtype", "bf16", "--data", TEXT, *flags]))
        ours = statistics.median(line["tokens_per_s"] for line in lines[1:-1])
        try:
            run([python, "-c", "import torch; assert torch.cuda.is_available()"])
        except (Failed, OSError) as failure:
            raise Skipped(f"takt made {ours:.0f} tokens/s; set PYTHON to one with PyTorch") from failure
        peer = [python, "test/reference/torch_peer.py", "single", "--device", "cuda", "--bf16", *flags]
        theirs = json_lines(run(peer))[-1]["tokens_per_s"]
        verdict = f"takt {ours:.0f} tokens/s, eager PyTorch {theirs:.0f}, ratio {ours / theirs:.2f}"
        if ours < theirs:
            raise Failed(verdict)
        return verdict


def check_kernels(program: str) -> str:
    *details, last = run([program, "--large"]).splitlines()
    print("\n".join(details))
    return last


def skip(reason: str) -> str:
    raise Skipped(reason)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--python", default="python3", help="one that has PyTorch for CUDA")
    parser.add_argument("--sanitizer", default="compute-sanitizer")
    args = parser.parse_args()
    gpus = count_gpus()
    if gpus == 0:
        print("skipped: there is no NVIDIA GPU here, so nothing was validated")
        return 0
    kernels = str(args.build / "check_kernels")
    sanitizer = shutil.which(args.sanitizer) or shutil.which("compute-sanitizer")
    counts = {"ok": 0, "skipped": 0, "FAILED": 0}
    with tempfile.TemporaryDirectory(dir=args.build) as folder:
        steps = len((DATA / "fixture" / "untied.jsonl").read_text().splitlines())
        validation = Validation(str(args.build / "takt"), steps, Path(folder))
        checks: dict[str, Callable[[], str]] = {"kernels": partial(check_kernels, kernels)}
        for needed, layouts in LAYOUTS.items():
            for flags in layouts:
                too_few = partial(skip, f"needs {needed} GPUs")
                checks[f"oracle {flags}"] = partial(validation.oracle, flags) if needed <= gpus else too_few
        checks["swap to the disk, and a resume"] = validation.disk_and_resume
        checks["bf16"] = validation.bf16
        checks["speed in bf16"] = partial(validation.speed, args.python)
        for tool in ("memcheck", "racecheck", "synccheck"):
            checks[f"compute-sanitizer {tool}"] = partial(validation.sanitize, sanitizer, tool, kernels)
        for name, check in checks.items():
            try:
                outcome, text = "ok", check()
            except (Failed, Skipped) as reason:
                outcome, text = "FAILED" if isinstance(reason, Failed) else "skipped", str(reason)
            counts[outcome] += 1
            print(f"{outcome:8}{name.strip()}: {text}", flush=True)
    print(f"On {gpus} GPU(s): {counts['ok']} passed, {counts['FAILED']} failed, {counts['skipped']} skipped")
    return counts["FAILED"] > 0


if __name__ == "__main__":
    sys.exit(main())
