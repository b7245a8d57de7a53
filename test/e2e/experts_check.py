"""What only mixtures of experts have, against transformers and PEFT: both ways of storing experts, and
each way of giving them adapters. Needs peft."""

import shutil
import sys
from pathlib import Path
from typing import Any

import torch
from driver import TEXT, Argument, TaktTest, read_safetensors
from harness import ROOT, main
from peft import LoraConfig, get_peft_model

sys.path.append(str(ROOT / "test" / "reference"))
import families

NAMES = ("qwen3_moe", "granitemoe", "mixtral", "olmoe")
BATCH = (f"--seq {families.LENGTH} --micro-batch 2 --microbatches 2 --threads 1 --data", TEXT)
RECIPE = f"--lr {families.RATE} --steps"


def shapes_in(folder: Path) -> dict[str, list[int]]:
    return {
        name: entry["shape"]
        for file in folder.glob("*.safetensors")
        for name, entry in read_safetensors(file)[0].items()
    }


class Experts(TaktTest):
    def follows(self, arguments: Argument, peer: Any, steps: int) -> None:
        result = self.train(arguments, BATCH, RECIPE, steps, "--checkpoint-dir run")
        for own, right in zip(result.steps, families.train(peer, steps), strict=True):
            for key in ("loss", "grad_norm"):
                self.assertAlmostEqual(own[key], right[key], delta=2e-5 * max(1, right[key]), msg=right)

    def export(self, flags: str, like: Path) -> Path:
        out = self.folder / "out"
        shutil.rmtree(out, ignore_errors=True)
        self.takt("export", flags, "run", out)
        self.assertEqual(shapes_in(out), shapes_in(like))
        return out

    def has_the_runs_loss(self, model: Any) -> None:
        loss = self.takt("eval --json --eval-batches 1 run", BATCH).done["loss"]
        self.assertAlmostEqual(families.loss_of(model).item(), loss, delta=2e-5)

    def both_ways(self, name: str) -> list[Path]:
        first, fused = self.folder / name, self.folder / f"{name}-fused"
        families.make(name, first)
        model = families.load(first, torch.bfloat16)
        model.save_pretrained(fused, save_original_format=False, max_shard_size="8KB")
        self.assertNotEqual(shapes_in(first), shapes_in(fused))
        return [first, fused]

    def test_training_follows_transformers_and_keeps_the_folders_names(self) -> None:
        for folder in (folder for name in NAMES for folder in self.both_ways(name)):
            with self.subTest(folder.name):
                shutil.rmtree(self.folder / "run", ignore_errors=True)
                self.follows(("--model", folder), families.load(folder), 20)
                self.has_the_runs_loss(families.load(self.export("", folder)))

    def test_targets_mean_what_they_mean_to_peft(self) -> None:
        cases: list[tuple[str, str, dict[str, Any]]] = [
            *((name, "all-linear", {"target_modules": "all-linear"}) for name in NAMES),
            ("qwen3_moe", "gate_proj,up_proj", {"target_modules": ["gate_proj", "up_proj"]}),
            ("olmoe", "all-linear --rslora", {"target_modules": "all-linear", "use_rslora": True}),
            ("olmoe", "v_proj,down_proj", {"target_modules": ["v_proj", "down_proj"]}),
            ("mixtral", "w1,w3,gate", {"target_modules": ["w1", "w3", "gate"]}),
            ("mixtral", "1.mlp.experts.w2", {"target_modules": ["1.mlp.experts.w2"]}),
            ("granitemoe", "gate_up_proj,down_proj", {"target_parameters": ["gate_up_proj", "down_proj"]}),
        ]
        folders = {name: self.both_ways(name) for name in NAMES}
        for number, (name, targets, keys) in enumerate(cases):
            with self.subTest(name=name, targets=targets):
                folder, adapter = folders[name][number % 2], self.folder / f"adapter-{number}"
                torch.manual_seed(number)
                config = LoraConfig(task_type="CAUSAL_LM", r=2, lora_alpha=5, **keys)
                made = get_peft_model(families.load(folder, torch.float32), config)
                with torch.no_grad():
                    for key, weight in made.named_parameters():
                        if "lora_B" in key:
                            weight.normal_(std=0.05)
                made.save_pretrained(adapter)
                peer = families.load(folder, adapter=adapter)
                shutil.rmtree(self.folder / "run", ignore_errors=True)
                self.follows(("--model", folder, "--adapter", adapter), peer, 20)
                self.has_the_runs_loss(families.load(self.export("--merge", folder)))
                self.has_the_runs_loss(families.load(folder, adapter=self.export("", adapter)))

                shutil.rmtree(self.folder / "run")
                fresh = f"--lora 2 --lora-alpha 5 --lora-targets {targets} --lr 0.02 --steps 4"
                self.train("--model", folder, BATCH, fresh, "--checkpoint-dir run")
                out = self.export("", adapter)
                self.has_the_runs_loss(families.load(folder, adapter=out))
                losses = [
                    self.takt("eval --json --eval-batches 1", what, BATCH).done["loss"]
                    for what in ("run", (folder, "--adapter", out))
                ]
                self.assertEqual(losses[0], losses[1])


if __name__ == "__main__":
    main()
