"""The families beside Llama, from a folder to an export."""

import json
import math
import random
import shutil
import struct

from driver import DATA, TEXT, TaktTest, read_safetensors
from harness import main

LENGTH = 12
RUN = (f"--seq {LENGTH} --micro-batch 2 --microbatches 1 --lr 1e-2 --clip 0 --threads 1 --data", TEXT)
HIDDEN, HEADS, KV_HEADS, WIDTH, FFN, LAYERS = 8, 4, 2, 6, 10, 2
QWEN3 = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "hidden_size": HIDDEN,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": WIDTH,
    "intermediate_size": FFN,
    "num_hidden_layers": LAYERS,
    "vocab_size": 256,
    "tie_word_embeddings": True,
    "rms_norm_eps": 1e-3,
    "rope_theta": 50,
    "use_sliding_window": False,
    "sliding_window": 2,
    "max_window_layers": 0,
}
BLOCK = {
    "input_layernorm": [HIDDEN],
    "self_attn.q_proj": [HEADS * WIDTH, HIDDEN],
    "self_attn.k_proj": [KV_HEADS * WIDTH, HIDDEN],
    "self_attn.v_proj": [KV_HEADS * WIDTH, HIDDEN],
    "self_attn.q_norm": [WIDTH],
    "self_attn.k_norm": [WIDTH],
    "self_attn.o_proj": [HIDDEN, HEADS * WIDTH],
    "post_attention_layernorm": [HIDDEN],
    "mlp.gate_proj": [FFN, HIDDEN],
    "mlp.up_proj": [FFN, HIDDEN],
    "mlp.down_proj": [HIDDEN, FFN],
}
SHAPES = {"model.embed_tokens.weight": [256, HIDDEN], "model.norm.weight": [HIDDEN]} | {
    f"model.layers.{layer}.{part}.weight": shape for layer in range(LAYERS) for part, shape in BLOCK.items()
}


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def cut(values, width):
    return [values[at : at + width] for at in range(0, len(values), width)]


def project(weight, x):
    return [dot(row, x) for row in cut(weight, len(x))]


def normalize(weight, x):
    scale = (dot(x, x) / len(x) + QWEN3["rms_norm_eps"]) ** -0.5
    return [value * scale * gain for value, gain in zip(x, weight, strict=True)]


def rotate(x, position):
    half = WIDTH // 2
    angles = [position / QWEN3["rope_theta"] ** (i / half) for i in range(half)]
    turned = [complex(x[i], x[half + i]) * complex(math.cos(a), math.sin(a)) for i, a in enumerate(angles)]
    return [z.real for z in turned] + [z.imag for z in turned]


def qwen3_block(w, stream):
    keys, values = [], []
    for position, x in enumerate(stream):
        normed = normalize(w["input_layernorm"], x)
        q, k, v = (cut(project(w[f"self_attn.{name}_proj"], normed), WIDTH) for name in "qkv")
        keys.append([rotate(normalize(w["self_attn.k_norm"], head), position) for head in k])
        values.append(v)
        mixed = []
        for index, head in enumerate(q):
            query, group = rotate(normalize(w["self_attn.q_norm"], head), position), index * KV_HEADS // HEADS
            shares = [math.exp(dot(query, key[group]) / math.sqrt(WIDTH)) for key in keys]
            mixed += [dot(shares, [value[group][i] for value in values]) / sum(shares) for i in range(WIDTH)]
        middle = [a + b for a, b in zip(x, project(w["self_attn.o_proj"], mixed), strict=True)]
        normed = normalize(w["post_attention_layernorm"], middle)
        gates = zip(project(w["mlp.gate_proj"], normed), project(w["mlp.up_proj"], normed), strict=True)
        down = project(w["mlp.down_proj"], [gate / (1 + math.exp(-gate)) * up for gate, up in gates])
        yield [a + b for a, b in zip(middle, down, strict=True)]


def qwen3_loss(weights):
    """Of the first step's two sequences, in double precision."""
    text, embedding, total = TEXT.read_bytes(), weights["model.embed_tokens.weight"], 0
    for start in (0, LENGTH):
        stream = [embedding[token * HIDDEN :][:HIDDEN] for token in text[start : start + LENGTH]]
        for layer in range(LAYERS):
            stream = qwen3_block(
                {part: weights[f"model.layers.{layer}.{part}.weight"] for part in BLOCK}, stream
            )
        for x, target in zip(stream, text[start + 1 : start + LENGTH + 1], strict=True):
            logits = project(embedding, normalize(weights["model.norm.weight"], x))
            total += math.log(sum(map(math.exp, logits))) - logits[target]
    return total / (2 * LENGTH)


def floats_of(path):
    header, start = read_safetensors(path)
    data = path.read_bytes()[start:]
    return {
        name: memoryview(data[slice(*entry["data_offsets"])]).cast("f").tolist()
        for name, entry in header.items()
    }


