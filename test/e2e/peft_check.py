"""PEFT loads takt's adapters, and transformers its merged models, with takt's loss. Needs peft."""

import torch
from driver import DATA, TEXT, TaktTest
from harness import main
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM

LENGTH, SEQUENCES = 32, 4
BATCH = (f"--seq {LENGTH} --micro-batch 1 --microbatches {SEQUENCES} --threads 1 --data", TEXT)


def loss_of(model: torch.nn.Module) -> float:
    batch = torch.tensor(list(TEXT.read_bytes())).unfold(0, LENGTH + 1, LENGTH)[:SEQUENCES]
    logits = model.double()(batch[:, :-1]).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten()).item()


class Peft(TaktTest):
    def test_exports_have_the_loss_that_takt_computes(self) -> None:
        runs = [
            ("fixture/untied", "--lora 8 --tp 2"),
            ("fixture/untied", "--lora 4 --lora-alpha 2.5 --lora-targets lm_head,2.mlp.up_proj --dp 2"),
            ("fixture/tied", "--lora 5 --rslora --lora-targets all-linear,lm_head --pp 2"),
            ("awkward/wide", "--lora 2 --lora-targets q_proj,v_proj,lm_head"),
        ]
        for number, (model, flags) in enumerate(runs):
            with self.subTest(model=model, flags=flags):
                run, adapter, merged = (self.folder / f"{name}-{number}" for name in ("run", "peft", "whole"))
                self.train("--model", DATA / model, BATCH, flags, "--lr 0.01 --steps 8 --checkpoint-dir", run)
                before, loss = (
                    self.takt("eval --json --eval-batches 1", path, BATCH).done["loss"]
                    for path in (DATA / model, run)
                )
                self.assertLess(loss, before - 0.01)
                self.takt("export", run, adapter)
                self.takt("export --merge", run, merged)
                adapted = AutoPeftModelForCausalLM.from_pretrained(adapter, dtype=torch.float64)
                self.assertAlmostEqual(loss_of(adapted), loss, delta=2e-5)
                whole, report = AutoModelForCausalLM.from_pretrained(merged, output_loading_info=True)
                self.assertEqual([key for key, names in report.items() if names], [])
                self.assertAlmostEqual(loss_of(whole), loss, delta=2e-5)


if __name__ == "__main__":
    main()
