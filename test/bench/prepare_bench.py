"""Prepares a file of conversations, and one ten times as long: time should follow, and memory not."""

import json
import os
import random
import subprocess
import time
from pathlib import Path

from measuring import MIB, ROOT, TEXT, Json, RunError, argument_parser, median_of, verdict, workplace


def write_chats(path: Path, count: int) -> None:
    words = TEXT.read_text().split()
    chance = random.Random(1)
    with path.open("a") as file:
        for number in range(count):
            turns = [
                {"role": role, "content": f"{' '.join(chance.choices(words, k=30))} {number}"}
                for role in ("user", "assistant") * chance.randint(1, 3)
            ]
            print(json.dumps({"messages": turns}), file=file)


def prepare(command: list[str]) -> Json:
    start = time.monotonic()
    # A child of Python would count Python's own memory as its peak.
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RunError(done.stderr)
    return {"seconds": time.monotonic() - start, "bytes": 1024 * int(done.stderr.split()[-1])}


def main() -> None:
    parser = argument_parser(__doc__, rounds=3)
    parser.add_argument(
        "--model", default=ROOT / "test/data/chat", help="whose tokenizer and template to use"
    )
    parser.add_argument("--count", type=int, default=20000, help="conversations in the smaller file")
    args = parser.parse_args()
    with workplace(args, f"takt tokenize --model {args.model} --out") as folder:
        runs: dict[Path, list[Json]] = {folder / "small.jsonl": [], folder / "large.jsonl": []}
        for path, count in zip(runs, (args.count, 10 * args.count), strict=True):
            write_chats(path, count)
        out = folder / "tokens"
        command = [args.takt, "tokenize", f"--model={args.model}", f"--out={out}", "--data"]
        for _ in range(args.rounds):
            for path, results in runs.items():
                out.unlink(missing_ok=True)
                results.append(prepare([*command, str(path)]))
        for path, results in runs.items():
            size, seconds = os.path.getsize(path) / MIB, median_of(results, "seconds")
            print(f"{size:6.0f} MiB: {seconds:6.2f} s, peak {median_of(results, 'bytes') / MIB:.1f} MiB")
        small, large = runs.values()
        for key, most in (("seconds", 11), ("bytes", 1.1)):
            ratio = median_of(large, key) / median_of(small, key)
            print(f"{key}: {ratio:.2f} times {verdict(ratio <= most, f'at most {most}')}")
        write_chats(path, args.count // 10)
        print(f"the larger again, with 1% appended: {prepare([*command, str(path)])['seconds']:.2f} s")


if __name__ == "__main__":
    main()
