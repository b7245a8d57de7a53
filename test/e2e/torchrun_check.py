"""The real torchrun, of the Python that runs this. `make test-torchrun` runs it."""

import os
import signal
import socket
import sys

from harness import main
from launching import LaunchTest


def torchrun(ranks: int) -> list[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = f"--no-python --nproc-per-node {ranks} --master-addr 127.0.0.1 --master-port {port}"
    return [sys.executable, "-m", "torch.distributed.run", *flags.split()]


class Torchrun(LaunchTest):
    def test_it_gives_the_bits_of_the_own_launcher(self) -> None:
        self.matches_own_launcher(torchrun(8), "--dp 2 --pp 2 --tp 2 --steps 5")

    def test_a_signal_to_it_saves(self) -> None:
        process = self.start_endless(torchrun(2), "--sp 2 --checkpoint-dir saved")
        os.kill(process.pid, signal.SIGTERM)
        self.assertEqual([process.finish().done["steps"]], self.whole_steps())

    def test_a_stopped_rank_is_named_in_time(self) -> None:
        process = self.start_endless(torchrun(2), "--dp 2 --timeout 2")
        self.harm_rank(1, signal.SIGSTOP, 4)
        self.failed(process.finish(), 1, "rank 1 has been silent")

    def test_no_rank_outlives_it(self) -> None:
        process = self.start_endless(torchrun(2), "--dp 2")
        self.all_end_within(2, lambda: os.kill(process.pid, signal.SIGKILL))


if __name__ == "__main__":
    main()
