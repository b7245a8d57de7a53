"""Adapters in fp32 on the shapes of four published models, with random weights, beside PyTorch with PEFT."""

import functools
import shutil

from adapters_bench import RUN
from measuring import ROOT, argument_parser, output_of, run_peer, run_takt, verdict, workplace
from train_bench import Contender, run_round

SHAPES = ["Qwen3-0.6B", "gemma-3-270m", "granite-3.1-1b-a400m", "Qwen3.5-0.8B"]
TARGET = 1.8
PEER = ROOT / "test" / "reference" / "peft_peer.py"


def main() -> None:
    parser = argument_parser(__doc__, rounds=2)
    parser.add_argument("--python", required=True, help="an interpreter that has PEFT")
    parser.add_argument("--models", nargs="+", default=SHAPES, help="folders of test/data/published")
    parser.add_argument("--layout", default="--pp 1 --threads 2", help="takt's")
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    args = parser.parse_args()
    flags = f"{RUN} {args.shape}"
    with workplace(args, flags) as folder:
        model = folder / "model"
        for name in args.models:
            shape = ROOT / "test" / "data" / "published" / name
            output_of(args.python, PEER, "--model", model, "--make-like", shape)
            words = f"{flags} {args.layout} --dtype fp32 --data-format text --no-save"
            ours = Contender("takt", functools.partial(run_takt, args, words, "--model", model))
            command = [args.python, PEER, "--model", model, *flags.split()]
            theirs = [
                Contender(" ".join(["PEFT", *option]), functools.partial(run_peer, *command, *option))
                for option in [[], ["--compile"]][: 1 + args.compile]
            ]
            for _ in range(args.rounds):
                run_round([ours], theirs)
            shutil.rmtree(model)
            print(f"\n{name:22} {'tokens/s':>9} {'peak MiB':>9}")
            for one in [ours, *(one for one in theirs if one.runs)]:
                print(f"{one.name:22} {one.speed():9.1f} {one.memory_mib():9.0f}")
            if ours.runs and any(one.runs for one in theirs):
                ratio = ours.speed() / max(one.speed() for one in theirs if one.runs)
                print(f"{ratio:.2f} times as fast {verdict(ratio >= TARGET, str(TARGET))}\n", flush=True)


if __name__ == "__main__":
    main()
