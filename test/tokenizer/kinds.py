"""A tokenizer of each kind, trained by the tokenizers package, and mixed text to try them on."""

import json
import random
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, trainers

sys.path.append(str(Path(__file__).resolve().parents[1] / "bench"))

import random_gguf

ROOT = Path(__file__).resolve().parents[2]
Part = dict[str, Any]
ENDS = ["<unk>", "<s>", "</s>"]
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPACES = " \t\n\r\v\f\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\u2029\u202f\u3000\ufeff\u2581"
ODDITIES = re.findall(
    "[^ ]+",
    "<s> </s> <unk> <|im_start|> <|endoftext|> <tool> <mask> word \ufb01ne e\u0301t\xe9 <0x41> 'S 'LL "
    "'\u017f \u0130 \u212b \u1100\u1161\u11a8 \uac00\u11a7 \ufdfa \u32ff \xbd \u0663 \u2167 "
    "a\u0345\u0301\u0334 \U0001f469\u200d\U0001f4bb \U0001f1ee\U0001f1f8 \u2764\ufe0f \U0002ebf0 "
    "\u0915\u093c\u093f \x01 \x7f",
)


def sequence(key: str, *steps: Part) -> Part:
    return {"type": "Sequence", key: list(steps)}


def byte_level(words: bool = True, prefix: bool = False) -> Part:
    return {"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": True, "use_regex": words}


def split(behavior: str = "Isolated", invert: bool = False, **pattern: str) -> Part:
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": invert}


def replace(content: str, **pattern: str) -> Part:
    return {"type": "Replace", "pattern": pattern, "content": content}


def metaspace(scheme: str, splits: bool) -> Part:
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": splits}


def digits(each: bool) -> Part:
    return {"type": "Digits", "individual_digits": each}


def template(*names: str) -> Part:
    items = [{"Sequence" if name == "A" else "SpecialToken": {"id": name, "type_id": 0}} for name in names]
    tokens = {name: {"id": name, "ids": [ENDS.index(name)], "tokens": [name]} for name in ENDS}
    return {"type": "TemplateProcessing", "single": items, "pair": items, "special_tokens": tokens}


def steps(*parts: Part) -> Part:
    return sequence("pretokenizers", *parts)


FALLBACK = {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
LEGACY = sequence("normalizers", {"type": "Prepend", "prepend": "▁"}, replace("▁", String=" "))
# Those without an unk_token are byte-level.
KINDS: dict[str, Part] = {
    "gpt2": {"pre_tokenizer": byte_level(), "post_processor": byte_level()},
    "smollm": {"pre_tokenizer": steps(digits(True), byte_level())},
    "llama3": {
        "pre_tokenizer": steps(split(Regex=WORDS), byte_level(False)),
        "post_processor": sequence("processors", byte_level(), template("<s>", "A")),
        "model": {"ignore_merges": True},
    },
    "qwen": {
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": steps(split(Regex=WORDS.replace("{1,3}", "")), byte_level(False)),
        "added": [AddedToken("<tool>", normalized=False), AddedToken("e\u0301t\xe9", normalized=True)],
    },
    "llama2": {"normalizer": LEGACY, "post_processor": template("<s>", "A"), "model": FALLBACK},
    "mistral": {
        "pre_tokenizer": metaspace("first", False),
        "post_processor": template("<s>", "A"),
        "model": FALLBACK,
    },
    "phi3": {
        "normalizer": LEGACY,
        "model": FALLBACK,
        "added": [
            AddedToken("<|im_start|>", special=True, rstrip=True),
            AddedToken("<|endoftext|>", special=True),
            AddedToken("<tool>"),
        ],
    },
    "gemma": {
        "normalizer": replace("▁", String=" "),
        "pre_tokenizer": split("MergedWithPrevious", String=" "),
        "post_processor": template("<s>", "A"),
        "model": FALLBACK,
        "added": [AddedToken(text, normalized=False) for text in ("\n", "\n\n", "▁▁", "\t")],
    },
    "unusual": {
        "normalizer": sequence("normalizers", {"type": "NFKC"}, replace(" ", Regex=" {2,}")),
        "pre_tokenizer": steps(metaspace("always", True), digits(False)),
        "post_processor": template("<s>", "A", "</s>"),
        "model": {"unk_token": "<unk>", "fuse_unk": True},
        "added": [AddedToken("<mask>", lstrip=True, normalized=False), AddedToken("word", single_word=True)],
    },
}


def learn(is_byte_level: bool, texts: Sequence[str], size: int) -> Part:
    """A vocabulary and its merges. Runs of spaces and of digits merge, so that splits matter."""
    tokenizer = Tokenizer(models.BPE())
    words = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.pre_tokenizer = words if is_byte_level else pre_tokenizers.Metaspace(split=False)
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        show_progress=False,
        special_tokens=ENDS + ([] if is_byte_level else [f"<0x{byte:02X}>" for byte in range(256)]),
        initial_alphabet=words.alphabet() if is_byte_level else [],
        limit_alphabet=256 if is_byte_level else size // 7,
        max_token_length=16,
    )
    lines = (text[at : at + 40] for text in texts for at in range(0, len(text), 40))
    tokenizer.train_from_iterator(texts if is_byte_level else lines, trainer)
    model: Part = json.loads(tokenizer.to_str())["model"]
    # As in Llama 3, no merge leads to some words.
    for word in ("Ġwhole", "▁whole"):
        model["vocab"].setdefault(word, len(model["vocab"]))
    return model


