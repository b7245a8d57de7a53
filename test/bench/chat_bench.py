"""Learnt tokens a second on short conversations, beside transformers with padded batches, in fp32."""

import argparse
import json
import random
import statistics
from pathlib import Path

from measuring import ROOT, TEXT, argument_parser, output_of, run_peer, verdict, workplace

PEER = ROOT / "test" / "reference" / "chat_peer.py"
TARGET = 2.5


def write_chats(path: Path, count: int) -> None:
    """Most questions and answers are a sentence or two, and a few are several times as long."""
    chance = random.Random(0)
    words = TEXT.read_text().split()

    def turn(role: str, median_words: int) -> dict[str, str]:
        length = min(max(round(median_words * chance.lognormvariate(0, 0.7)), 1), 200)
        start = chance.randrange(len(words) - length)
        return {"role": role, "content": " ".join(words[start : start + length])}

    lines = (json.dumps({"messages": [turn("user", 12), turn("assistant", 20)]}) for _ in range(count))
    path.write_text("\n".join(lines) + "\n")


def time_takt(args: argparse.Namespace, model: str, chats: Path) -> tuple[float, int]:
    """Its speed without the first step, and how many conversations a step has on average."""
    flags = f"train --json --no-save --steps {args.steps} {args.shape}".split()
    printed = output_of(args.takt, *flags, "--model", model, "--data", chats)
    _, *steps, done = (json.loads(line) for line in printed.splitlines())
    data = done["data"]
    rows = data["micro_batch"] * data["microbatches"]
    seconds = sum(rows * data["seq"] / step["tokens_per_s"] for step in steps)
    return sum(step["learnt_tokens"] for step in steps) / seconds, round(
        rows * data["examples"] / data["rows"]
    )


def main() -> None:
    parser = argument_parser(__doc__, rounds=3)
    parser.add_argument("--python", required=True, help="an interpreter that has transformers")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder")
    parser.add_argument("--chats", type=int, default=400, help="from which takt chooses its batch")
    parser.add_argument("--steps", type=int, default=6)
    args = parser.parse_args()
    with workplace(args, f"{args.model}, {args.chats} conversations, {args.steps} steps") as folder:
        model = run_peer(args.python, PEER, "find", args.model)["folder"]
        chats = folder / "chats.jsonl"
        write_chats(chats, args.chats)
        ours, theirs = [], []
        for _ in range(args.rounds):
            speed, batch = time_takt(args, model, chats)
            peer = run_peer(args.python, PEER, "train", model, chats, "--batch", batch, "--steps", args.steps)
            ours.append(speed)
            theirs.append(peer["learnt_per_s"])
            print(
                f"  {batch} conversations a step: takt {speed:.1f}, transformers {theirs[-1]:.1f}", flush=True
            )
        speed, peer_speed = statistics.median(ours), statistics.median(theirs)
        print(f"learnt tokens/s: takt {speed:.1f}, transformers {peer_speed:.1f}")
        print(f"ratio {speed / peer_speed:.2f} {verdict(speed / peer_speed >= TARGET, str(TARGET))}")


if __name__ == "__main__":
    main()
