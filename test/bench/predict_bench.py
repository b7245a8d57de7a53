"""The step time that a plan predicts from `takt profile`, beside the measured one, on two ranks."""

import statistics

from measuring import BENCHMARK, Json, argument_parser, median_of, output_of, run_takt, verdict, workplace

LAYOUTS = [
    "--schedule gpipe",
    "--schedule 1f1b",
    "--schedule 1f1b --recompute full",
    "--schedule interleaved --recompute advance",
    "--schedule zb-v",
    "--schedule auto",
]


def main() -> None:
    args = argument_parser(__doc__, rounds=3).parse_args()
    flags = f"{BENCHMARK} --pp 2 --steps 4 {args.shape}"
    runs: dict[str, list[Json]] = {layout: [] for layout in LAYOUTS}
    with workplace(args, flags) as folder:
        costs = folder / "costs.json"
        for _ in range(args.rounds):
            # One profile serves all layouts, so none is predicted from a run of itself alone.
            costs.write_text(output_of(args.takt, "profile", *flags.split()))
            for layout in LAYOUTS:
                runs[layout].append(run_takt(args, f"{flags} {layout} --costs", costs))

    print(f"\n{'':44} {'predicted':>10} {'measured':>10} {'error':>7}")
    errors = []
    for layout in LAYOUTS:
        predicted = median_of(runs[layout], "predicted_step_s")
        measured = statistics.median(statistics.median(run["step_s"][1:]) for run in runs[layout])
        errors.append(predicted / measured - 1)
        print(f"{layout:44} {predicted:8.3f} s {measured:8.3f} s {errors[-1]:+7.1%}")
    worst = max(map(abs, errors))
    print(f"\nthe largest error is {worst:.1%} {verdict(worst <= 0.07, 'within 7%')}")


if __name__ == "__main__":
    main()
