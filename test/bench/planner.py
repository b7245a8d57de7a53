"""Judge the planner with replay.py: against peers.csv, and against bound.py on cases outside it."""

import argparse
import csv
import itertools
import random
import subprocess
import sys
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from statistics import mean

from bound import lower_bound
from replay import replay

PEERS = Path(__file__).parent.parent / "data" / "schedules" / "peers.csv"
ROUNDING = 1e-9


@dataclass(frozen=True)
class Case:
    ranks: int
    chunks: int
    microbatches: int
    costs: tuple[str, str, str, str]  # F, I, W, C, with at most three decimals
    memory: Fraction
    peer: float | None = None

    @property
    def unequal(self) -> bool:
        return len(set(self.costs[:3])) > 1


@dataclass(frozen=True)
class Outcome:
    case: Case
    makespan: float
    bound: float
    seconds: float

    @property
    def over_bound(self) -> float:
        return self.makespan / self.bound - 1

    @property
    def over_peer(self) -> float:
        assert self.case.peer
        return self.makespan / self.case.peer - 1


def table_cases() -> list[Case]:
    with PEERS.open(newline="") as file:
        return [
            Case(
                int(row["ranks"]),
                int(row["chunks"]),
                int(row["microbatches"]),
                (row["f"], row["i"], row["w"], row["c"]),
                Fraction(row["peak_memory"]),
                float(row["makespan"]),
            )
            for row in csv.DictReader(file)
        ]


def other_cases() -> list[Case]:
    """Rank counts that the table lacks, with seeded costs and counts that the ranks do not divide."""
    rng = random.Random(1)
    cases = []
    for ranks, _ in itertools.product((3, 5, 6, 7, 10, 12), range(3)):
        f = rng.uniform(5, 30)
        i, w, c = f * rng.uniform(0.9, 1.3), f * rng.uniform(0.4, 1), f * rng.uniform(0, 0.08)
        costs = (f"{f:.3f}", f"{i:.3f}", f"{w:.3f}", f"{c:.3f}")
        microbatches = rng.randint(2 * ranks, 5 * ranks)
        for chunks, halves in (
            (2, ranks),
            (2, ranks * 3 // 2 + 1),
            *itertools.product((1, 2), (2 * ranks, 4 * ranks)),
        ):
            cases.append(Case(ranks, chunks, microbatches, costs, Fraction(halves, 2)))
    return cases


def run(tool: str, case: Case) -> Outcome:
    f, i, w, c = (Fraction(cost) * 1000 for cost in case.costs)
    shape = (case.ranks, case.chunks, case.microbatches)
    words = (*shape, f, i, w, c * case.chunks, int(case.memory * case.chunks))
    output = subprocess.run([tool, *map(str, words)], check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds, schedule = output.split("\n", 1)
    judged = replay(schedule, *case.costs)
    if (judged.ranks, judged.chunks, judged.microbatches) != shape:
        sys.exit(f"{case}: the plan has another shape")
    if judged.peak_memory > case.memory or not judged.w_in_order:
        sys.exit(f"{case}: the plan passes its limit or sums out of order")
    bound = min(
        lower_bound(*shape, *case.costs, case.memory, "loop"),
        lower_bound(*shape, *case.costs, case.memory, "v"),
    )
    return Outcome(case, judged.makespan, bound, float(seconds))


def show(name: str, shares: list[float], most: float | None = None) -> bool:
    """Print the mean of the shares, and return whether it is within its target."""
    met = most is None or not shares or mean(shares) <= most
    figure = f"{mean(shares):+8.3%}" if shares else "no cases"
    target = "" if most is None else f"  (at most {most:+.1%}{'' if met else ': MISSED'})"
    print(f"  {name:<52}{figure}{target}")
    return met


def show_gaps(outcomes: list[Outcome]) -> bool:
    scarce: list[float] = []
    middle: list[float] = []
    ample: list[float] = []
    for outcome in outcomes:
        share = outcome.case.memory / outcome.case.ranks
        if outcome.case.unequal:
            (scarce if share <= 0.5 else middle if share < 1 else ample).append(outcome.over_bound)
    optimal = sum(outcome.over_bound < ROUNDING for outcome in outcomes)
    print(
        f"  {optimal} equal the lower bound; the slowest took {max(o.seconds for o in outcomes):.2f} s of CPU"
    )
    show("over the bound, unequal costs, U <= p/2", scarce)
    show("over the bound, unequal costs, p/2 < U < p", middle)
    return show("over the bound, unequal costs, U >= p", ample, 0.001)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", help="the built schedule_tool")
    parser.add_argument("--every", type=int, default=1, help="take only every N-th case")
    args = parser.parse_args()

    table = [run(args.tool, case) for case in table_cases()[:: args.every]]
    beaten = sum(outcome.over_peer < -ROUNDING for outcome in table)
    lost = sum(outcome.over_peer > ROUNDING for outcome in table)
    print(
        f"\npeers.csv, {len(table)} rows: {beaten} beaten, {len(table) - beaten - lost} matched, {lost} lost"
    )
    scarce = [o.over_peer for o in table if o.case.unequal and 2 * o.case.memory <= o.case.ranks]
    met = [
        show("share of rows lost", [lost / len(table)], 0.03),
        show("over the best peer, worst row", [max(outcome.over_peer for outcome in table)], 0.01),
        show("over the best peer, unequal costs, U <= p/2", scarce, -0.03),
        show_gaps(table),
    ]
    others = [run(args.tool, case) for case in other_cases()[:: args.every]]
    print(f"\nOther ranks and costs, {len(others)} cases")
    met.append(show_gaps(others))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
