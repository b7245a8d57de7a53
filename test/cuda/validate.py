"""Accepts or rejects the CUDA board on this machine's GPUs. It needs only Python and the built programs."""

import argparse
import importlib.util
import json
import os
import random
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from runner import Failed, Runner, Skipped

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "test" / "data"
FIXTURE = DATA / "fixture"
TOLERANCE = 2e-5
BF16_TOLERANCE = 2e-2
LIMIT_S = 290
ORACLE_STEPS = 40
# For bf16, which drifts from the oracle, and for ranks that take turns on one GPU, which is slow.
FEW_STEPS = 10
RECIPE = "--lr 1e-3 --warmup 0"
SHAPE = "--layers 16 --hidden 2048 --heads 32 --kv-heads 8 --ffn 8192 --vocab 32000 --seq 2048"
BATCH = "--micro-batch 1 --microbatches 8 --steps 6"
SPEED_TARGET = 1.2
FAMILY_BATCH = "--seq 24 --micro-batch 4 --microbatches 1"
FAMILY_STEPS = 4
# In bf16 only their loss is compared. The first three fixtures' gradients are so ill-conditioned that the
# host's bf16 misses their norms by 5% to 47%, and in the others a rounding can choose another expert.
TOUCHY = ("olmo2", "qwen3_5", "qwen3_5_text", "granitemoe", "mixtral", "olmoe", "qwen3_moe")
# Heads and rows that attention reads in place, and a vocabulary that the tests' tokenizer fits.
CHAT_SHAPE = "--layers 1 --hidden 32 --heads 2 --kv-heads 1 --head-dim 64 --ffn 48 --vocab 384"
# By the GPUs that they need.
LAYOUTS = {
    1: {"oracle": "", "recompute": "--recompute full", "swap": "--swap all"},
    2: {
        **{f"{axis}2": f"--{axis} 2" for axis in ("pp", "dp", "tp", "sp")},
        "pp2-swap": "--pp 2 --swap all --recompute bubble",
    },
    4: {"dp4": "--dp 4", "pp4": "--pp 4", "dp2-pp2": "--dp 2 --pp 2", "pp2-tp2": "--pp 2 --tp 2"},
    8: {"dp2-pp2-tp2": "--dp 2 --pp 2 --tp 2", "dp2-pp2-sp2": "--dp 2 --pp 2 --sp 2"},
}
# NCCL refuses two ranks on one GPU, unless it takes them for two machines that only sockets join.
TWO_MACHINES = {
    "NCCL_NET": "Socket",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_MNNVL_ENABLE": "0",
    "NCCL_NVLS_ENABLE": "0",
    "NCCL_RAS_ENABLE": "0",
}
# NVIDIA's kernels would take the sanitizer hours, and their libraries make calls that fail by design.
SANITIZER_FLAGS = "--kernel-name kns=takt_cuda_ --report-api-errors no --target-processes all"

Lines = list[dict[str, Any]]


def json_lines(text: str) -> Lines:
    return [json.loads(line) for line in text.splitlines() if line.startswith('{"')]


def compare(lines: Lines, results: Path, tolerance: float, norms: bool = True) -> str:
    return compare_steps(lines, json_lines(results.read_text()), tolerance, norms)


def compare_steps(lines: Lines, oracle: Lines, tolerance: float, norms: bool = True) -> str:
    pairs = [(got, oracle[got["step"] - 1]) for got in lines[:-1]]
    errors = [abs(got["loss"] - want["loss"]) for got, want in pairs]
    errors += [abs(got["grad_norm"] / want["grad_norm"] - 1) for got, want in pairs if norms]
    if not errors or not all(error <= tolerance for error in errors):
        raise Failed(f"it is not within {tolerance} of the oracle: {errors}")
    return f"{len(lines) - 1} steps within {max(errors):.1e} on {lines[-1]['isa']}"


