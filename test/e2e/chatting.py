"""A tiny model with a tokenizer, and made-up conversations for it."""

import json
import random
import shutil
from pathlib import Path

from driver import DATA, TEXT, Json, TaktTest

WORDS = TEXT.read_text().split()
SHAPE = "--layers 2 --hidden 16 --heads 2 --kv-heads 2 --ffn 24 --vocab 384"


def chats(count: int, seed: int = 0, exchanges: int = 1, words: int = 4) -> list[Json]:
    chance = random.Random(seed)

    def turn(role: str) -> Json:
        return {"role": role, "content": " ".join(chance.choices(WORDS, k=chance.randint(1, words)))}

    return [{"messages": [turn(role) for role in ("user", "assistant") * exchanges]} for _ in range(count)]


def write_lines(path: Path, records: list[Json], mode: str = "w") -> None:
    with path.open(mode) as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def make_model(test: TaktTest) -> None:
    """Leaves `model` and `chats.jsonl` in the test's folder."""
    test.train(SHAPE, "--lr 3e-2 --steps 5 --threads 1 --checkpoint-dir made --data", TEXT)
    test.takt("export made model")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(DATA / "chat" / name, test.folder / "model")
    write_lines(test.folder / "chats.jsonl", chats(50))
