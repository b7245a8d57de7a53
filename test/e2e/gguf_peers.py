"""GGUF files as the gguf package and llama.cpp make and read them. Needs gguf, torch and transformers."""

import json
import os
import subprocess
from pathlib import Path

import gguf
import numpy
from gguf_files import module_of
from harness import ROOT
from huggingface_hub import snapshot_download
from safetensors.numpy import save_file
from safetensors.torch import load_file

LIMIT_S = 1800
ROTATED = (".attn_q.weight", ".attn_k.weight")


def llama(program: str, *arguments: str | Path) -> str:
    command = [ROOT / os.environ["LLAMA_CPP"] / f"llama-{program}", *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=LIMIT_S)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def shuffled(weight: numpy.ndarray, outer: int, inner: int) -> numpy.ndarray:
    """Transposes each group of outer x inner rows."""
    return weight.reshape(-1, outer, inner, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def convert(folder: Path, out: Path) -> None:
    """SmolLM2 in F16, as llama.cpp's converter writes it."""
    config = json.loads((folder / "config.json").read_text())
    width = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    added = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if each in added else gguf.TokenType.NORMAL for each in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in load_file(folder / "model.safetensors").items():
        name, weight = names.get_name(name, (".weight",)), stored.float().numpy()
        weight = shuffled(weight, 2, width // 2) if name.endswith(ROTATED) else weight
        writer.add_tensor(name, weight.astype(numpy.float16) if weight.ndim == 2 else weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def smollm() -> Path:
    """SmolLM2-135M-Instruct as Q4_K_M: the file that GGUF= names, or one that is made once under build/."""
    model = ROOT / (os.environ.get("GGUF") or "build/smollm/Q4_K_M.gguf")
    if not os.environ.get("GGUF") and not model.exists():
        folder, wanted = model.parent, ["*config.json", "tokenizer.json", "model.safetensors"]
        snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", local_dir=folder, allow_patterns=wanted)
        convert(folder, folder / "F16.gguf")
        llama("quantize", folder / "F16.gguf", folder / "unfinished.gguf", "Q4_K_M")
        (folder / "unfinished.gguf").rename(model)
    return model


def widen(model: Path, folder: Path) -> Path:
    """The Hugging Face folder with the model's weights in fp32."""
    reader = gguf.GGUFReader(model)
    family = reader.fields["general.architecture"].contents()
    keys = {
        key.partition(".")[2]: field.contents()
        for key, field in reader.fields.items()
        if key.startswith(family)
    }
    width = keys.get("attention.key_length", keys["embedding_length"] // keys["attention.head_count"])
    weights = {}
    for tensor in reader.tensors:
        weight = numpy.array(gguf.dequantize(tensor.data, tensor.tensor_type))
        is_paired = family == "llama" and tensor.name.endswith(ROTATED)
        weights[f"{module_of(tensor.name)}.weight"] = shuffled(weight, width // 2, 2) if is_paired else weight
    config = {
        "model_type": family,
        "num_hidden_layers": keys["block_count"],
        "hidden_size": keys["embedding_length"],
        "intermediate_size": keys["feed_forward_length"],
        "num_attention_heads": keys["attention.head_count"],
        "num_key_value_heads": keys["attention.head_count_kv"],
        "head_dim": width,
        "rms_norm_eps": keys["attention.layer_norm_rms_epsilon"],
        "rope_theta": keys["rope.freq_base"],
        "vocab_size": len(weights["model.embed_tokens.weight"]),
        "tie_word_embeddings": "lm_head.weight" not in weights,
    }
    folder.mkdir()
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    return folder
