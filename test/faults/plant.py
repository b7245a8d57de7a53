"""Plants each known fault in a copy of the sources. Its test must pass before and fail after."""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from known import FAULTS, Fault

ROOT = Path(__file__).resolve().parents[2]
COPY = ROOT / "build" / "faults"
FOLDERS = ["arena", "sched", "board", "io", "runtime", "test"]
LIMIT_S = 300


class NotShownError(Exception):
    """The test was not shown to catch its fault."""


def build(fault: Fault, jobs: int) -> list[str]:
    """The command that runs the fault's test."""
    if fault.suite.endswith(".py"):
        target, command = "build/host/takt", [sys.executable, f"test/{fault.suite}"]
    else:
        target = f"build/host/test/{fault.suite.removesuffix('.c')}"
        command = [target]
    # The caller's WERROR would refuse what a fault leaves unused.
    make = ["env", "-u", "MAKEFLAGS", "make", f"-j{jobs}", "WERROR=", target]
    result = subprocess.run(make, cwd=COPY, capture_output=True, text=True)
    if result.returncode != 0:
        raise NotShownError(f"it does not build:\n{result.stderr}")
    return [*command, fault.test]


def run_test(fault: Fault, jobs: int) -> subprocess.CompletedProcess[str]:
    command = ["timeout", "--signal=KILL", str(LIMIT_S), *build(fault, jobs)]
    return subprocess.run(
        command, cwd=COPY, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    )


def plant(fault: Fault, jobs: int) -> str | None:
    """What the test says of the fault, or None if this machine cannot run that test."""
    path = COPY / fault.source
    source = path.read_text()
    if source.count(fault.sound) != 1:
        raise NotShownError(f"{fault.source} no longer has `{fault.sound}` once; mend test/faults/known.py")
    before = run_test(fault, jobs)
    if before.returncode != 0:
        raise NotShownError(f"its test fails without it:\n{before.stdout}")
    if before.stdout.splitlines()[-1].startswith("0 passed"):
        return None
    path.write_text(source.replace(fault.sound, fault.faulty))
    try:
        after = run_test(fault, jobs)
    finally:
        path.write_text(source)
    if after.returncode == 0:
        raise NotShownError(f"{fault.test} in test/{fault.suite} does not notice")
    return after.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("words", nargs="*", help="only the faults with one of these in their story or test")
    given = parser.parse_args()
    for folder in FOLDERS:
        shutil.rmtree(COPY / folder, ignore_errors=True)
        shutil.copytree(ROOT / folder, COPY / folder)
    shutil.copy2(ROOT / "Makefile", COPY)
    # An object of the last planted fault is newer than its source, now that that is copied anew.
    shutil.rmtree(COPY / "build", ignore_errors=True)

    passed = failed = skipped = 0
    with (COPY / "log").open("w") as log:
        for fault in FAULTS:
            if given.words and not any(word in f"{fault.story} {fault.test}" for word in given.words):
                continue
            try:
                said = plant(fault, given.jobs)
            except NotShownError as reason:
                failed += 1
                print(f"FAIL {fault.story}: {reason}", flush=True)
                continue
            passed += said is not None
            skipped += said is None
            print(f"{'skip' if said is None else 'ok  '} {fault.story}", flush=True)
            print(f"== {fault.story}\n{said or ''}", file=log, flush=True)
    print(f"What each test said is in {COPY.relative_to(ROOT)}/log")
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    sys.exit(failed > 0 or passed == 0)


if __name__ == "__main__":
    main()
