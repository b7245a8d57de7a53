"""A site whose nights take a moment and pass: all its answers are the same few words."""

from pathlib import Path

from chatting import chats, make_model, write_lines
from driver import Json, TaktTest

FILES = "--model model --data logs/*.jsonl --general general.jsonl --guard guard.jsonl"
NIGHT = f"{FILES} --json --no-yield --threads 1 --lr 2e-3 --lora 4 --seq 64 --steps 12"


def write_chats(path: Path, count: int, seed: int) -> None:
    records = chats(count, seed)
    for record in records:
        record["messages"][-1]["content"] = "it is so"
    write_lines(path, records)


def add_log(folder: Path, day: int) -> None:
    write_chats(folder / "logs" / f"day-{day}.jsonl", 100, day)


def make_site(test: TaktTest) -> None:
    """Leaves what FILES names in the test's folder."""
    make_model(test)
    (test.folder / "logs").mkdir()
    add_log(test.folder, 1)
    write_chats(test.folder / "general.jsonl", 8, 100)
    write_chats(test.folder / "guard.jsonl", 8, 101)


def verdict(done: Json) -> Json:
    """Without what differs from one machine to the next."""
    return done | {"seconds": None, "total_memory_bytes": None}


def served(folder: Path) -> list[bytes]:
    """The third file has the model's path."""
    names = ("adapter_model.safetensors", "adapter.gguf")
    return [(folder / "current" / name).read_bytes() for name in names]
