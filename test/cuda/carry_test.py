"""What `make carry` gathers is enough for a box that has no packages, and what happens without nvcc."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import validate
from runner import Runner

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))

from driver import SANITIZED, TAKT, TINY, flatten
from harness import ROOT, FolderTest, main

MOST_BYTES = 64 << 20
ROOMS = ("arena", "sched", "board", "io", "runtime", "test")
PACKAGES = ("liburing", "liburing.h", "libaio.h", "xxhash.h", "jsmn.h", "pcre2.h", "utf8proc.h", "CUnit")


class Carry(FolderTest):
    def call(self, *command, folder=ROOT, status=0, **variables):
        result = subprocess.run(
            command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=False
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout + result.stderr

    def carry(self):
        """The settings of the make that runs the tests hold here too, so nothing is compiled anew."""
        if SANITIZED:
            self.skipTest("a sanitizer's build is not carried")
        carried = self.folder / "build" / "carry"
        build = os.path.relpath(Path(TAKT).parent, ROOT)
        self.call("make", "carry", f"CARRY={carried}", f"BUILD={build}")
        return carried

    def test_the_programs_fit_and_need_only_libc_and_nvidias_libraries(self):
        carried = self.carry()
        trees = [carried, ROOT / "docs", *(ROOT / room for room in ROOMS)]
        self.assertLess(sum(path.stat().st_size for tree in trees for path in tree.rglob("*")), MOST_BYTES)
        for program in ("takt", "check_kernels"):
            lines = self.call("readelf", "-d", carried / program).splitlines()
            needed = [line for line in lines if "(NEEDED)" in line]
            self.assertIn("libcublas", "".join(needed))
            for line in needed:
                self.assertRegex(line, r"\[(lib(c|m|dl|rt|pthread|cublas|nccl)\.so|ld-linux)")
        self.assertIn("io_uring_submit", self.call("nm", "--defined-only", carried / "takt"))
        self.assertIn("on the GPU", self.call(carried / "takt", "plan", *flatten(TINY), PATH=""))

    def test_a_toolchain_without_the_packages_takes_the_carried_ones(self):
        self.carry()
        for name in ("Makefile", *ROOMS):
            (self.folder / name).symlink_to(ROOT / name)
        bare = self.folder / "root/usr/include"
        bare.mkdir(parents=True)
        for header in Path("/usr/include").iterdir():
            if header.name not in PACKAGES:
                (bare / header.name).symlink_to(header)
        flags = f"CPPFLAGS=-isysroot {self.folder}/root"
        engine = "build/cuda/obj/io/disk/engine.o"
        make = ("make", "BOARD=cuda", "BUILD=build/cuda", flags, engine)
        self.assertNotIn("leaves them out", self.call(*make, folder=self.folder))
        self.assertRegex(self.call("nm", self.folder / engine), r"(?s)U io_setup.*U io_uring_")
        shutil.rmtree(self.folder / "build")
        self.assertIn("liburing-dev", self.call(*make, folder=self.folder, status=2))

    def test_libraries_that_lay_elsewhere_are_found_in_pytorchs_packages(self):
        packaged = self.folder / "nvidia" / "nccl" / "lib"
        packaged.mkdir(parents=True)
        (self.folder / "nvidia" / "__init__.py").touch()
        (self.folder / "main.c").write_text("int answer(void); int main(void) { return answer(); }")
        (self.folder / "answer.c").write_text("int answer(void) { return 0; }")
        self.call("cc", "-shared", "-fPIC", "answer.c", "-o", packaged / "libmock.so", folder=self.folder)
        self.call("cc", "main.c", f"-L{packaged}", "-lmock", "-o", "takt", folder=self.folder)
        self.call(self.folder / "takt", status=127)
        with mock.patch.dict(os.environ), mock.patch.object(sys, "path", [str(self.folder)]):
            validate.find_libraries(Runner(self.folder / "log", validate.LIMIT_S), self.folder / "takt")
            self.call(self.folder / "takt")

    def test_without_nvcc_the_tests_are_skipped_but_not_in_ci(self):
        for target in ("test-cuda", "lint-cuda"):
            make = ("make", "BOARD=host", "NVCC=no-such-nvcc", target)
            self.assertIn(f"skipped: {target} needs nvcc", self.call(*make, CI=""))
            self.assertIn("needs nvcc", self.call(*make, status=2, CI="true"))


if __name__ == "__main__":
    main()
