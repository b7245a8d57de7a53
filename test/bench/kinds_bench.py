"""takt's kinds of product beside PyTorch's best mode in any dtype: speed and peak memory."""

import argparse
import functools
import itertools
import os
from pathlib import Path

from adapters_bench import RUN as ADAPTERS
from adapters_bench import download
from measuring import BENCHMARK, ROOT, RunError, argument_parser, run_peer, run_takt, verdict, workplace
from train_bench import MODES, SHAPES, Contender, run_round

CASES = {
    "benchmark": f"{BENCHMARK} {SHAPES['benchmark']}",
    "long": f"{BENCHMARK} {SHAPES['long']}",
    "adapters": ADAPTERS,
}
# By the instruction set of int16: its speed over PyTorch's best, and over takt's fp32.
TARGETS = {"avx512vnni": (2.7, 2.3), "avx2": (2.2, 1.45)}
MEMORY_TARGET = 0.6
KEPT_SHARE = 0.7  # PyTorch's modes below this share of its best run only once
# These hold PyTorch to what a CPU with AVX2 alone has.
ONLY_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def has_bf16(isa: str) -> bool:
    flags = set(Path("/proc/cpuinfo").read_text().split())
    return isa == "auto" and bool({"amx_bf16", "avx512_bf16"} & flags)


def gather_ours(args: argparse.Namespace, flags: str) -> list[Contender]:
    more = ["--model", args.model, "--data-format", "text"] if args.case == "adapters" else []
    dtypes = ["int16", "fp32", *["bf16"] * has_bf16(args.isa)]
    return [
        Contender(
            f"takt {dtype} {layout}",
            functools.partial(
                run_takt, args, f"{flags} {layout} --dtype {dtype} --isa {args.isa} --no-save", *more
            ),
        )
        for layout, dtype in itertools.product(args.layouts, dtypes)
    ]


def gather_theirs(args: argparse.Namespace, flags: str) -> list[Contender]:
    adapts = args.case == "adapters"
    script = ROOT / "test" / "reference" / ("peft_peer.py" if adapts else "torch_peer.py")
    fastest = ["--bf16"] * has_bf16(args.isa)
    ways = [[mode, *fastest] for mode in (["single"] if adapts else args.modes)]
    ways += [["single", *fastest, "--compile"]] * (not args.eager) + [["single"]] * has_bf16(args.isa)
    return [
        Contender(
            " ".join([python if len(args.python) > 1 else "PyTorch", *way]),
            functools.partial(
                run_peer,
                python,
                script,
                *(["--model", args.model, *way[1:]] if adapts else way),
                *flags.split(),
            ),
        )
        for python, way in itertools.product(args.python, ways)
    ]


def report(ours: list[Contender], theirs: list[Contender]) -> None:
    def best(dtype: str) -> Contender:
        return max((one for one in ours if dtype in one.name), key=Contender.speed)

    peer, fastest, narrow = max(theirs, key=Contender.speed), best("takt"), best("int16")
    print(f"\n{'':52} {'runs':>4} {'tokens/s':>9} {'ratio':>6} {'peak MiB':>9}")
    for one in ours + theirs:
        figures = f"{one.speed():9.1f} {one.speed() / peer.speed():6.2f} {one.memory_mib():9.0f}"
        print(f"{one.name:52} {len(one.runs):4} {figures}")
    isa = narrow.runs[0]["isa"]
    ratios = (fastest.speed() / peer.speed(), narrow.speed() / best("fp32").speed())
    aims = (
        [verdict(got >= aim, str(aim)) for got, aim in zip(ratios, TARGETS[isa], strict=True)]
        if isa in TARGETS
        else ["", ""]
    )
    memory = fastest.memory_mib() / min(one.memory_mib() for one in theirs)
    print(f"\n{fastest.name}, on {fastest.runs[0]['isa']}:")
    print(f"speed   {ratios[0]:.2f} times the best, {peer.name} {aims[0]}")
    print(f"memory  {memory:.2f} of PyTorch's least {verdict(memory <= MEMORY_TARGET, str(MEMORY_TARGET))}")
    print(f"int16   {ratios[1]:.2f} times takt's fp32, on {isa} {aims[1]}\n")
    if len({run["digest"] for one in ours if "int16" in one.name for run in one.runs}) != 1:
        raise RunError("int16 ended on different digests")


def main() -> None:
    parser = argument_parser(__doc__, rounds=2)
    parser.add_argument("--python", nargs="+", required=True, help="interpreters that have PyTorch and PEFT")
    parser.add_argument("--case", choices=CASES, default="benchmark")
    parser.add_argument("--model", type=Path, help="for adapters; by default SmolLM2-360M is downloaded")
    parser.add_argument("--isa", choices=["auto", "avx2"], default="auto", help="for both sides")
    parser.add_argument(
        "--layouts", nargs="+", default=["--threads 2"], help="takt's, each as one quoted word"
    )
    parser.add_argument("--modes", nargs="+", choices=MODES, default=["single"], help="PyTorch's")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    args = parser.parse_args()
    flags = f"{CASES[args.case]} {args.shape}"
    with workplace(args, flags):
        os.environ.update(ONLY_AVX2 if args.isa == "avx2" else {})
        args.model = args.model or (download(args.python[0]) if args.case == "adapters" else None)
        ours, theirs = gather_ours(args, flags), gather_theirs(args, flags)
        running = theirs
        for _ in range(args.rounds):
            run_round(ours, running)
            theirs = [one for one in theirs if one.runs]
            if not theirs:
                raise RunError("none of PyTorch's modes ran")
            running = [one for one in theirs if one.speed() >= KEPT_SHARE * max(map(Contender.speed, theirs))]
        report(ours, theirs)


if __name__ == "__main__":
    main()
