"""--dp 2 on two cores, beside two independent runs of one core each that share out the same batch."""

import json
import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from measuring import BENCHMARK, MIB, argument_parser, output_of, run_takt, verdict, workplace


def main() -> None:
    parser = argument_parser(__doc__, rounds=5)
    args = parser.parse_args()
    flags = f"{BENCHMARK} --steps 6 --threads 1 {args.shape}"
    words = flags.split()
    microbatches = int(dict(pairwise(words))["--microbatches"])
    with workplace(args, flags), ThreadPoolExecutor(2) as pool:
        first, *_, second = 2 * sorted(os.sched_getaffinity(0))
        alone = f"{flags} --microbatches {microbatches // 2} --cores"
        apart, together = [], []
        for _ in range(args.rounds):
            runs = pool.map(lambda core: run_takt(args, alone, core), [first, second])
            apart.append(sum(run["tokens_per_s"] for run in runs))
            together.append(run_takt(args, f"{flags} --dp 2 --cores {first}:{second}")["tokens_per_s"])
        ratios = [a / b for a, b in zip(together, apart, strict=True)]
        ratio = statistics.median(ratios)
        plans = [json.loads(output_of(args.takt, "plan", "--json", *words, "--dp", dp)) for dp in (1, 2)]
        whole, half = (plan["ranks"][0]["purpose_bytes"]["optimizer"] for plan in plans)

        print(
            f"\ntwo runs   {statistics.median(apart):7.0f} tokens/s, {whole / MIB:.1f} MiB of optimizer each"
        )
        print(
            f"--dp 2     {statistics.median(together):7.0f} tokens/s, {half / MIB:.1f} MiB of optimizer each"
        )
        print(f"speed      {ratio:.2f}, from {min(ratios):.2f} to {max(ratios):.2f}", end=" ")
        print(verdict(ratio >= 0.9, "at least 0.9"))
        print(f"optimizer  {half / whole:.3f} {verdict(2 * half <= whole, 'half')}")


if __name__ == "__main__":
    main()
