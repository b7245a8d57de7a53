"""Folders with made-up histories and nights, at the edges of what a page must show."""

import json
import math
import random
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
TIME = 1709251140  # 29 February 2024, 23:59 UTC
MARKUP = "</p></title><script>document.title='ran'</script><img src=x onerror=alert(1)> &amp; \"'"
STEERING = "a\u202eb\u2066c\x1b[31m\x07"
TEXTS = [MARKUP, STEERING, "W" * 9000, "\n" * 300 + "end", "Z" + "\u0301" * 300, "שלום, 世界 👩‍👩‍👧"]


def write_lines(path: Path, lines: Iterable[Json]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)


def history(steps: Iterable[int], loss: Callable[[int], float | None], evaluated: int = 0) -> Iterable[Json]:
    memory = {"weights": 3 << 30, "activations": 1 << 29, MARKUP: 5 << 20, "plan": 9000}
    start = {"event": "start", "step": 0, "time": TIME, "dp": 2, "pp": 2, "sp": 1, "tp": 1, "threads": 8}
    yield start | {
        "memory": memory,
        "recipe": {"--lr": "3e-4"},
        "isa": "neon",
        "data": MARKUP,
        "model": "m" * 900,
    }
    noise = random.Random(1)
    for step in steps:
        value = loss(step)
        line = {"step": step, "time": TIME, "loss": value and value * noise.uniform(0.9, 1.1), "tokens": 4096}
        rate = 3e-4 * min(step / 20, 1) * 1e5 / (1e5 + step)
        yield line | {"event": "step", "grad_norm": 1, "lr": rate, "seconds": noise.uniform(0.3, 0.33)}
        if evaluated and step % evaluated == 0:
            yield line | {"event": "eval", "loss": value and value * 1.1}


def falling(step: int) -> float:
    return 1.5 + 8 / math.sqrt(step)


def night(number: int, reason: str, **changes: Any) -> Json:
    trains = reason in ("better", "not_better", "forgot", "stopped")
    result: Json = {"reason": reason, "version": number // 2, "examples": 120 * number, "new_examples": 120}
    result |= {"held_out_examples": 12, "skipped_examples": number % 3, "seconds": 4000.0 / number}
    if trains:
        after = 3.1 if reason == "not_better" else 0.4 + number % 5 / 10
        result |= {"loss_before": 2.5, "loss_after": after, "steps": 60, "last_step": 60}
        result |= {
            "guard_frozen": 1.5,
            "guard_before": 1.5,
            "guard_after": 2.7 if reason == "forgot" else 1.55,
        }
    line = {"night": number, "time": TIME + 86400 * number, "result": result | changes}
    return line | ({"work": f"{number:016x}"} if trains else {})


def make(parent: Path, long_steps: int) -> dict[str, Path]:
    runs = {
        "no-step": history([], falling),
        "one-step": history([1], falling),
        "flat": history(range(1, 4), lambda _: 0),
        "short": history(range(1, 151), falling, 25),
        "overfit": history(range(1, 901), lambda step: falling(step) + (step / 700) ** 2, 10),
        "skips": history(range(1, 301), lambda step: None if step % 70 < 2 else falling(step)),
        "diverged": history(range(1, 41), lambda step: 9.0**step if step < 40 else None),
        "no-number": history(range(1, 4), lambda _: None, 1),
        "late": history(range(123456780, 123456900), lambda step: -2e-7 * (1 + step % 7)),
        "long": history(range(1, long_steps + 1), falling, long_steps // 20),
    }
    for name, lines in runs.items():
        write_lines(parent / name / "takt-history.jsonl", lines)
    quotes = [{"prompt": text, "answer": text, "before": 3, "after": i} for i, text in enumerate(TEXTS)]
    reasons = ["too_few", "better", "not_better", "stopped", "better", "forgot"] * 7
    nights = {reason: [night(1, reason)] for reason in [*reasons, "nothing_new", "of a later release"]}
    nights["ruined"] = [night(1, "not_better", loss_after=None, guard_after=None)]
    nights["many"] = [night(i + 1, reason) for i, reason in enumerate(reasons)]
    nights["many"][-1] |= {"changed": quotes, "forgotten": [quotes[0] | {"after": None}]}
    for name, nights_so_far in nights.items():
        write_lines(parent / name / "nights.jsonl", nights_so_far)
        if "work" in nights_so_far[-1]:
            write_lines(parent / name / "run" / "takt-history.jsonl", history(range(1, 61), falling))
    return {name: parent / name for name in [*runs, *nights]}
