"""What takt writes opens in the tools that its users have. Needs torch and transformers."""

import shutil

import torch
from driver import DATA, SHAPE, TEXT, Argument, TaktTest
from harness import main
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

LENGTH, SEQUENCES, STEPS = 32, 4, 5
BATCH = (f"--seq {LENGTH} --micro-batch 1 --microbatches {SEQUENCES} --lr 0.01 --data", TEXT)


class Transformers(TaktTest):
    def loss_of_step(self, folder: str, step: int) -> float:
        model, report = AutoModelForCausalLM.from_pretrained(
            self.folder / folder, dtype=torch.float64, output_loading_info=True
        )
        self.assertEqual([key for key, names in report.items() if names], [])
        tokens = torch.tensor(list(TEXT.read_bytes())).unfold(0, LENGTH + 1, LENGTH)
        batch = tokens[(step - 1) * SEQUENCES : step * SEQUENCES]
        logits = model(batch[:, :-1]).logits
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten()).item()

    def test_an_export_has_the_loss_that_takt_computes(self) -> None:
        models: list[Argument] = [SHAPE, (SHAPE, "--tied --head-dim 12 --rope-theta 500 --norm-eps 1e-3")]
        models += [("--model", DATA / name) for name in ("fixture/tied", "awkward/odd", "awkward/wide")]
        for model in models:
            saving = f"--checkpoint-dir saved --checkpoint-every {STEPS} --steps {STEPS + 1}"
            loss = self.train(model, BATCH, "--pp 2", saving).steps[-1]["loss"]
            for dtype, tolerance in [("fp32", 2e-5), ("bf16", 1e-2), ("fp16", 2e-3)]:
                self.takt("export saved", dtype, "--step", STEPS, "--dtype", dtype)
                self.assertAlmostEqual(self.loss_of_step(dtype, STEPS + 1), loss, delta=tolerance, msg=model)
                shutil.rmtree(self.folder / dtype)
            shutil.rmtree(self.folder / "saved")

    def test_shards_open_in_safetensors_and_hold_the_exported_weights(self) -> None:
        self.train(SHAPE, BATCH, "--pp 2 --steps 2 --checkpoint-dir saved")
        self.takt("export saved out")
        shards = [load_file(path) for path in self.folder.glob("saved/*/*.safetensors")]
        self.assertEqual(len(shards), 2)
        for name, weight in load_file(self.folder / "out" / "model.safetensors").items():
            (saved,) = [shard[name] for shard in shards if name in shard]
            self.assertTrue(torch.equal(saved, weight), name)


if __name__ == "__main__":
    main()
