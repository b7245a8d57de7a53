#!/usr/bin/env python3
"""A small random model of each family, made by transformers with its switches away from their defaults,
and the right answer for training it. With names of rows, it writes their fixtures to test/data/families/.
Needs transformers and peft.
"""

import copy
import json
import shutil
import sys
from pathlib import Path
from typing import Any

import torch
from oracle import adamw
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

DATA = Path(__file__).parent.parent / "data"
LENGTH, SEQUENCES, RATE = 24, 4, 1e-3
Json = dict[str, Any]

SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"
COMMON: Json = {
    "num_hidden_layers": 3,
    "hidden_size": 16,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "intermediate_size": 20,
    "vocab_size": 256,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-3,
    "tie_word_embeddings": True,
    "pad_token_id": ord("e"),
    "bos_token_id": 3,
    "eos_token_id": 4,
    "rope_parameters": {"rope_type": "default", "rope_theta": 50.0},
}
BIASES: Json = {"attention_bias": True, "mlp_bias": True}
WINDOW: Json = {"use_sliding_window": True, "sliding_window": 7}
GEMMA: Json = {"attention_bias": True, "sliding_window": 7, "query_pre_attn_scalar": 5}


def rope(kind: str, **keys: Any) -> Json:
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 50.0, **keys}}


def phi3(original_positions: int) -> Json:
    factors = {"short_factor": [1.0, 1.3, 1.7], "long_factor": [1.5, 2.5, 6.0]}
    return rope("longrope", partial_rotary_factor=0.75, **factors) | {
        "model_type": "phi3",
        "hidden_size": 32,
        "sliding_window": 7,
        "original_max_position_embeddings": original_positions,
    }


GEMMA3: Json = GEMMA | {
    "model_type": "gemma3_text",
    "layer_types": [SLIDING, FULL, SLIDING],
    "final_logit_softcapping": 1.5,
    "attn_logit_softcapping": 1.0,  # which transformers does not apply
    "rope_parameters": {
        FULL: {"rope_type": "linear", "factor": 3.0, "rope_theta": 50.0},
        SLIDING: {"rope_type": "default", "rope_theta": 9.0},
    },
}
TOWER: Json = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 8,
    "patch_size": 2,
}
QWEN3_5: Json = rope("default", partial_rotary_factor=0.5, mrope_section=[1, 1, 0]) | {
    "model_type": "qwen3_5_text",
    "layer_types": [LINEAR, FULL, LINEAR],
    "attention_bias": True,
    "linear_conv_kernel_dim": 3,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 6,
    "linear_value_head_dim": 4,
}
QWEN_TOWER: Json = {
    "depth": 1,
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_heads": 2,
    "patch_size": 2,
    "out_hidden_size": 16,
    "num_position_embeddings": 4,
}

EXPERTS: Json = {"num_local_experts": 5, "num_experts_per_tok": 2, "intermediate_size": 12}
BALANCING: Json = {"output_router_logits": True, "router_aux_loss_coef": 0.3}

# Each row's keys are laid over COMMON, as are those of its `text_config`. Its name is the usual `model_type`.
ROWS: dict[str, Json] = {
    "llama": BIASES | rope("linear", factor=2.5) | {"hidden_act": "gelu_pytorch_tanh"},
    "mistral": {"sliding_window": 7, "tie_word_embeddings": False},
    "qwen2": WINDOW
    | rope("yarn", factor=4.0, original_max_position_embeddings=16)
    | {"max_window_layers": 1},
    "qwen3": WINDOW
    | rope("yarn", factor=3.0, beta_fast=4.0, beta_slow=0.5, mscale=2.0, mscale_all_dim=0.5, truncate=False)
    | {"attention_bias": True, "layer_types": [SLIDING, FULL, SLIDING]},
    "smollm3": BIASES | WINDOW | {"no_rope_layers": [1, 0, 1]},
    "granite": BIASES
    | {
        "embedding_multiplier": 3.0,
        "residual_multiplier": 0.4,
        "attention_multiplier": 0.2,
        "logits_scaling": 2.5,
    },
    "phi3": phi3(16),
    "phi3-short": phi3(LENGTH) | {"tie_word_embeddings": False},
    "olmo2": {"attention_bias": True, "tie_word_embeddings": False},
    "gemma2": GEMMA | {"attn_logit_softcapping": 1.5, "final_logit_softcapping": 1.0},
    "gemma3_text": GEMMA3,
    "gemma3-wide": GEMMA3 | {"vocab_size": 65541},
    "gemma3": {"text_config": GEMMA3, "vision_config": TOWER, "mm_tokens_per_image": 4},
    "qwen3_moe": EXPERTS
    | BALANCING
    | WINDOW
    | {"attention_bias": True, "moe_intermediate_size": 10, "norm_topk_prob": True, "mlp_only_layers": [1]},
    "granitemoe": EXPERTS
    | {
        "attention_bias": True,
        "embedding_multiplier": 3.0,
        "residual_multiplier": 0.4,
        "attention_multiplier": 0.2,
        "logits_scaling": 2.5,
    },
    "mixtral": EXPERTS | BALANCING | {"sliding_window": 7, "tie_word_embeddings": False},
    "olmoe": EXPERTS | {"attention_bias": True, "head_dim": 4, "num_experts_per_tok": 3},
    "qwen3_5_text": QWEN3_5 | {"tie_word_embeddings": False},
    "qwen3_5": {"text_config": QWEN3_5, "vision_config": QWEN_TOWER, "tie_word_embeddings": True},
}