@dataclass
class Validation:
    """What one check works with."""

    runner: Runner
    programs: Path
    folder: Path
    steps: int = ORACLE_STEPS
    python: str = sys.executable
    sanitizer: str = "compute-sanitizer"
    ranks: Sequence[dict[str, str]] = ({},)

    def takt(self, flags: Sequence[str], under: Sequence[str] = ()) -> Lines:
        data = [] if "--data" in flags else ["--data", str(FIXTURE / "text.txt")]
        command = [str(self.programs / "takt"), "train", "--json", *data]
        keeps = [] if "--checkpoint-dir" in flags else ["--no-save"]
        return json_lines(self.runner.run([*under, *command, *keeps, *flags], self.ranks))

    def train(self, flags: str, *paths: str, model: str = "untied", under: Sequence[str] = ()) -> Lines:
        words = f"--steps {self.steps} {RECIPE} {flags}".split()
        return self.takt(["--model", str(FIXTURE / model), *words, *paths], under)

    def kernels(self) -> str:
        return self.runner.run([str(self.programs / "check_kernels"), "--large"]).splitlines()[-1]

    def oracle(self, flags: str, *paths: str) -> str:
        first = self.train(flags, *paths)
        verdict = compare(first, FIXTURE / "untied.jsonl", TOLERANCE)
        if self.train(flags, *paths)[-1]["digest"] != first[-1]["digest"]:
            raise Failed("two runs gave different bits")
        compare(self.train(flags, *paths, model="tied"), FIXTURE / "tied.jsonl", TOLERANCE)
        return verdict

    def on_one_gpu(self, flags: str, by_address: bool = False) -> str:
        """Two ranks, started as torchrun would on one machine, or on two."""
        self.steps = min(self.steps, FEW_STEPS)
        self.ranks = [
            {
                **TWO_MACHINES,
                "NCCL_HOSTID": f"takt-rank-{rank}",
                "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
                "MASTER_ADDR": "127.0.0.1",
                "TORCHELASTIC_RUN_ID": self.folder.name,
                "WORLD_SIZE": "2",
                "RANK": str(rank),
                "LOCAL_WORLD_SIZE": "1" if by_address else "2",
                "LOCAL_RANK": "0" if by_address else str(rank),
            }
            for rank in range(2)
        ]
        return self.oracle(flags, *(["--rendezvous", f"{self.folder}/meet"] if by_address else []))

    def bf16(self) -> str:
        self.steps = min(self.steps, FEW_STEPS)
        lines = self.train("--dtype bf16")
        if self.train("--dtype bf16 --recompute full --swap all")[-1]["digest"] != lines[-1]["digest"]:
            raise Failed("recompute and swap gave other bits")
        return compare(lines, FIXTURE / "untied.jsonl", BF16_TOLERANCE)

    def families(self, kind: str) -> str:
        """`kind` is whole or adapter."""
        models = sorted(path for path in (DATA / "families").iterdir() if path.is_dir())
        run = f"{FAMILY_BATCH} {RECIPE} --steps {min(self.steps, FAMILY_STEPS)}".split()
        for model in models:
            start = ["--model", str(model), *["--adapter", str(model / "adapter")] * (kind == "adapter")]
            for dtype, tolerance in (("fp32", TOLERANCE), ("bf16", BF16_TOLERANCE)):
                lines = self.takt([*start, *run, "--dtype", dtype])
                try:
                    compare(
                        lines, model / f"{kind}.jsonl", tolerance, dtype == "fp32" or model.name not in TOUCHY
                    )
                except Failed as reason:
                    raise Failed(f"{model.name} in {dtype}: {reason}") from reason
        return f"{len(models)} families in fp32 and bf16"

    def packing(self) -> str:
        """A step over all of some conversations does not depend on how they fall into rows."""
        model, chats = self.folder / "model", self.folder / "chats.jsonl"
        self.takt([*f"{CHAT_SHAPE} --lr 3e-2 --steps 3 --checkpoint-dir".split(), f"{self.folder}/made"])
        self.runner.run([str(self.programs / "takt"), "export", f"{self.folder}/made", str(model)])
        shutil.copytree(DATA / "chat", model, dirs_exist_ok=True)
        chance, words = random.Random(0), (FIXTURE / "text.txt").read_text().split()
        with chats.open("w") as file:
            for _ in range(6):
                turns = [
                    {"role": role, "content": " ".join(chance.choices(words, k=chance.randint(1, 3)))}
                    for role in ("user", "assistant")
                ]
                print(json.dumps({"messages": turns}), file=file)

        def step(flags: str) -> Lines:
            return self.takt(["--model", str(model), "--data", str(chats), "--epochs", "1", *flags.split()])

        apart = step("--seq 70 --micro-batch 1 --microbatches 8")
        together = "--seq 192 --micro-batch 2 --microbatches 1"
        compare_steps(step(f"{together} --dtype bf16"), apart, BF16_TOLERANCE)
        return compare_steps(step(together), apart, TOLERANCE)

    def disk_and_resume(self) -> str:
        paths = ["--swap-dir", f"{self.folder}/swap", "--checkpoint-dir", f"{self.folder}/saved"]
        first = self.train(f"--swap all --resume --steps {self.steps // 2}", *paths)
        lines = self.train(f"--swap all --resume --host-memory {first[-1]['arena_bytes'] - 1}", *paths)
        if lines[-1]["swap"]["written_bytes"] == 0 or lines[-1]["resumed_step"] == 0:
            raise Failed(f"it did not resume, or nothing went to the disk: {lines[-1]}")
        return compare(lines, FIXTURE / "untied.jsonl", TOLERANCE)

    def sanitize(self, tool: str, trains: bool = False) -> str:
        sanitizer = shutil.which(self.sanitizer) or shutil.which("compute-sanitizer")
        if not sanitizer:
            raise Skipped("there is no compute-sanitizer")
        under = [sanitizer, "--tool", tool, "--error-exitcode", "9", *SANITIZER_FLAGS.split()]
        if trains:
            for flags in ("--swap all", "--dtype bf16"):
                self.train(f"{flags} --steps 2 --timeout {LIMIT_S}", under=under)
        else:
            self.runner.run([*under, str(self.programs / "check_kernels")])
        return "no findings"

    def speed(self) -> str:
        flags = f"{SHAPE} {BATCH}".split()
        *steps, done = self.takt(["--dtype", "bf16", *flags])
        ours = statistics.median(line["tokens_per_s"] for line in steps[1:])
        has_torch = "import importlib.util as u; print('torch:', bool(u.find_spec('torch')))"
        if "torch: True" not in self.runner.run([self.python, "-c", has_torch]):
            raise Skipped(f"takt made {ours:.0f} tokens/s; give --python one that has PyTorch")
        peer = [
            self.python,
            str(ROOT / "test/reference/torch_peer.py"),
            "single",
            "--device",
            "cuda",
            "--bf16",
        ]
        eager, compiled = (
            json_lines(self.runner.run([*peer, *way, *flags]))[-1] for way in ([], ["--compile"])
        )
        ratio = ours / max(eager["tokens_per_s"], compiled["tokens_per_s"])
        memory = done["device_bytes"] / min(eager["device_bytes"], compiled["device_bytes"])
        verdict = (
            f"takt {ours:.0f} tokens/s, eager PyTorch {eager['tokens_per_s']:.0f}, compiled "
            f"{compiled['tokens_per_s']:.0f}; ratio {ratio:.2f}, in {memory:.2f} of the memory"
        )
        if ratio < SPEED_TARGET or memory >= 1:
            raise Failed(verdict)
        return verdict


