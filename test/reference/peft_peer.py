#!/usr/bin/env python3
"""PyTorch with PEFT on the adapters' benchmark: the same model, rank, batch and optimizer.

Prints one JSON line.
"""

import argparse
import json
import resource
import statistics
import time

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--bf16", action="store_true", help="a bfloat16 model and products, float32 adapters")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--make-like", help="only write --model, with this folder's shape and random weights")
    for flag, default in {
        "lora": 16,
        "seq": 512,
        "micro-batch": 1,
        "microbatches": 2,
        "steps": 3,
        "threads": 2,
    }.items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    if args.make_like:
        shape = AutoConfig.from_pretrained(args.make_like).get_text_config()
        AutoModelForCausalLM.from_config(shape, dtype=torch.bfloat16).save_pretrained(args.model)
        return
    base = AutoModelForCausalLM.from_pretrained(
        args.model, dtype=torch.bfloat16 if args.bf16 else torch.float32
    )
    base.config.use_cache = False
    model = get_peft_model(
        base, LoraConfig(r=args.lora, lora_alpha=2 * args.lora, target_modules="all-linear")
    )
    model.train()
    for block in base.model.layers if args.compile else []:
        block.compile()
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=1e-4, betas=(0.9, 0.95), weight_decay=0.1, fused=True)
    batch = torch.randint(base.config.vocab_size, (args.micro_batch * args.microbatches, args.seq))

    seconds = []
    for _ in range(args.steps):
        start = time.perf_counter()
        for part in batch.split(args.micro_batch):
            with torch.autocast("cpu", torch.bfloat16, enabled=args.bf16):
                loss = model(input_ids=part, labels=part).loss
            (loss / args.microbatches).backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - start)
    figures = {
        "tokens_per_s": round(batch.numel() / statistics.median(seconds[1:]), 1),
        "peak_rss_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "trained_weights": sum(weight.numel() for weight in weights),
    }
    print(json.dumps({"bf16": args.bf16, "compile": args.compile} | figures))


if __name__ == "__main__":
    main()
