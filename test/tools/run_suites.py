"""Runs test suites side by side, each with a time limit, and adds up their last lines."""

import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

TOTALS = re.compile(r"^(\d+) passed, (\d+) failed, (\d+) skipped$", re.MULTILINE)


@dataclass
class Outcome:
    passed: int
    failed: int
    skipped: int
    report: str


def run_suite(path: str, limit: float, running: set[int]) -> Outcome:
    start = time.monotonic()
    with subprocess.Popen(
        [sys.executable, path] if path.endswith(".py") else [path],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        running.add(process.pid)
        try:
            output, _ = process.communicate(timeout=limit)
            ending = f"exit status {process.returncode}"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, _ = process.communicate()
            ending = f"killed at the limit of {limit:g} s"
        running.discard(process.pid)

    text = output.decode(errors="replace")
    totals = TOTALS.findall(text)
    passed, failed, skipped = map(int, totals[-1]) if totals else (0, 1, 0)
    # A crash or a sanitizer's report after the totals fails the suite too.
    failed = max(failed, int(process.returncode != 0))
    report = f"{'FAIL' if failed else 'ok  '} {path}: {passed} in {time.monotonic() - start:.1f} s"
    if failed:
        details = [line for line in TOTALS.sub("", text).splitlines() if not line.startswith("ok  ")]
        details.append(ending)
    else:
        details = [line for line in text.splitlines() if line.lstrip().startswith("skip")]
    return Outcome(passed, failed, skipped, "\n     ".join([report, *details]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--limit", type=float, required=True, help="seconds for each suite")
    args = parser.parse_args()

    passed = failed = skipped = 0
    running: set[int] = set()
    pool = ThreadPoolExecutor(args.jobs)
    try:
        for future in as_completed([pool.submit(run_suite, s, args.limit, running) for s in args.suites]):
            outcome = future.result()
            print(outcome.report, flush=True)
            passed += outcome.passed
            failed += outcome.failed
            skipped += outcome.skipped
    finally:
        # Suites have sessions of their own, which Ctrl-C does not reach.
        pool.shutdown(wait=False, cancel_futures=True)
        for group in list(running):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, signal.SIGKILL)
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    return int(failed > 0 or passed == 0)


if __name__ == "__main__":
    sys.exit(main())
