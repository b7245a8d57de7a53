"""A model with 1.2 GB of training state under --memory 256M, beside --recompute full in memory."""

import json
import shutil
from pathlib import Path

from measuring import MIB, RunError, argument_parser, median_of, output_of, run_takt, verdict, workplace

MODEL = (
    "--layers 12 --hidden 768 --heads 12 --kv-heads 4 --ffn 2048 --vocab 256 "
    "--seq 256 --micro-batch 4 --microbatches 4 --steps 4"
)


def disk_seconds(folder: Path, written_bytes: float, read_bytes: float) -> float:
    """How long fio takes to move that much, overwriting a file as swap does."""
    command = ["fio", "--output-format=json", f"--filename={folder}/fio", "--size=1g", "--direct=1"]
    command += ["--bs=1m", "--ioengine=libaio", "--iodepth=8"]
    for direction in ("write", "write", "read"):
        command += [f"--name={direction}", f"--rw={direction}", "--stonewall"]
    _, again, back = json.loads(output_of(*command))["jobs"]
    return written_bytes / again["write"]["bw_bytes"] + read_bytes / back["read"]["bw_bytes"]


def main() -> None:
    parser = argument_parser(__doc__, rounds=3)
    parser.add_argument("--memory-mib", type=int, default=256)
    args = parser.parse_args()
    flags = f"{MODEL} {args.shape}"
    with workplace(args, flags) as folder:
        resident, limited = [], []
        for _ in range(args.rounds):
            resident.append(run_takt(args, f"{flags} --recompute full"))
            limited.append(run_takt(args, f"{flags} --memory {args.memory_mib}M --swap-dir", folder))
        if len({run["digest"] for run in resident + limited}) != 1:
            raise RunError("the runs ended on different digests")

        print(f"\n{'':18} {'tokens/s':>9} {'arena MiB':>10} {'peak MiB':>9}  recompute, swap")
        for name, runs in [("--recompute full", resident), (f"--memory {args.memory_mib}M", limited)]:
            print(
                f"{name:18} {median_of(runs, 'tokens_per_s'):9.0f} {runs[0]['arena_bytes'] / MIB:10.1f}"
                f" {max(run['peak_rss_bytes'] for run in runs) / MIB:9.1f}"
                f"  {runs[0]['recompute']}, {runs[0]['swap']['kinds']}"
            )
        swaps = [run["swap"] for run in limited]
        steps = limited[0]["steps"]
        written, read = (median_of(swaps, key) / steps for key in ("written_bytes", "read_bytes"))
        excess = max(run["peak_rss_bytes"] for run in limited) / MIB - args.memory_mib
        ratio = median_of(limited, "tokens_per_s") / median_of(resident, "tokens_per_s")
        print(
            f"\nswap    a step writes {written / MIB:.0f} MiB at"
            f" {median_of(swaps, 'write_bytes_per_s') / MIB:.0f} MiB/s, reads {read / MIB:.0f} MiB at"
            f" {median_of(swaps, 'read_bytes_per_s') / MIB:.0f} MiB/s, and waits"
            f" {median_of(swaps, 'wait_s') / steps:.2f} s (loading included)"
        )
        print(f"memory  {excess:+.1f} MiB from the limit {verdict(excess <= 16, 'at most +16')}")
        print(f"speed   {ratio:.2f} of the run in memory {verdict(ratio >= 0.7, 'at least 0.7')}")
        if ratio < 0.7 and shutil.which("fio"):
            step_s = limited[0]["tokens"] / steps / median_of(limited, "tokens_per_s")
            share = disk_seconds(folder, written, read) / step_s
            print(f"disk    {share:.2f} of what fio's rates allow {verdict(share >= 0.8, 'at least 0.8')}")


if __name__ == "__main__":
    main()