def is_byte_level(kind: Part) -> bool:
    return "unk_token" not in kind.get("model", {})


def assemble(kind: Part, learnt: dict[bool, Part]) -> Tokenizer:
    parts = {key: value for key, value in kind.items() if key != "added"}
    parts["model"] = learnt[is_byte_level(kind)] | kind.get("model", {})
    tokenizer = Tokenizer.from_str(json.dumps(parts))
    tokenizer.add_special_tokens([AddedToken(name, normalized=False) for name in ENDS])
    tokenizer.add_tokens(kind.get("added", []))
    return tokenizer


def write_gguf(path: Path, tokenizer: Tokenizer, pre: str | None, name: str = "") -> None:
    """As a converter would. Without `pre` it has SentencePiece's scores, some of them equal."""
    description = json.loads(tokenizer.to_str())
    tokens = [tokenizer.id_to_token(index) for index in range(tokenizer.get_vocab_size())]
    added = {token["content"]: 3 if token["special"] else 4 for token in description["added_tokens"]}
    keys: dict[str, Any] = {
        "tokens": tokens,
        "token_type": [added.get(token, 6 if token.startswith("<0x") else 1) for token in tokens],
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    if pre:
        merges = [" ".join(pair) for pair in description["model"]["merges"]]
        keys |= {"model": "gpt2", "pre": pre, "merges": merges}
    else:
        keys |= {"model": "llama", "scores": [-float(index // 3) for index in range(len(tokens))]}
    keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    sizes = {"context_length": 8, "embedding_length": 8, "block_count": 1}
    keys |= {"general.architecture": "llama", "general.name": name}
    keys |= {f"llama.{key}": value for key, value in sizes.items()}
    random_gguf.write(path, keys, [])


def fragment(chance: random.Random, prose: str) -> str:
    def some(first: int, count: int) -> str:
        """Low characters are the common ones."""
        return "".join(chr(first + int(count * chance.random() ** 4)) for _ in range(chance.randint(1, 12)))

    match chance.randrange(12):
        case 0:
            return f"{chance.random() * 10 ** chance.randrange(12):{chance.choice(['', ',.2f', 'e', '.0f'])}}"
        case 1:
            return some(0x4E00, 5000) + some(0x3041, 86) + chance.choice("。、 ")
        case 2:
            return some(*chance.choice([(0xAC00, 3000), (0x430, 32), (0x627, 36), (0xE0, 160), (0x905, 70)]))
        case 3:
            return some(0x1F600, 80)
        case 4:
            return chance.choice("aeoAu 1") + some(0x300, 112)[:3]
        case 5:
            return chance.choice(SPACES[:3]) * chance.choice([1, 1, 2, 3, 9, 40])
        case 6:
            return "".join(chance.choices(SPACES, k=chance.randint(1, 3)))
        case 7 | 8:
            return chance.choice(ODDITIES)
    start = chance.randrange(len(prose))
    return prose[start : start + chance.choice([3, 20, 150])]


def mixed_texts(seed: int, prose: str, most_fragments: int) -> Iterator[str]:
    chance = random.Random(seed)
    while True:
        yield "".join(fragment(chance, prose) for _ in range(chance.randint(1, most_fragments)))
