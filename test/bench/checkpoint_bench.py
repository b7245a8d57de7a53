"""A checkpoint of 1 GiB: how long until it is durable, beside safetensors with fsync, and how much
it holds up training, beside PyTorch's async_save."""

import shutil
import statistics

from measuring import MIB, ROOT, Json, argument_parser, median_of, run_peer, run_takt, verdict, workplace

# Saves begin after steps 3 and 6, in the background, and after step 9, when training has ended.
EVERY = 3
MODEL = (
    "--layers 7 --hidden 1024 --heads 16 --kv-heads 16 --ffn 2816 --vocab 256 "
    f"--seq 256 --micro-batch 1 --microbatches 2 --steps {3 * EVERY} --checkpoint-every {EVERY}"
)


def with_lost_time(run: Json) -> Json:
    """All that a background save costs the steps around it, its share of the cores included."""
    times = run["step_s"]
    undisturbed = statistics.median([times[1], *times[EVERY - 1 :: EVERY]])
    return run | {
        "blocked_s": run["save_wait_s"] / 2,
        "lost_s": (sum(times[EVERY:]) - undisturbed * len(times[EVERY:])) / 2,
    }


def main() -> None:
    parser = argument_parser(__doc__, rounds=3)
    parser.add_argument("--python", required=True, help="an interpreter that has PyTorch and safetensors")
    args = parser.parse_args()
    flags = f"{MODEL} {args.shape} --checkpoint-dir"
    script = ROOT / "test" / "reference" / "checkpoint_peer.py"
    ours, theirs = [], []
    with workplace(args, f"{MODEL} {args.shape}") as folder:
        saved = folder / "saved"
        for _ in range(args.rounds):
            # Nothing is pruned on either side.
            ours.append(with_lost_time(run_takt(args, flags, saved, "--checkpoint-keep", 3)))
            size = sum(file.stat().st_size for file in max(saved.glob("step-*")).iterdir())
            shutil.rmtree(saved)
            theirs.append(with_lost_time(run_peer(args.python, script, *flags.split(), saved)))
            shutil.rmtree(saved)

    print(f"\n{f'a checkpoint of {size / MIB:.0f} MiB':52} {'takt':>9} {'PyTorch':>9}")
    for label, key in [
        ("until durable (safetensors and fsync)", "last_save_s"),
        ("training is blocked (async_save)", "blocked_s"),
        ("steps take longer in all (async_save)", "lost_s"),
    ]:
        takt, peer = median_of(ours, key), median_of(theirs, key)
        print(f"{label:52} {takt:7.3f} s {peer:7.3f} s  {verdict(takt < peer, 'less')}")


if __name__ == "__main__":
    main()
