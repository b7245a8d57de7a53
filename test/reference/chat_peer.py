"""transformers on conversations, with the loss on the assistant's turns. Prints one line of JSON."""

import argparse
import json
import random
import time
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

IGNORED = -100
Example = tuple[list[int], list[int]]  # ids and labels


def read_examples(model: Path, data: Path) -> list[Example]:
    """Ids come from the model's own tokenizer.json, since transformers rebuilds some pipelines."""
    templates = AutoTokenizer.from_pretrained(model)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))

    def render(turns: list[dict[str, str]], opens_answer: bool = False) -> str:
        return str(templates.apply_chat_template(turns, tokenize=False, add_generation_prompt=opens_answer))

    examples = []
    for line in data.read_text().splitlines():
        turns = json.loads(line)["messages"]
        answers = [
            range(len(render(turns[:i], opens_answer=True)), len(render(turns[: i + 1]).rstrip()))
            for i, turn in enumerate(turns)
            if turn["role"] == "assistant"
        ]
        encoding = tokenizer.encode(render(turns), add_special_tokens=False)
        labels = [
            token if any(start in answer for answer in answers) else IGNORED
            for token, (start, _) in zip(encoding.ids, encoding.offsets, strict=True)
        ]
        examples.append((encoding.ids, labels))
    return examples


def padded(examples: list[Example]) -> dict[str, torch.Tensor]:
    """Only as far as the longest of them."""
    width = max(len(ids) for ids, _ in examples)

    def table(rows: list[list[int]], filler: int) -> torch.Tensor:
        return torch.tensor([row + [filler] * (width - len(row)) for row in rows])

    return {
        "input_ids": table([ids for ids, _ in examples], 0),
        "attention_mask": table([[1] * len(ids) for ids, _ in examples], 0),
        "labels": table([labels for _, labels in examples], IGNORED),
    }


def count_learnt(examples: list[Example]) -> int:
    return sum(label != IGNORED for _, labels in examples for label in labels[1:])


def evaluate(model: torch.nn.Module, examples: list[Example]) -> dict[str, float]:
    with torch.no_grad():
        total = sum(model(**padded([one])).loss.item() * count_learnt([one]) for one in examples)
    return {"loss": total / count_learnt(examples), "tokens": count_learnt(examples)}


def train(model: torch.nn.Module, examples: list[Example], batch: int, steps: int) -> dict[str, float]:
    """The speed leaves out the first step."""
    random.Random(0).shuffle(examples)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=2e-5, fused=True)
    started = 0.0
    for step in range(steps):
        model(**padded(examples[step * batch :][:batch]), use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        started = started or time.monotonic()
    return {"learnt_per_s": count_learnt(examples[batch : steps * batch]) / (time.monotonic() - started)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["find", "eval", "train"])
    parser.add_argument("model", help="a folder; for find, also a name on the hub")
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--steps", type=int, default=4)
    args = parser.parse_args()
    if args.command == "find":
        is_here = Path(args.model).is_dir()
        folder = (
            args.model
            if is_here
            else snapshot_download(args.model, allow_patterns=["*.json", "*.safetensors"])
        )
        print(json.dumps({"folder": folder}))
        return
    examples = read_examples(Path(args.model), args.data)
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    is_eval = args.command == "eval"
    print(
        json.dumps(evaluate(model, examples) if is_eval else train(model, examples, args.batch, args.steps))
    )


if __name__ == "__main__":
    main()
