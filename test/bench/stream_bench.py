"""Adapters on a random Q4_K_M model that is streamed, beside the same run with the model in memory.

The streamed run is held to --total-memory. Its peak is what the kernel says that all its processes
held, plus what it left of the model in the page cache. Both runs recompute every layer, so that they
differ only in where the weights are. A model that the machine cannot hold is only streamed.
"""

import argparse
import array
import json
import os
import random
import resource
import shutil
import statistics
import sys
from pathlib import Path

from measuring import MIB, Json, RunError, argument_parser, output_of, verdict, workplace

TARGET = 0.9
LIMITS = {"llama3-1b": 384 * MIB, "llama3-8b": 1024 * MIB, "llama3-70b": 2048 * MIB}
LENGTH = 512


def make_model(args: argparse.Namespace, path: Path, *more: str) -> Path:
    cut = ["--layers", args.layers] if args.layers else []
    output_of(
        sys.executable, Path(__file__).with_name("random_gguf.py"), path, "--like", args.like, *cut, *more
    )
    return path


def make_tokens(path: Path) -> Path:
    source = random.Random(1)
    path.write_bytes(array.array("I", (source.randrange(128000) for _ in range(64 * LENGTH))).tobytes())
    return path


def forget(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cached_bytes(path: Path) -> int:
    return int(output_of("fincore", "--bytes", "--noheadings", "--output", "RES", path))


def train(args: argparse.Namespace, model: Path, flags: list[object]) -> Json:
    saved = model.with_name("saved")
    forget(model)
    words = [args.takt, "train", "--json", *flags, "--steps", args.steps, "--checkpoint-dir", saved]
    *steps, done = (json.loads(line) for line in output_of(*words).splitlines())
    shutil.rmtree(saved)
    # The launcher plans, and holds little after that.
    peak = done["total_rss_bytes"] + (4 * MIB) + cached_bytes(model)
    return done | {"tokens_per_s": statistics.median(step["tokens_per_s"] for step in steps), "peak": peak}


def show(name: str, runs: list[Json], steps: int) -> float:
    rate = statistics.median(run["tokens_per_s"] for run in runs)
    last = runs[-1]
    read, written = (last["stream"]["read_bytes"] / steps / MIB, last["swap"]["written_bytes"] / steps / MIB)
    print(
        f"{name:10} {rate:9.3f} {max(run['peak'] for run in runs) / MIB:9.0f}"
        f" {read:9.0f} {written:11.0f}"
        f" {last['swap']['wait_s'] / steps:7.2f}  {last['digest']}",
        flush=True,
    )
    return float(rate)


def compare(args: argparse.Namespace, model: Path, flags: list[object], limit: int) -> None:
    whole = json.loads(output_of(args.takt, "plan", "--json", *flags))["total_memory_bytes"]
    fits = whole < os.sysconf("SC_PHYS_PAGES") * resource.getpagesize() * 0.9
    streamed: list[Json] = []
    resident: list[Json] = []
    for _ in range(args.rounds):
        streamed.append(train(args, model, [*flags, "--total-memory", limit]))
        resident += [train(args, model, [*flags, "--total-memory", whole])] if fits else []
    print(
        f"{'':10} {'tokens/s':>9} {'peak MiB':>9} {'MiB read':>9} {'MiB written':>10} {'s waited':>7}  digest"
    )
    rate = show("streamed", streamed, args.steps)
    peak = max(run["peak"] for run in streamed)
    met = peak <= limit
    print(f"the peak is {peak / limit:.3f} of the limit {verdict(met, f'{limit // MIB} MiB')}")
    if not fits:
        print(f"in memory  skipped: it needs {whole // MIB} MiB")
    else:
        ratio = rate / show("in memory", resident, args.steps)
        print(f"streaming has {ratio:.3f} of the speed {verdict(ratio >= TARGET, f'{TARGET}')}")
    if len({run["digest"] for run in streamed + resident}) > 1 or not met:
        raise RunError("the digests differ, or the limit was passed")


def main() -> None:
    parser = argument_parser(__doc__, rounds=1)
    parser.add_argument("--like", default="llama3-8b", choices=LIMITS)
    parser.add_argument("--layers", type=int, help="cut the model to so many")
    parser.add_argument("--mib", type=int, help="for --total-memory, in place of the model's own")
    parser.add_argument("--steps", type=int, default=1)
    args = parser.parse_args()
    limit = args.mib * MIB if args.mib else LIMITS[args.like]
    run = (
        f"--lora 16 --seq {LENGTH} --micro-batch 1 --microbatches 1 --recompute full --threads 2 {args.shape}"
    )
    with workplace(args, f"{args.like} as Q4_K_M, {run}") as folder:
        model = make_model(args, folder / "model.gguf", "--hollow")
        flags: list[object] = [*run.split(), "--model", model, "--data", make_tokens(folder / "tokens.u32")]
        flags += ["--data-format", "uint32"]
        plan = output_of(args.takt, "plan", *flags, "--total-memory", limit)
        print(plan[plan.index("\nmodel ") : plan.index("\nstage ")], flush=True)
        if shutil.disk_usage(folder).free < model.stat().st_size + 8 * limit:
            print("skipped: the disk has no room for this model")
            return
        model.unlink()
        compare(args, make_model(args, model), flags, limit)


if __name__ == "__main__":
    main()
