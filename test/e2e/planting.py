"""A run in whose memory one bit goes wrong, as it might on failing hardware."""

import fcntl
import os
import re
import signal
import subprocess
from pathlib import Path

from driver import DATA, TAKT, TEXT, Argument, Process, TaktTest, flatten, read_safetensors, strict_json

MODEL = DATA / "fixture" / "tied"
# The embedding is not trained, so its bytes can be found.
RUN = ("train --json --fixed-layers 1 --seq 32 --micro-batch 1 --microbatches 1 --threads 1 --model", MODEL)
STEPS = 120


def exact_figures(folder: Path) -> list[tuple[float, float]]:
    records = map(strict_json, (folder / "takt-history.jsonl").read_text().splitlines())
    return [(record["loss"], record["grad_norm"]) for record in records if record["event"] == "step"]


def flip_lowest_bit(pid: int, values: bytes) -> None:
    """Of the first value, in each copy that the process has."""
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for span in re.findall(
            r"(?m)^(\w+)-(\w+) rw-p \w+ 00:00 0 *$", Path(f"/proc/{pid}/maps").read_text()
        ):
            start, end = (int(address, 16) for address in span)
            content = os.pread(memory.fileno(), end - start, start) if end - start < 1 << 26 else b""
            for found in re.finditer(re.escape(values), content):
                os.pwrite(memory.fileno(), bytes([values[0] ^ 1]), start + found.start())


def train_with_a_wrong_bit(test: TaktTest, takt: str = TAKT) -> int:
    """Leaves the run in `faulty`, and returns its first step that is not a sound run's."""

    def start(folder: str) -> Process:
        words: Argument = (RUN, "--data", TEXT, "--steps", STEPS, "--checkpoint-dir", folder)
        process = Process([takt, *flatten([words])], test.folder, {}, subprocess.PIPE)
        test.addCleanup(process.close)
        return process

    tensors, offset = read_safetensors(MODEL / "model.safetensors")
    embedding = tensors["model.embed_tokens.weight"]
    row_bytes = 2 * embedding["shape"][1]
    offset += embedding["data_offsets"][0] + ord("e") * row_bytes
    stored = (MODEL / "model.safetensors").read_bytes()[offset : offset + row_bytes]
    row = b"".join(bytes(2) + stored[at : at + 2] for at in range(0, row_bytes, 2))

    faulty = start("faulty")
    assert faulty.popen.stdout
    # A run pauses with its reader, so it cannot end before the bit is planted.
    fcntl.fcntl(faulty.popen.stdout, fcntl.F_SETPIPE_SZ, 4096)
    (rank,) = faulty.read_lines(1).ranks()
    os.kill(rank, signal.SIGSTOP)
    try:
        flip_lowest_bit(rank, row)
    except PermissionError:
        test.skipTest("this system lets no process write to its children's memory")
    os.kill(rank, signal.SIGCONT)
    test.succeeded(faulty.finish())
    test.succeeded(start("unharmed").finish())
    pairs = zip(exact_figures(test.folder / "faulty"), exact_figures(test.folder / "unharmed"), strict=True)
    return next(step for step, (one, other) in enumerate(pairs, 1) if one != other)
