"""A run's history and its event files. tensorboard_check.py has TensorBoard itself read those."""

import shutil
import struct
from collections.abc import Iterator
from pathlib import Path

import histories
from driver import DATA, TEXT
from harness import main
from histories import KEPT, OTHER_RATE, RUN, Scalars


def masked_crc(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def fields(message: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each field's number, and its value as a count or as bytes."""
    stream = iter(message)
    for key in stream:
        count, shift = {1: 8, 5: 4}.get(key % 8, 0), 0
        while key % 8 in (0, 2):
            byte = next(stream)
            count, shift = count | byte % 128 << shift, shift + 7
            if byte < 128:
                break
        yield key // 8, count, bytes(next(stream) for _ in range(count if key % 8 else 0))


def events(data: bytes) -> Iterator[bytes]:
    while masked_crc(data[:8]) == data[8:12]:
        end = 12 + int.from_bytes(data[:8], "little")
        if masked_crc(data[12:end]) != data[end : end + 4]:
            return
        yield data[12:end]
        data = data[end + 4 :]


class History(histories.Histories):
    def read_events(self, folder: Path) -> Scalars:
        self.assertEqual(masked_crc(bytes(8)).hex(), "29039807")  # as in an empty TFRecord
        scalars: Scalars = {}
        for event in (event for path in sorted(folder.iterdir()) for event in events(path.read_bytes())):
            parts = {number: (count, value) for number, count, value in fields(event)}
            step = parts[2][0]
            if 7 in parts:
                scalars = {
                    tag: [point for point in points if point[0] < step] for tag, points in scalars.items()
                }
            for _, _, value in fields(parts.get(5, (0, b""))[1]):
                (_, _, tag), (_, _, number) = fields(value)
                scalars.setdefault(tag.decode(), []).append((step, *struct.unpack("<f", number)))
        return scalars

    def test_a_start_says_what_the_run_was_given(self) -> None:
        self.go("--steps 5 --pp 2 --lr 0.004")
        (start,) = self.records("start")
        self.assertEqual((start["data"], start["pp"], start["recipe"]["--lr"]), (str(TEXT), 2, "0.004"))
        self.assertEqual(start["memory"]["optimizer state"], 2 * start["memory"]["weights"])

    def test_a_branch_whose_history_is_gone_has_a_gap_and_no_steps_of_another(self) -> None:
        first = self.go("--steps 20").steps
        self.go("--resume-step 5 --steps 15", OTHER_RATE)
        (self.folder / "saved" / "takt-history.former.jsonl").unlink()
        steps = first[:5] + self.go("--resume-step 20 --steps 25").steps
        self.check_history(steps)
        self.check_events(steps)

    def test_a_run_of_the_last_release_gets_a_history_from_where_it_is(self) -> None:
        shutil.copytree(DATA / "checkpoint-v1" / "saved", self.folder / "saved")
        steps = self.train(
            "--checkpoint-dir saved --resume --more-steps 2 --allow-change data --data", TEXT
        ).steps
        self.assertEqual([line["step"] for line in self.records("step")], [line["step"] for line in steps])

    def test_a_history_that_reaches_its_limit_is_thinned(self) -> None:
        steps = self.go("--steps 5").steps
        path = self.folder / "saved" / "takt-history.jsonl"
        *lines, last = path.read_text().splitlines(keepends=True)
        path.write_text("".join(lines) + last.replace("}", " " * 5000 + "}") * 3400)
        steps += self.go("--resume --steps 10").steps
        self.assertLess(path.stat().st_size, 9 << 20)
        self.check_history(steps)

    def test_a_sealed_run_writes_both(self) -> None:
        result = self.start("train --json", RUN, KEPT, "--tensorboard events --steps 5 --seal").finish()
        if "--seal-without" in result.err:
            self.skipTest("this machine lacks a part of the seal")
        self.check(self.succeeded(result).steps)

    def test_a_folder_that_cannot_take_events_is_refused_before_the_first_step(self) -> None:
        result = self.refused(("train --json", RUN, "--tensorboard", TEXT), TEXT.name, "--tensorboard")
        self.assertEqual(result.out, "")


if __name__ == "__main__":
    main()