# By name: the GPUs that it needs, and the check.
CHECKS: dict[str, tuple[int, Callable[[Validation], str]]] = {
    "kernels": (1, Validation.kernels),
    **{
        name: (needed, partial(Validation.oracle, flags=flags))
        for needed, layouts in LAYOUTS.items()
        for name, flags in layouts.items()
    },
    "resume": (1, Validation.disk_and_resume),
    "bf16": (1, Validation.bf16),
    "families": (1, partial(Validation.families, kind="whole")),
    "adapters": (1, partial(Validation.families, kind="adapter")),
    "packing": (1, Validation.packing),
    **{
        f"shared-{axis}": (1, partial(Validation.on_one_gpu, flags=f"--{axis} 2"))
        for axis in ("pp", "dp", "tp", "sp")
    },
    "shared-tcp": (1, partial(Validation.on_one_gpu, flags="--pp 2", by_address=True)),
    "speed": (1, Validation.speed),
    **{tool: (1, partial(Validation.sanitize, tool=tool)) for tool in ("memcheck", "racecheck", "synccheck")},
    "memcheck-training": (1, partial(Validation.sanitize, tool="memcheck", trains=True)),
}


def find_libraries(runner: Runner, takt: Path) -> None:
    """A program that was built elsewhere may find cuBLAS and NCCL only in PyTorch's packages."""
    packages = importlib.util.find_spec("nvidia")
    if packages and "=> not found" in runner.run(["ldd", str(takt)]):
        folders = [
            lib for root in packages.submodule_search_locations or [] for lib in Path(root).glob("*/lib")
        ]
        path = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *map(str, folders)]))
        os.environ["LD_LIBRARY_PATH"] = path
        runner.note(f"$ export LD_LIBRARY_PATH={path}")