def class_of(config: Any) -> Any:
    return AutoModelForCausalLM if config.get_text_config() is config else AutoModelForImageTextToText


def make(name: str, folder: Path, sizes: Json | None = None) -> None:
    """Its weights are whole in bf16, and stored so."""
    keys: Json = copy.deepcopy({"model_type": name, **ROWS[name]})
    common = copy.deepcopy(COMMON)
    if "text_config" in keys:
        keys["text_config"] = common | keys["text_config"] | (sizes or {})
    else:
        keys = common | keys | (sizes or {})
    torch.manual_seed(1)
    config = AutoConfig.for_model(**keys)
    model = class_of(config).from_config(config, dtype=torch.float32)
    with torch.no_grad():
        for key, weight in model.named_parameters():
            if key.endswith("A_log"):  # from heads that forget at once to some that hardly do
                weight.copy_(torch.linspace(2.5, -5, len(weight)))
            elif weight.dim() == 1:
                weight.add_(0.2 * torch.randn_like(weight))
            else:
                weight.normal_(std=weight.shape[-1] ** -0.5)
    model.to(torch.bfloat16).save_pretrained(folder)


def load(folder: Path, dtype: torch.dtype = torch.float64, adapter: Path | None = None) -> Any:
    model, report = class_of(AutoConfig.from_pretrained(folder)).from_pretrained(
        folder,
        dtype=dtype,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    assert not any(report.values()), report
    return PeftModel.from_pretrained(model, adapter, is_trainable=True).to(dtype) if adapter else model


def make_adapter(folder: Path, adapter: Path, targets: str | list[str] = "all-linear") -> None:
    """For the text model alone, with random values in B too."""
    torch.manual_seed(2)
    base = load(folder, torch.float32)
    if base.config.get_text_config() is not base.config:
        linear = (name for name, part in base.named_modules() if isinstance(part, torch.nn.Linear))
        targets = [name for name in linear if "language_model" in name]
    model = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM", r=2, lora_alpha=5, target_modules=targets))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if "lora_B" in name:
                weight.normal_(std=0.05)
    model.to(torch.bfloat16).save_pretrained(adapter)
    (adapter / "README.md").unlink()


def loss_of(model: Any, step: int = 0, length: int = LENGTH) -> torch.Tensor:
    windows = torch.tensor(list((DATA / "fixture" / "text.txt").read_bytes())).unfold(0, length + 1, length)
    batch = windows[torch.arange(step * SEQUENCES, (step + 1) * SEQUENCES) % len(windows)]
    logits = model(batch[:, :-1], use_cache=False).logits
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
    if getattr(model.config, "output_router_logits", False):  # each example has its own balancing loss
        balancing = sum(model(row[None, :-1], use_cache=False).aux_loss for row in batch) / len(batch)
        loss = loss + model.config.router_aux_loss_coef * balancing
    return loss


def train(model: Any, steps: int = 20, length: int = LENGTH) -> list[Json]:
    weights = [weight for weight in model.train().parameters() if weight.requires_grad]
    optimizer = adamw(weights, RATE)
    lines = []
    for step in range(steps):
        loss = loss_of(model, step, length)
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(weights, 1.0).item()
        optimizer.step()
        optimizer.zero_grad()
        lines.append({"step": step + 1, "loss": round(loss.item(), 8), "grad_norm": round(norm, 8)})
    return lines


def write_fixture(name: str) -> None:
    folder = DATA / "families" / name
    shutil.rmtree(folder, ignore_errors=True)
    make(name, folder)
    (folder / "generation_config.json").unlink()
    make_adapter(folder, folder / "adapter")
    for kind, adapter in (("whole", None), ("adapter", folder / "adapter")):
        lines = train(load(folder, adapter=adapter), steps=4)
        (folder / f"{kind}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    settings = folder / "adapter" / "adapter_config.json"
    keys = json.loads(settings.read_text()) | {"base_model_name_or_path": name}
    settings.write_text(json.dumps(keys | {"target_modules": sorted(keys["target_modules"])}) + "\n")


if __name__ == "__main__":
    for row in sys.argv[1:]:
        write_fixture(row)
