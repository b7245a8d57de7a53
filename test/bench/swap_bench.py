"""The swapper's O_DIRECT rates as ratios to fio's, from interleaved runs.

Both overwrite a file that they have just written once, then read it, in order, with the same engine,
transfer size, queue depth and page size. The swapper also copies and checksums every byte; fio does
neither. Streaming a model's weights has no settings: fio reads with its 16 transfers of 1 MiB.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

TARGET = 0.9
# fio's own huge pages must be set aside by root. These settings give its heap transparent ones instead.
HUGE_HEAP = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.top_pad=16777216"
FIO_ENGINES = {
    "io_uring": ["--ioengine=io_uring", "--fixedbufs"],
    "io_uring-unregistered": ["--ioengine=io_uring"],
    "libaio": ["--ioengine=libaio"],
    "pwrite": ["--ioengine=psync"],
}


def output_of(command: list[Any]) -> Any:
    done = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed with status {done.returncode}")
    return json.loads(done.stdout[done.stdout.index("{") :])


def run_takt(options: argparse.Namespace, folder: Path, mib: int) -> Any:
    shape = [mib, options.buffers, options.buffer_kib, options.read_mib, options.pages]
    return output_of([options.program, folder, options.engine, *shape])


def run_fio(options: argparse.Namespace, folder: Path, engine: str) -> dict[str, float]:
    command = ["fio", "--output-format=json", f"--directory={folder}", "--filename=fio", "--direct=1"]
    command += [f"--size={options.mib}m", f"--bs={options.buffer_kib}k", *FIO_ENGINES[engine]]
    command += [f"--iodepth={1 if engine == 'pwrite' else options.buffers}"]
    if options.pages == "huge":
        command = ["env", HUGE_HEAP, *command, "--iomem_align=32m"]
    for name, direction in [("first", "write"), ("again", "write"), ("back", "read")]:
        command += [f"--name={name}", f"--rw={direction}", "--stonewall"]
    command += ["--name=stream", "--rw=read", "--stonewall", "--bs=1m"]
    command += [] if engine == "pwrite" else ["--iodepth=16"]
    jobs = output_of(command)["jobs"]
    (folder / "fio").unlink()
    return {
        "write": jobs[1]["write"]["bw_bytes"],
        "read": jobs[2]["read"]["bw_bytes"],
        "stream": jobs[3]["read"]["bw_bytes"],
    }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the swap_bench executable")
    parser.add_argument("--folder", type=Path, default=Path("build/tmp"), help="on the disk to measure")
    parser.add_argument("--engine", default="auto", choices=["auto", *FIO_ENGINES])
    parser.add_argument("--pages", default="huge", choices=["huge", "small"], help="for both sides' memory")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--mib", type=int, default=1024, help="the size of the file")
    parser.add_argument("--buffers", type=int, default=16)
    parser.add_argument("--buffer-kib", type=int, default=1024)
    parser.add_argument("--read-mib", type=int, default=4, help="the size of a call in the last row")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if not shutil.which("fio"):
        sys.exit("fio is missing; install the package fio")
    options.folder.mkdir(parents=True, exist_ok=True)
    ours, theirs = [], []
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        folder = Path(name)
        probe = run_takt(options, folder, 1)
        if not probe["direct"]:
            sys.exit(f"{options.folder} has no O_DIRECT; choose another with --folder")
        for number in range(options.rounds):
            for takt_runs in (number % 2 == 0, number % 2 == 1):
                if takt_runs:
                    ours.append(run_takt(options, folder, options.mib))
                else:
                    theirs.append(run_fio(options, folder, probe["engine"]))

    print(f"{probe['engine']}, {options.buffers} x {options.buffer_kib} KiB, {options.pages} pages,", end=" ")
    print(f"{options.mib} MiB, medians of {options.rounds} interleaved rounds; the target is {TARGET:.2f}")
    print(f"{'':20} {'takt MiB/s':>10} {'fio MiB/s':>10} {'ratio':>6} {'range':>10} {'CPU s/GiB':>10}")
    rows = [("stream weights", "stream", "stream"), ("write", "write", "write"), ("read", "read", "read")]
    for label, key, fio_key in [*rows, (f"read, {options.read_mib} MiB a call", "short_read", "read")]:
        ratios = [takt[key] / fio[fio_key] for takt, fio in zip(ours, theirs, strict=True)]
        ratio = statistics.median(ratios)
        print(
            f"{label:20} {statistics.median(run[key] for run in ours) / 2**20:10.0f}"
            f" {statistics.median(run[fio_key] for run in theirs) / 2**20:10.0f}"
            f" {ratio:6.2f} {min(ratios):5.2f}-{max(ratios):4.2f}"
            f" {statistics.median(run[key + '_cpu'] for run in ours):10.3f}"
            f"{'  below the target' if ratio < TARGET else ''}"
        )


if __name__ == "__main__":
    main()
