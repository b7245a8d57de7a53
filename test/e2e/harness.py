"""What every Python suite shares: a folder for each test, and the report that run_suites.py reads.
Run a suite from the root of the checkout; an argument runs only the tests whose names contain it."""

import shutil
import sys
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class FolderTest(unittest.TestCase):
    """Gives each test an empty self.folder under build/."""

    def setUp(self) -> None:
        parent = ROOT / "build" / "tmp"
        parent.mkdir(parents=True, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix="test-", dir=parent))
        self.addCleanup(shutil.rmtree, self.folder)


def main() -> None:
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{word}*" for word in sys.argv[1:]] or None
    passed = failed = skipped = 0
    for group in loader.loadTestsFromModule(sys.modules["__main__"]):
        assert isinstance(group, unittest.TestSuite)
        for test in group:
            assert isinstance(test, unittest.TestCase)
            name = test.id().rpartition(".")[2]
            result = unittest.TestResult()
            start = time.monotonic()
            test.run(result)
            if not result.wasSuccessful():
                failed += 1
                faults = result.errors + result.failures
                for case, trace in faults[:3]:
                    print(f"FAIL {case}\n{trace}")
                if len(faults) > 3:
                    print(f"    and {len(faults) - 3} more of its cases")
                print(f"    replay: python3 {sys.argv[0]} {name}")
            elif result.skipped:
                skipped += 1
                print(f"skip {name}: {result.skipped[0][1]}")
            else:
                passed += 1
                print(f"ok   {name} ({time.monotonic() - start:.1f} s)")
            sys.stdout.flush()
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    sys.exit(failed > 0 or passed + skipped == 0)
