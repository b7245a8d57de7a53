#!/usr/bin/env python3
"""The right answer for `takt train --adapter`: PEFT's LoRA under PyTorch's AdamW, in float64.

`make` has PEFT save an adapter with random values in B too, for any Hugging Face folder. `train` goes on
from it by the recipe in docs/cli.md, and prints one JSON line a step. Needs peft.
"""

import argparse
import json
from pathlib import Path

import torch
from oracle import adamw, read_tokens
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM


def make(args: argparse.Namespace) -> None:
    torch.manual_seed(args.seed)
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=args.rank,
        lora_alpha=args.alpha,
        use_rslora=args.rslora,
        target_modules=args.targets if args.targets == "all-linear" else args.targets.split(","),
    )
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32), config)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if "lora_B" in name:
                weight.normal_(std=0.02)
    model.to(getattr(torch, args.dtype))
    model.save_pretrained(args.adapter, save_embedding_layers=False if args.without_head else "auto")
    (args.adapter / "README.md").unlink()


def load(model: Path, adapter: Path) -> PeftModel:
    base = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float64)
    return PeftModel.from_pretrained(base, adapter, is_trainable=True).double()


def train(args: argparse.Namespace) -> None:
    model = load(args.model, args.adapter).train()
    windows = read_tokens(args.data).unfold(0, args.seq + 1, args.seq)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = adamw(weights, args.lr)
    for step in range(args.steps):
        batch = windows[torch.arange(step * args.sequences, (step + 1) * args.sequences) % len(windows)]
        logits = model(batch[:, :-1], use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(weights, 1.0).item()
        optimizer.step()
        optimizer.zero_grad()
        print(json.dumps({"step": step + 1, "loss": round(loss.item(), 8), "grad_norm": round(norm, 8)}))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    maker, trainer = commands.add_parser("make"), commands.add_parser("train")
    for command, run in ((maker, make), (trainer, train)):
        command.set_defaults(run=run)
        command.add_argument("model", type=Path)
        command.add_argument("adapter", type=Path)

    for flag, default in {"seed": 1, "rank": 4, "alpha": 12}.items():
        maker.add_argument(f"--{flag}", type=int, default=default)
    maker.add_argument("--targets", default="all-linear")
    maker.add_argument("--rslora", action="store_true")
    maker.add_argument("--dtype", default="float32", help="in which the adapter is stored")
    maker.add_argument("--without-head", action="store_true", help="PEFT saves a head that has an adapter")

    trainer.add_argument("data", type=Path, help="text, or tokens in a .npy")
    trainer.add_argument("--sequences", type=int, default=4, help="in a step")
    for flag, default in {"steps": 20, "seq": 32}.items():
        trainer.add_argument(f"--{flag}", type=int, default=default)
    trainer.add_argument("--lr", type=float, default=1e-3)

    args = parser.parse_args(arguments)
    args.run(args)


if __name__ == "__main__":
    main()