def count_gpus(runner: Runner) -> int:
    """In a process of its own, since a driver can hang."""
    return int(runner.run([sys.executable, str(Path(__file__).with_name("gpus.py"))]).split()[-1])


def attempt(name: str, gpus: int, args: argparse.Namespace) -> str:
    """Runs a check, tells how it went, and returns the first word of that."""
    needed, check = CHECKS[name]
    runner = Runner(args.log, args.limit)
    runner.note(f"\n==== {name}")
    start = time.monotonic()
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        try:
            if needed > gpus:
                raise Skipped(f"needs {needed} GPUs")
            validation = Validation(
                runner, args.programs, Path(folder), args.steps, args.python, args.sanitizer
            )
            outcome, text = "ok", check(validation)
        except Skipped as reason:
            outcome, text = "skipped", str(reason)
        except Failed as reason:
            outcome, text = "FAILED", str(reason)
        except (LookupError, TypeError, ValueError) as reason:
            outcome, text = "FAILED", f"the output is not what it should be: {reason!r}"
    verdict = f"{outcome:8}{name} ({time.monotonic() - start:.0f} s): {text}"
    runner.note(verdict)
    print(verdict, flush=True)
    return outcome


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"by default all of: {' '.join(CHECKS)}")
    parser.add_argument(
        "--programs", type=Path, default=ROOT / "build/carry", help="has takt and check_kernels"
    )
    parser.add_argument("--log", type=Path, default=ROOT / "build/validate.log", help="is added to")
    parser.add_argument("--limit", type=float, default=LIMIT_S, help="seconds for each check")
    parser.add_argument("--steps", type=int, default=ORACLE_STEPS, help="of the oracle's to follow")
    parser.add_argument("--python", default=sys.executable, help="one that has PyTorch for CUDA")
    parser.add_argument("--sanitizer", default="compute-sanitizer")
    args = parser.parse_args()
    args.programs = args.programs.resolve()
    for name in args.checks:
        if name not in CHECKS:
            parser.error(f"there is no check {name}; choose from: {' '.join(CHECKS)}")
    if not 2 <= args.steps <= ORACLE_STEPS:
        parser.error(f"--steps is from 2 to {ORACLE_STEPS}")
    if not (args.programs / "takt").is_file():
        parser.error(f"{args.programs} has no takt; run 'make carry', or give --programs")
    return args


def main() -> int:
    args = read_arguments()
    # By an exception, so that a check's processes end too.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    for folder in (ROOT / "build", args.log.parent):
        folder.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("NCCL_DEBUG", "INFO")
    runner = Runner(args.log, args.limit)
    runner.note(f"\n==== {time.asctime()}")
    try:
        gpus = count_gpus(runner)
        find_libraries(runner, args.programs / "takt")
    except Failed as reason:
        print(f"FAILED  before the first check: {reason}")
        return 1
    if gpus == 0:
        print("skipped: there is no NVIDIA GPU here, so nothing was validated")
        return 0
    outcomes = [attempt(name, gpus, args) for name in args.checks or CHECKS]
    passed, failed, skipped = map(outcomes.count, ("ok", "FAILED", "skipped"))
    print(f"On {gpus} GPU(s): {passed} passed, {failed} failed, {skipped} skipped; the log is {args.log}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
