"""A build with MPI=1 under the real mpirun, which MPIRUN may name. `make test-mpi` runs it."""

import os
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

from driver import LIMIT_S, Process, wait_until
from harness import main
from launching import RUN, LaunchTest

MPIRUN = os.environ.get("MPIRUN") or "mpirun"
IS_MPICH = "HYDRA" in subprocess.run([MPIRUN, "--version"], capture_output=True, text=True, check=True).stdout


def mpirun(ranks: int) -> list[str]:
    """Keeps to this machine's memory and its loopback."""
    options = (
        "-genv UCX_TLS self,sm -localhost 127.0.0.1"
        if IS_MPICH
        else "--allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader "
        "--mca oob_tcp_if_include lo"
    )
    return [MPIRUN, *options.split(), "-n", str(ranks)]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def is_up(state: Path) -> bool:
    return state.read_text() == "up\n"


class MpiTest(LaunchTest):
    def setUp(self) -> None:
        super().setUp()
        # Open MPI leaves these files behind when mpirun is killed.
        for setting in ["orte_tmpdir_base", "btl_vader_backing_directory"]:
            os.environ[f"OMPI_MCA_{setting}"] = str(self.folder)

    def stopped_naming(self, process: Process, *names: str) -> None:
        """The status is mpirun's, which may be that of a rank that it killed."""
        result = process.finish()
        self.assertNotEqual(result.status, 0, result)
        self.failed(result, result.status, *names)


class OneMachine(MpiTest):
    def test_sums_have_the_bits_of_shared_memory(self) -> None:
        self.matches_own_launcher(mpirun(8), "--dp 2 --sp 2 --tp 2 --steps 3")
        self.matches_own_launcher(mpirun(6), "--dp 3 --pp 2 --microbatches 6 --tied --steps 3")

    def test_messages_of_many_pieces(self) -> None:
        self.matches_own_launcher(
            mpirun(4), "--dp 2 --pp 2 --hidden 512 --ffn 1400 --micro-batch 9 --steps 2"
        )

    def test_bad_input_is_one_message(self) -> None:
        self.failed(self.start("train", RUN, "--pp 2", under=mpirun(3)).finish(), 2, "3 ranks", "make 2")

    def test_one_rank_s_failure_reaches_the_rank_that_reports(self) -> None:
        (self.folder / "drive1").touch()
        flags = "--pp 3 --swap optimizer --swap-dir drive{rank}"
        self.failed(self.start("train", RUN, flags, under=mpirun(3)).finish(), 2, "drive1")

    def test_a_signal_saves_and_shared_memory_resumes(self) -> None:
        process = self.start_endless(mpirun(2), "--tp 2 --checkpoint-dir saved")
        os.kill(self.living_ranks()[1], signal.SIGTERM)
        done = self.succeeded(process.finish()).done
        resumed = self.train(RUN, "--dp 2 --checkpoint-dir saved --resume --steps", done["steps"]).done
        self.assertEqual((resumed["resumed_step"], resumed["digest"]), (done["steps"], done["digest"]))

    def test_a_busy_rank_is_not_silent(self) -> None:
        flags = "--pp 2 --hidden 512 --seq 512 --microbatches 1 --isa portable --steps 1 --timeout 1"
        result = self.succeeded(
            self.start("train --json", RUN, flags, "--micro-batch 6", under=mpirun(2)).finish()
        )
        if result.done["train_s"] < 2:
            self.skipTest("this machine took the step within the timeout")

    def test_waiting_takes_little_of_a_core(self) -> None:
        self.start_endless(mpirun(2), "--dp 2")
        ranks = self.living_ranks()
        os.kill(ranks[1], signal.SIGSTOP)
        before = cpu_seconds(ranks[0])
        time.sleep(2)
        self.assertLess(cpu_seconds(ranks[0]) - before, 0.2)
        self.harm_rank(1, signal.SIGKILL, LIMIT_S)

    def test_a_killed_rank_stops_all_within_two_seconds(self) -> None:
        for rank in [0, 2]:
            process = self.start_endless(mpirun(3), "--pp 3")
            self.harm_rank(rank, signal.SIGKILL, 2)
            if IS_MPICH:  # which kills the other ranks before they can speak
                self.assertNotEqual(process.finish().status, 0)
            else:
                self.stopped_naming(process, f"rank {rank}", "the job")

    def test_a_stopped_rank_is_named_within_the_timeout_and_two_seconds(self) -> None:
        for rank in [0, 2]:
            process = self.start_endless(mpirun(4), "--dp 2 --pp 2 --timeout 2")
            self.harm_rank(rank, signal.SIGSTOP, 4)
            self.stopped_naming(process, f"rank {rank} has been silent", "the job")

    def test_no_rank_outlives_mpirun(self) -> None:
        process = self.start_endless(mpirun(2), "--dp 2")
        self.all_end_within(2, lambda: os.kill(process.pid, signal.SIGKILL))


