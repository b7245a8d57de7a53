"""The dense families as GGUF files, written here from their fixtures as llama.cpp's converter would."""

import array
import json
import math
import re
import shutil

from driver import DATA, TEXT, TaktTest, read_safetensors
from gguf_files import NAMES, Tensor, random_gguf, read, widen
from harness import main

RUN = ("--seq 24 --micro-batch 1 --microbatches 2 --lr 1e-3 --threads 1 --steps 2 --data", TEXT)
STORED = {module.rpartition(".")[2]: name for name, module in NAMES.items()} | {
    "qkv_proj": "attn_qkv",
    "gate_up_proj": "ffn_up",
    "pre_feedforward_layernorm": "ffn_norm",
    "post_feedforward_layernorm": "post_ffw_norm",
}
FULL = {"use_sliding_window": False, "layer_types": None}
WINDOW = {"attention.sliding_window": 7}
LINEAR = {"rope.scaling.type": "linear", "rope.scaling.factor": 2.5}
# For each fixture: the changes to its config.json that leave only what GGUF can say, and its own keys there.
CASES = {
    "llama": ({"hidden_act": "silu"}, LINEAR),
    "qwen2": (
        FULL,
        {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0, "rope.scaling.original_context_length": 16},
    ),
    "smollm3": (FULL, {"attention.rope_pattern": [True, False, True]}),
    "granite": (
        {},
        {"embedding_scale": 3.0, "residual_scale": 0.4, "attention.scale": 0.2, "logit_scale": 2.5},
    ),
    "phi3": (
        {},
        WINDOW
        | {
            "rope.dimension_count": 6,
            "rope.scaling.original_context_length": 16,
            "rope.scaling.attn_factor": math.sqrt(1 + math.log(4) / math.log(16)),
        },
    ),
    "olmo2": ({}, {}),
    "gemma2": (
        {"query_pre_attn_scalar": 8},
        WINDOW | {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 1.0},
    ),
    "gemma3_text": (
        {"query_pre_attn_scalar": 8},
        WINDOW
        | LINEAR
        | {"rope.scaling.factor": 3.0, "rope.freq_base_swa": 9.0, "attention.sliding_window_pattern": 2}
        | {"final_logit_softcapping": 1.5},
    ),
}


def values_of(path):
    header, start = read_safetensors(path)
    data = path.read_bytes()[start:]
    for name, entry in header.items():
        tensor = Tensor(
            name, 0, math.prod(entry["shape"]), entry["dtype"], data[slice(*entry["data_offsets"])]
        )
        yield name, entry["shape"], array.array("f", widen(tensor))


def stored_name(family, name):
    module = re.search(r"(\w+)\.(weight|bias|lora_[AB])", name)
    block = re.search(r"layers\.(\d+)", name)
    is_after = module[1] == "post_attention_layernorm" and family.startswith(("gemma", "olmo"))
    own = "post_attention_norm" if is_after else STORED[module[1]]
    kind = module[2] if "lora" not in name else f"weight.{module[2].lower()}"
    return f"blk.{block[1]}.{own}.{kind}" if block else f"{own}.{kind}"


def convert(family, path):
    tensors = {}
    for name, shape, values in values_of(path):
        stored, rows = stored_name(family, name), shape[0]
        if family in ("llama", "smollm3", "granite") and re.search(r"attn_[qk]\.(?!.*lora_a)", stored):
            size = len(values) // rows
            order = [head + i // 2 + i % 2 * 4 for head in range(0, rows, 8) for i in range(8)]
            values = [value for row in order for value in values[row * size : (row + 1) * size]]
        if family.startswith("gemma") and stored.endswith("norm.weight"):
            values = [value + 1 for value in values]
        data = array.array("f", values).tobytes()
        tensors[stored] = Tensor(stored, rows if len(shape) == 2 else 0, shape[-1], "F32", data)
    return tensors


class Families(TaktTest):
    def check(self, family):
        changes, own_keys = CASES[family]
        folder = shutil.copytree(DATA / "families" / family, self.folder / "folder")
        config = json.loads((folder / "config.json").read_text()) | changes | {"pad_token_id": None}
        (folder / "config.json").write_text(json.dumps(config))
        family = family.removesuffix("_text")
        keys = own_keys | {
            "block_count": 3,
            "context_length": 64,
            "embedding_length": config["hidden_size"],
            "feed_forward_length": 20,
            "attention.head_count": 4,
            "attention.head_count_kv": 2,
            "attention.key_length": 8,
            "attention.layer_norm_rms_epsilon": 1e-3,
            "rope.freq_base": 50.0,
        }
        keys = {"general.architecture": family} | {f"{family}.{key}": value for key, value in keys.items()}
        factors = {
            f"rope_factors_{kind}.weight": config["rope_parameters"][f"{kind}_factor"]
            for kind in ("short", "long")
            if family == "phi3"
        }
        derived = {name: random_gguf.vector(name, values) for name, values in factors.items()}
        tensors = convert(family, folder / "model.safetensors") | derived
        file = random_gguf.write(self.folder / "model.gguf", keys, list(tensors.values()))
        for kind, flags in (("whole", ""), ("adapted", "--lora 2 --tp 2")):
            runs = [
                self.train(RUN, flags, "--model", model, "--checkpoint-dir", f"{kind}-{model.name}")
                for model in (folder, file)
            ]
            self.assertEqual(runs[1].steps, runs[0].steps)
        self.takt("export whole-folder whole")
        self.takt("export adapted-folder merged --merge")
        self.takt("export adapted-folder peft")
        for flags, expected in (
            ("whole-model.gguf", convert(family, self.folder / "whole" / "model.safetensors") | derived),
            (
                "adapted-model.gguf --merge",
                convert(family, self.folder / "merged" / "model.safetensors") | derived,
            ),
            ("adapted-folder", convert(family, self.folder / "peft" / "adapter_model.safetensors")),
        ):
            self.takt("export", flags, "out.gguf --dtype fp32")
            self.assertEqual(read(self.folder / "out.gguf")[1], expected, flags)
            (self.folder / "out.gguf").unlink()

    def test_an_adapter_beside_a_vision_tower_has_the_text_models_names(self):
        self.train(RUN, "--lora 2 --checkpoint-dir saved --model", DATA / "families" / "gemma3")
        self.takt("export saved peft")
        self.takt("export saved out.gguf")
        expected = convert("gemma3", self.folder / "peft" / "adapter_model.safetensors")
        self.assertEqual(read(self.folder / "out.gguf")[1], expected)


for case in CASES:
    setattr(Families, f"test_{case}_trains_and_exports_as_its_folder", lambda self, at=case: self.check(at))

if __name__ == "__main__":
    main()
