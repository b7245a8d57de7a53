#!/usr/bin/env python3
"""The right answer for `takt train`: Hugging Face's Llama under PyTorch's AdamW, in float64.

`make` writes a small random model folder. `train` follows the recipe in docs/cli.md and
prints one JSON line a step. `examples` does so on pieces of the data of which only the ends are learnt,
one piece at a time, and lists them for a test to pack. Needs torch and transformers; takt's own build and
tests do not.
"""

import argparse
import json
import random
from pathlib import Path

import numpy
import torch
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM


def make(args: argparse.Namespace) -> None:
    torch.manual_seed(args.seed)
    model = LlamaForCausalLM(
        LlamaConfig(
            num_hidden_layers=args.layers,
            hidden_size=args.hidden,
            num_attention_heads=args.heads,
            num_key_value_heads=args.kv_heads,
            intermediate_size=args.ffn,
            vocab_size=args.vocab,
            tie_word_embeddings=args.tied,
            rms_norm_eps=args.eps,
            rope_parameters={"rope_type": "default", "rope_theta": args.theta},
        )
    )
    with torch.no_grad():
        # Fresh norms are all ones and fresh attention is nearly uniform; both would hide faults.
        for name, weight in model.named_parameters():
            if weight.dim() == 1:
                weight.add_(0.1 * torch.randn_like(weight))
            elif "q_proj" in name or "k_proj" in name:
                weight.mul_(6.0)
    model.to(torch.bfloat16 if args.bf16 else torch.float32).save_pretrained(args.folder)


def read_tokens(path: Path) -> torch.Tensor:
    stored = numpy.load(path) if path.suffix == ".npy" else numpy.fromfile(path, numpy.uint8)
    return torch.from_numpy(stored.astype(numpy.int64)).flatten()


def adamw(weights: list[torch.nn.Parameter], rate: float) -> torch.optim.AdamW:
    return torch.optim.AdamW(
        [
            {"params": [w for w in weights if w.dim() >= 2], "weight_decay": 0.1},
            {"params": [w for w in weights if w.dim() == 1], "weight_decay": 0.0},
        ],
        lr=rate,
        betas=(0.9, 0.95),
        eps=1e-8,
    )


def train(args: argparse.Namespace) -> None:
    dtype = torch.float32 if args.float32 else torch.float64
    model = AutoModelForCausalLM.from_pretrained(args.folder, dtype=dtype).train()
    tokens = read_tokens(args.data)
    windows = (len(tokens) - 1) // args.seq
    weights = list(model.parameters())
    optimizer = adamw(weights, args.lr)
    per_step = args.micro_batch * args.microbatches
    for step in range(args.steps):
        starts = [k % windows * args.seq for k in range(step * per_step, (step + 1) * per_step)]
        batch = torch.stack([tokens[s : s + args.seq + 1] for s in starts])
        loss = 0.0
        for part in batch.split(args.micro_batch):
            logits = model(part[:, :-1], use_cache=False).logits
            mean = torch.nn.functional.cross_entropy(logits.flatten(0, 1), part[:, 1:].flatten())
            (mean / args.microbatches).backward()
            loss += mean.item() / args.microbatches
        norm = torch.nn.utils.clip_grad_norm_(weights, 1.0).item()
        for group in optimizer.param_groups:
            group["lr"] = args.lr * min(1.0, (step + 1) / max(args.warmup, 1))
        optimizer.step()
        optimizer.zero_grad()
        print(json.dumps({"step": step + 1, "loss": round(loss, 8), "grad_norm": round(norm, 8)}))
    if args.save:
        model.float().save_pretrained(args.save)


def draw_examples(chance: random.Random, token_count: int, rows: int, seq: int) -> list[tuple[int, int, int]]:
    """Each is its first token, its predictions, and how many of those are not learnt. They fit the rows."""
    drawn = []
    for _ in range(rows):
        left = seq
        while (length := chance.randint(1, seq * 2 // 3)) <= left:
            drawn.append((chance.randrange(token_count - length), length, chance.randrange(length)))
            left -= length
    return drawn


def examples(args: argparse.Namespace) -> None:
    model = AutoModelForCausalLM.from_pretrained(args.folder, dtype=torch.float64).train()
    tokens = read_tokens(args.data)
    weights = list(model.parameters())
    optimizer = adamw(weights, args.lr)
    chance = random.Random(1)
    for step in range(1, args.steps + 1):
        drawn = draw_examples(chance, len(tokens), args.rows if step % 5 else 1, args.seq)
        learnt = sum(length - prompt for _, length, prompt in drawn)
        loss = 0.0
        for first, length, prompt in drawn:
            example = tokens[first : first + length + 1]
            logits = model(example[None, :-1], use_cache=False).logits[0, prompt:]
            share = torch.nn.functional.cross_entropy(logits, example[prompt + 1 :], reduction="sum") / learnt
            share.backward()
            loss += share.item()
        norm = torch.nn.utils.clip_grad_norm_(weights, 1.0).item()
        optimizer.step()
        optimizer.zero_grad()
        figures = {"step": step, "loss": round(loss, 8), "grad_norm": round(norm, 8), "learnt_tokens": learnt}
        print(json.dumps(figures | {"examples": drawn}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    maker = commands.add_parser("make")
    maker.set_defaults(run=make)
    maker.add_argument("folder", type=Path)
    shape = {"seed": 1, "layers": 4, "hidden": 64, "heads": 4, "kv-heads": 2, "ffn": 176, "vocab": 256}
    for flag, default in shape.items():
        maker.add_argument(f"--{flag}", type=int, default=default)
    maker.add_argument("--eps", type=float, default=1e-5)
    maker.add_argument("--theta", type=float, default=10000.0)
    maker.add_argument("--tied", action="store_true")
    maker.add_argument("--bf16", action="store_true", help="store the weights as bfloat16")

    trainer = commands.add_parser("train")
    trainer.set_defaults(run=train)
    trainer.add_argument("folder", type=Path)
    trainer.add_argument("data", type=Path, help="text, or tokens in a .npy")
    for flag, default in {"steps": 60, "seq": 64, "micro-batch": 2, "microbatches": 8, "warmup": 0}.items():
        trainer.add_argument(f"--{flag}", type=int, default=default)
    trainer.add_argument("--lr", type=float, default=1e-3)
    trainer.add_argument("--save", type=Path, help="write the trained model here")
    trainer.add_argument("--float32", action="store_true", help="shows how far rounding alone drifts")

    pieces = commands.add_parser("examples")
    pieces.set_defaults(run=examples)
    pieces.add_argument("folder", type=Path)
    pieces.add_argument("data", type=Path, help="text, or tokens in a .npy")
    for flag, default in {"steps": 20, "seq": 64, "rows": 4}.items():
        pieces.add_argument(f"--{flag}", type=int, default=default)
    pieces.add_argument("--lr", type=float, default=1e-3)

    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
