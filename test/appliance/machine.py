"""An emulated machine with no network, and NVMe drives that are image files."""

import os
import select
import struct
import subprocess
import time
from pathlib import Path

MIB = 1 << 20
BLOCK_BYTES = 4096
# The first drive's partitions, as offset and size: a filesystem, and raw space to swap to.
DATA = (1 * MIB, 32 * MIB)
SWAP = (33 * MIB, 15 * MIB)
EMULATOR, CONSOLE = {
    "amd64": ("qemu-system-x86_64 -M q35 -cpu max", "ttyS0"),
    "arm64": ("qemu-system-aarch64 -M virt -cpu neoverse-n1", "ttyAMA0"),
}[os.environ.get("TAKT_GUEST", "amd64")]
QEMU = f"""{EMULATOR} -accel tcg -smp 2 -m 512 -nodefaults -nic none
    -display none -serial stdio -no-reboot -device nvme,id=nvme,serial=takt"""
LIMIT_S = 900
TOOLS = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}


class Drive:
    """With an MBR for the two partitions, of which the first has an empty ext4."""

    def __init__(self, path: Path) -> None:
        self.path = path
        table = b"".join(
            struct.pack("<4xB3xII", 0x83, offset // BLOCK_BYTES, size // BLOCK_BYTES)
            for offset, size in (DATA, SWAP)
        )
        path.write_bytes(bytes(446) + table.ljust(64, b"\0") + b"\x55\xaa")
        os.truncate(path, sum(SWAP))
        self.format(DATA)

    def tool(self, *command: str) -> None:
        done = subprocess.run(command, cwd=self.path.parent, env=TOOLS, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"

    def format(self, partition: tuple[int, int], content: Path | None = None) -> None:
        offset, size = partition
        options = f"-qF -t ext4 -b {BLOCK_BYTES} -E offset={offset},nodiscard".split()
        options += ["-d", str(content)] if content else []
        self.tool("mke2fs", *options, self.path.name, str(size // BLOCK_BYTES))

    def read(self, partition: tuple[int, int]) -> bytes:
        return self.path.read_bytes()[partition[0] : sum(partition)]

    def check_filesystem(self) -> None:
        self.tool("e2fsck", "-fn", f"{self.path.name}?offset={DATA[0]}")

    def copy_out(self, folder: str) -> None:
        """From the filesystem to beside the image."""
        self.tool("debugfs", "-R", f"rdump {folder} .", f"{self.path.name}?offset={DATA[0]}")


class Machine:
    """Boots at once. QEMU ends when the guest powers off or asks to reboot."""

    def __init__(self, kernel: Path, initramfs: Path, *drives: Drive) -> None:
        command = [*QEMU.split(), "-kernel", str(kernel), "-initrd", str(initramfs)]
        command += ["-append", f"console={CONSOLE} loglevel=3 panic=-1 no_timer_check"]
        sizes = f"logical_block_size={BLOCK_BYTES},physical_block_size={BLOCK_BYTES}"
        for number, drive in enumerate(drives, 1):
            command += ["-drive", f"file={drive.path.name},format=raw,if=none,id=drive{number}"]
            command += ["-device", f"nvme-ns,drive=drive{number},nsid={number},{sizes}"]
        self.console = ""
        self.deadline = time.monotonic() + LIMIT_S
        self.qemu = subprocess.Popen(
            command,
            cwd=drives[0].path.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def read(self) -> bool:
        assert self.qemu.stdout
        ready, _, _ = select.select([self.qemu.stdout], [], [], max(0, self.deadline - time.monotonic()))
        assert ready, f"the machine still runs after {LIMIT_S} s:\n{self.console}"
        more = os.read(self.qemu.stdout.fileno(), 4096)
        self.console += more.decode(errors="replace").replace("\r", "")
        return bool(more)

    def wait_for(self, words: str) -> None:
        while words not in self.console:
            assert self.read(), f"the machine ended without saying {words!r}:\n{self.console}"

    def type_line(self, line: str) -> None:
        assert self.qemu.stdin
        os.write(self.qemu.stdin.fileno(), f"{line}\n".encode())

    def finish(self) -> str:
        while self.read():
            pass
        assert self.qemu.wait() == 0, self.console
        return self.console

    def kill(self) -> str:
        """The guest's page cache is lost, and nothing is unmounted."""
        self.qemu.kill()
        with self.qemu:
            return self.console
