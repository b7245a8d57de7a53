#!/usr/bin/env python3
"""PyTorch saving what a takt checkpoint holds: the weights and both of AdamW's moments.

Trains with async_save every few steps, then saves once more with safetensors and fsync.
Prints one JSON line, with the keys of takt's done line.
"""

import argparse
import json
import os
import time
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import save_file
from torch import Tensor, nn
from torch_peer import CORES, single


def state_of(model: nn.Module, optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = {}
    for name, weight in model.named_parameters():
        state[name] = weight.detach()
        state |= {f"{name}.{moment}": optimizer.state[weight][moment] for moment in ("exp_avg", "exp_avg_sq")}
    return state


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def save_durably(state: dict[str, Tensor], folder: Path) -> float:
    start = time.perf_counter()
    save_file(state, folder / "partial")
    sync(folder / "partial")
    (folder / "partial").rename(folder / "state.safetensors")
    sync(folder)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    shape = "layers hidden heads kv-heads ffn vocab seq micro-batch microbatches steps checkpoint-every"
    for flag in shape.split():
        parser.add_argument(f"--{flag}", type=int, required=True)
    parser.add_argument("--checkpoint-dir", type=Path, required=True)
    parser.set_defaults(device="cpu", bf16=False, compile=False)
    args = parser.parse_args()

    torch.set_num_threads(CORES)
    batch = torch.randint(args.vocab, (args.micro_batch * args.microbatches, args.seq + 1))
    (model,), gradients = single(args, batch)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    seconds = []
    blocked = 0.0
    saving = None
    for step in range(args.steps):
        start = time.perf_counter()
        if step > 0 and step % args.checkpoint_every == 0:
            if saving:
                saving.result()
            saving = dcp.async_save(state_of(model, optimizer), checkpoint_id=args.checkpoint_dir / str(step))
            blocked += time.perf_counter() - start
        gradients()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - start)
    if saving:
        saving.result()
    last_save = save_durably(state_of(model, optimizer), args.checkpoint_dir)
    print(json.dumps({"step_s": seconds, "save_wait_s": blocked, "last_save_s": last_save}))


if __name__ == "__main__":
    main()