class Families(TaktTest):
    def write_qwen3(self, shapes=SHAPES):
        draw, header, data = random.Random(1), {}, b""
        for name, shape in shapes.items():
            values = [draw.gauss(len(shape) == 1, 0.4) for _ in range(math.prod(shape))]
            header[name] = {
                "dtype": "F32",
                "shape": shape,
                "data_offsets": [len(data), len(data) + 4 * len(values)],
            }
            data += struct.pack(f"<{len(values)}f", *values)
        folder, text = self.folder / "model", json.dumps(header).encode()
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text(json.dumps(QWEN3))
        (folder / "model.safetensors").write_bytes(struct.pack("<Q", len(text)) + text + data)
        return floats_of(folder / "model.safetensors")

    def plan(self, name, flags):
        model = DATA / "published" / name
        return json.loads(self.takt("plan --json --micro-batch 1 --microbatches 1 --model", model, flags).out)

    def write_mistral(self, **keys):
        llama, folder = DATA / "fixture" / "untied", self.folder / "model"
        shutil.copytree(llama, folder, dirs_exist_ok=True)
        config = json.loads((llama / "config.json").read_text())
        config |= {"model_type": "mistral", "architectures": ["MistralForCausalLM"], **keys}
        (folder / "config.json").write_text(json.dumps(config))
        return llama

    def test_qwen3_has_the_loss_and_the_gradients_of_its_definition(self):
        weights = self.write_qwen3()
        step = self.train(RUN, "--model model --steps 1 --beta1 0 --checkpoint-dir saved").steps[0]
        self.assertAlmostEqual(step["loss"], qwen3_loss(weights), delta=2e-5)
        saved = floats_of(next(self.folder.glob("saved/step-*/shard-*")))
        draw = random.Random(2)
        for name in (name for name in SHAPES if ".1.mlp" not in name):
            way = [draw.gauss(0, 1) for _ in weights[name]]
            ahead, behind = (
                qwen3_loss(weights | {name: [w + by * d for w, d in zip(weights[name], way, strict=True)]})
                for by in (1e-6, -1e-6)
            )
            gradient = saved[f"{name}@moment1"]
            size = math.hypot(*gradient)
            self.assertAlmostEqual(dot(gradient, way), (ahead - behind) / 2e-6, delta=1e-4 * size, msg=name)

    def test_qwen3_trains_alike_on_every_axis(self):
        self.write_qwen3()
        run = (RUN, "--model model --steps 4 --microbatches 2")
        reference = self.same_bits(
            run, ["--pp 2 --schedule zb-h1 --recompute full", "--swap all --swap-dir s"]
        )[0]
        for layout in ("--tp 2", "--sp 4", "--tp 2 --sp 2"):
            for got, want in zip(self.train(run, layout).steps, reference.steps, strict=True):
                self.assertAlmostEqual(got["loss"], want["loss"], delta=2e-5, msg=layout)
                self.assertAlmostEqual(got["grad_norm"] / want["grad_norm"], 1, delta=2e-5, msg=layout)

    def test_qwen3_resumes_without_its_folder_and_exports_its_own_config(self):
        self.write_qwen3()
        self.assertIn("Qwen3, 2 layers", self.takt("inspect model").out)
        whole = self.train(RUN, "--model model --steps 4")
        self.train(RUN, "--model model --steps 2 --checkpoint-dir saved")
        shutil.rmtree(self.folder / "model")
        resumed = self.train(RUN, "--steps 4 --pp 2 --checkpoint-dir saved --resume")
        self.assertEqual(resumed.done["digest"], whole.done["digest"])
        self.assertEqual(self.takt("inspect --json saved").done["entries"][0]["shape"]["model_type"], "qwen3")
        self.takt("export saved out")
        config = json.loads((self.folder / "out" / "config.json").read_text())
        self.assertEqual(config, QWEN3 | {"dtype": "float32", "torch_dtype": "float32"})
        loss = self.train(RUN, "--model out --steps 1").steps[0]["loss"]
        self.assertAlmostEqual(
            loss, qwen3_loss(floats_of(self.folder / "out" / "model.safetensors")), delta=2e-5
        )

    def test_a_family_needs_its_own_tensors_and_no_others(self):
        self.write_qwen3({name: shape for name, shape in SHAPES.items() if "1.self_attn.k_norm" not in name})
        self.refused(("train --model model", RUN), "layers.1.self_attn.k_norm.weight is missing")
        self.write_qwen3()
        (self.folder / "model" / "config.json").write_text(json.dumps(QWEN3 | {"model_type": "llama"}))
        self.refused(("train --model model", RUN), "q_norm.weight", "would be lost")

    def test_mistral_within_its_window_is_a_llama(self):
        llama = self.write_mistral(sliding_window=LENGTH)
        reference = self.train(RUN, "--steps 2 --checkpoint-dir saved --model", llama)
        self.assertEqual(self.train(RUN, "--steps 2 --model model").bits, reference.bits)
        self.refused(("train --model model --steps 3 --checkpoint-dir saved --resume", RUN), "model_type")

    def test_an_export_carries_a_vision_tower_byte_for_byte_or_asks_for_it(self):
        def tower(folder):
            header, start = read_safetensors(folder / "model.safetensors")
            data = (folder / "model.safetensors").read_bytes()[start:]
            return {
                name: (entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])])
                for name, entry in header.items()
                if not name.startswith("language_model.")
            }

        original = DATA / "families" / "gemma3"
        self.assertIn(4, [len(shape) for _, shape, _ in tower(original).values()])
        shutil.copytree(original, self.folder / "model")
        self.train(RUN, "--model model --steps 1 --checkpoint-dir saved")
        shutil.rmtree(self.folder / "model")
        self.train(RUN, "--steps 2 --checkpoint-dir saved --resume")
        self.takt("export saved kept")
        shutil.rmtree(self.folder / "saved" / "takt-model-files")
        self.refused("export saved lost", "only the text model", "--model")
        self.refused(("export saved lost --model", DATA / "families" / "llama"), "named otherwise")
        self.takt("export saved given --model", original)
        for name in ("kept", "given"):
            self.assertEqual(tower(self.folder / name), tower(original))
        configs = [json.loads((at / "config.json").read_text()) for at in (original, self.folder / "kept")]
        self.assertEqual(configs[1], configs[0] | {"dtype": "float32", "torch_dtype": "float32"})

    def test_an_adapter_on_a_nested_models_tied_head_is_merged(self):
        model = ("--model", DATA / "families" / "gemma3")
        self.train(RUN, model, "--lora 2 --lora-targets lm_head,v_proj --steps 3 --checkpoint-dir saved")
        self.takt("export saved out --merge")
        self.takt("export saved peft")
        self.assertIn("exclude_modules", (self.folder / "peft" / "adapter_config.json").read_text())
        self.train(RUN, model, "--adapter peft --steps 1 --no-save")
        before, trained, merged = (
            self.takt("eval --json", path, "--eval-batches 1 --seq 12 --data", TEXT).done["loss"]
            for path in (model[1], "saved", "out")
        )
        self.assertLess(trained, before - 0.01)
        self.assertAlmostEqual(merged, trained, delta=2e-5)

    def test_published_configs_give_the_published_sizes(self):
        sizes = {
            "Qwen2.5-0.5B": 494_032_768,
            "Qwen3-0.6B": 596_049_920,
            "Mistral-7B-v0.1": 7_241_732_096,
            "SmolLM3-3B": 3_075_098_624,
            "granite-3.3-2b": 2_533_539_840,
            "Phi-4-mini": 3_836_021_760,
            "OLMo-2-1B": 1_484_916_736,
            "gemma-2-2b": 2_614_341_888,
            "gemma-3-270m": 268_098_176,
            "gemma-3-4b": 3_880_263_168,
            "Qwen3.5-0.8B": 752_393_024,
        }
        for name, size in sizes.items():
            plan = self.plan(name, "--lora 1 --lora-targets o_proj --seq 8")
            self.assertEqual(plan["parameters"] - plan["trainable_parameters"], size, name)

    def test_a_resume_refuses_another_value_of_a_familys_own_key(self):
        shutil.copytree(DATA / "families" / "gemma2", self.folder / "model")
        self.train(RUN, "--model model --steps 1 --checkpoint-dir saved")
        path = self.folder / "model" / "config.json"
        config = json.loads(path.read_text())
        for key, value in (("attn_logit_softcapping", None), ("layer_types", ["sliding_attention"] * 3)):
            path.write_text(json.dumps(config | {key: value}))
            self.refused(("train --model model --steps 2 --checkpoint-dir saved --resume", RUN), key)

    def test_a_header_states_the_family(self):
        self.write_mistral(sliding_window=64)
        header = self.takt("plan --format header --model model --seq 16").out
        self.assertIn('#define TAKT_MODEL_TYPE "mistral"', header)
        self.assertIn("#define TAKT_SLIDING_WINDOW 64", header)

    def test_a_fresh_model_may_be_of_any_family(self):
        fresh = (RUN, "--layers 1 --hidden 8 --heads 2 --steps 1")
        self.train(fresh, "--model-type qwen3 --checkpoint-dir saved")
        self.takt("export saved out")
        self.assertIn(
            "model.layers.0.self_attn.q_norm.weight", floats_of(self.folder / "out" / "model.safetensors")
        )
        self.assertIn("Qwen3, 1 layer", self.takt("inspect out").out)
        for family in ("qwen2", "smollm3", "granite", "phi3", "olmo2", "gemma2", "gemma3_text"):
            self.train(fresh, "--model-type", family, "--checkpoint-dir", family)
            self.takt("export", family, f"{family}-out")
            saved, exported = (
                self.takt("eval --json", path, "--eval-batches 1 --seq 12 --data", TEXT).done["loss"]
                for path in (family, f"{family}-out")
            )
            self.assertEqual(saved, exported, family)
        self.refused(("train --model-type gemma", fresh), "--model-type gemma", '"llama", "mistral", "qwen2"')
        self.refused(("train --sliding-window 64", fresh), "has no --sliding-window")


if __name__ == "__main__":
    main()