class TwoMachines(MpiTest):
    """Each machine is a namespace of its own, held by a process. One cable joins them, and nothing else."""

    ADDRESSES = ("192.0.2.1", "192.0.2.2")

    def make_machine(self, name: str) -> list[str]:
        """Gives the prefix of a command that runs there."""
        # MPI may look for its devices in /sys, which shows those of whoever mounted it.
        script = f"hostname {name} && mount -t sysfs sysfs /sys && echo ready && exec cat"
        command = ["unshare", "--net", "--uts", "--mount", "sh", "-c", script]
        holder = subprocess.Popen(
            command, cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        self.addCleanup(holder.communicate)
        assert holder.stdout
        if not holder.stdout.readline():
            self.skipTest("making a network namespace is not permitted")
        return ["nsenter", "--net", "--uts", "--mount", "--wd", "--target", str(holder.pid)]

    def setUp(self) -> None:
        super().setUp()
        self.near, self.far = self.make_machine("near"), self.make_machine("far")
        cable = f"ip link add cable type veth peer name cable netns {self.far[-1]}"
        if subprocess.run([*self.near, *cable.split()], check=False).returncode != 0:
            self.skipTest("this kernel makes no veth devices")
        for machine, address in zip([self.near, self.far], self.ADDRESSES, strict=True):
            script = f"ip address add {address}/24 dev cable && ip link set cable up && ip link set lo up"
            subprocess.run([*machine, "sh", "-c", script], check=True)
        for machine in [self.near, self.far]:
            state = Path(f"/proc/{machine[-1]}/root/sys/class/net/cable/operstate")
            self.assertTrue(wait_until(partial(is_up, state), 10))
        # It stands in for ssh, and takes the same arguments.
        agent = self.folder / "agent"
        agent.write_text(
            f'#!/bin/sh\nwhile [ "${{1#-}}" != "$1" ]; do shift; done\nshift\n'
            f'exec {" ".join(self.far)} sh -c "$*"\n'
        )
        agent.chmod(0o755)
        options = (
            f"-launcher ssh -launcher-exec {agent} -iface cable -genv UCX_TLS self,tcp -hosts"
            if IS_MPICH
            else f"--allow-run-as-root --mca plm_rsh_agent {agent} --mca pml ob1 --mca btl self,tcp "
            "--mca rtc ^hwloc --bind-to none --host"
        )
        hosts = ",".join(f"{address}:2" for address in self.ADDRESSES)
        self.mpirun = [*self.near, MPIRUN, *options.split(), hosts, "-n", "4"]

    def test_a_run_across_both_has_the_same_bits(self) -> None:
        self.matches_own_launcher(self.mpirun, "--dp 2 --pp 2 --steps 5")

    def test_cutting_the_cable_stops_both_sides_in_time(self) -> None:
        process = self.start_endless(self.mpirun, "--dp 2 --pp 2 --timeout 2")
        spaces = {os.readlink(f"/proc/{pid}/ns/net") for pid in self.living_ranks().values()}
        self.assertEqual(len(spaces), 2)
        cut = [*self.far, "ip", "link", "set", "cable", "down"]
        self.all_end_within(4, lambda: subprocess.run(cut, check=True))
        # mpirun itself waits for its far daemon until the cable is back.
        subprocess.run([*cut[:-1], "up"], check=True)
        result = process.finish()
        self.assertNotEqual(result.status, 0, result)
        self.assertRegex(result.err, r"takt: error: (rank [23] has been silent|MPI lost rank [23]).*the job")


if __name__ == "__main__":
    main()
