"""Adapters on SmolLM2-360M beside PyTorch with PEFT: speed and peak memory, and what a quantised model costs.

takt gets a third of the memory that PEFT took. The quantised model has the same shape and random weights.
"""

import argparse
import functools
import json
import sys
from pathlib import Path

from measuring import MIB, ROOT, Json, argument_parser, output_of, run_peer, run_takt, verdict, workplace
from train_bench import Contender, run_round

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
RUN = "--lora 16 --seq 512 --micro-batch 1 --microbatches 2 --steps 3"
SIZES = {
    "layers": "num_hidden_layers",
    "hidden": "hidden_size",
    "heads": "num_attention_heads",
    "kv-heads": "num_key_value_heads",
    "ffn": "intermediate_size",
    "vocab": "vocab_size",
}


def download(python: str) -> Path:
    call = f"snapshot_download('{MODEL}', allow_patterns=['config.json', '*.safetensors'])"
    return Path(output_of(python, "-c", f"from huggingface_hub import *; print({call})").splitlines()[-1])


def quantise(model: Path, file: Path, types: str) -> Path:
    config = json.loads((model / "config.json").read_text())
    sizes = [f"--{flag}={config[key]}" for flag, key in SIZES.items()]
    sizes.append(f"--head-dim={config['hidden_size'] // config['num_attention_heads']}")
    sizes.append("--tied" if config.get("tie_word_embeddings") else "--no-tied")
    output_of(sys.executable, Path(__file__).with_name("random_gguf.py"), file, *sizes, "--types", types)
    return file


def report(dtype: str, ours: list[Contender], theirs: list[Contender]) -> None:
    peer = max(theirs, key=Contender.speed)
    title = f"{dtype} on {ours[0].runs[0]['isa']}"
    print(f"\n{title:20} {'runs':>4} {'tokens/s':>9} {'ratio':>6} {'peak MiB':>9}")
    for one in ours + theirs:
        figures = f"{one.speed():9.1f} {one.speed() / peer.speed():6.2f} {one.memory_mib():9.0f}"
        print(f"{one.name:20} {len(one.runs):4} {figures}")
    plain, quantised = ours
    ratio = plain.speed() / peer.speed()
    memory = plain.memory_mib() / min(one.memory_mib() for one in theirs)
    kept = quantised.speed() / plain.speed()
    print(f"\nspeed      {ratio:.2f} times that of the best, {peer.name} {verdict(ratio >= 2, '2')}")
    print(f"memory     {memory:.2f} of PEFT's least {verdict(memory <= 1 / 3, 'a third')}")
    print(f"quantised  {kept:.2f} of the speed {verdict(kept >= 0.95, '0.95')}\n", flush=True)


def compare(args: argparse.Namespace, flags: str, dtype: str, quantised: Path) -> None:
    script = ROOT / "test" / "reference" / "peft_peer.py"
    command = [args.python, script, "--model", args.model, *flags.split(), *["--bf16"] * (dtype == "bf16")]
    theirs = [
        Contender(" ".join(["PEFT", *option]), functools.partial(run_peer, *command, *option))
        for option in [[], ["--compile"]][: 2 - args.eager]
    ]
    run_round([], theirs)
    theirs = [one for one in theirs if one.runs] or sys.exit("PEFT did not run")

    def run_ours(model: Path) -> Json:
        limit = args.total_memory or int(min(one.memory_mib() for one in theirs) * MIB / 3)
        words = f"{flags} {args.layout} --dtype {dtype} --total-memory {limit}"
        return run_takt(args, f"{words} --data-format text --no-save", "--model", model)

    ours = [
        Contender("takt", functools.partial(run_ours, args.model)),
        Contender(f"takt {args.types}", functools.partial(run_ours, quantised)),
    ]
    for _ in range(args.rounds - 1):
        run_round(ours, theirs)
    run_round(ours, [])
    report(dtype, ours, theirs)


def main() -> None:
    parser = argument_parser(__doc__, rounds=2)
    parser.add_argument("--python", required=True, help="an interpreter that has PEFT")
    parser.add_argument("--model", type=Path, help=f"a folder; by default {MODEL} is downloaded")
    parser.add_argument("--types", default="Q4_K_M", help="of the quantised model")
    parser.add_argument("--layout", default="--pp 1 --threads 2", help="takt's")
    parser.add_argument("--total-memory", help="for takt, in place of a third of PEFT's")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile")
    args = parser.parse_args()
    flags = f"{RUN} {args.shape}"
    with workplace(args, flags) as folder:
        args.model = args.model or download(args.python)
        quantised = quantise(args.model, folder / "model.gguf", args.types)
        compare(args, flags, "fp32", quantised)
        if {"amx_bf16", "avx512_bf16"} & set(Path("/proc/cpuinfo").read_text().split()):
            compare(args, flags, "bf16", quantised)
        else:
            print("bf16: skipped, since this CPU has no instructions for it")


if __name__ == "__main__":
    main()
