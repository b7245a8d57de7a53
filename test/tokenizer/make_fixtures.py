"""make_fixtures.py LLAMA_TOKENIZE
Writes test/data/tokenizers, with the ids that the tokenizers package and llama.cpp give, and the
tokenizer of test/data/chat if that is missing."""

import itertools
import json
import sys
from pathlib import Path

import kinds
from peer_check import ids_of, llama_ids
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

FOLDER = kinds.ROOT / "test/data/tokenizers"
TEXTS = [
    "",
    " ",
    "the whole of it",
    "<s>the<s> the </s></s>\n<|im_start|> \n the<tool>the <tool> the",
    "a\n\n12345 1234567 it's IT'S '\u017f",
    "\xe9t\xe9 e\u0301te\u0301 \u1112\u1161\u11ab \ufb01ne a\u0345\u0301\u0334 \u32ff",
    "a word, swords word1 \t <mask> <mask>",
    "a \u180e\u180e b \x85\x85 c \U0002ebf0 \U00011f50\U00011f51",
]


def write_chat_tokenizer(path: Path, prose: str) -> None:
    tokenizer = Tokenizer(models.BPE())
    words = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(True), words])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=384,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=words.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(
        [prose, "system user assistant\n" * 30, "system\nuser\nassistant\n" * 30], trainer
    )
    path.write_text(tokenizer.to_str() + "\n")


def main(llama: Path) -> None:
    prose = (kinds.ROOT / "docs/design.md").read_text()
    source = kinds.mixed_texts(1, prose, 12)
    texts = TEXTS + list(itertools.islice(source, 6))
    sample = [*itertools.islice(source, 40), *[" \u180e \U0002ebf0.12345 \n\n '\u017f.123" * 6] * 8]
    learnt = {level: kinds.learn(level, sample, 400 if level else 520) for level in (False, True)}
    ids = {}
    for name, kind in kinds.KINDS.items():
        tokenizer = kinds.assemble(kind, learnt)
        ids[name] = ids_of(tokenizer, texts)
        parts = json.loads(tokenizer.to_str())
        if name in ("gpt2", "llama2"):  # as older releases wrote them
            parts["model"]["merges"] = [" ".join(pair) for pair in parts["model"]["merges"]]
        (FOLDER / name).mkdir(parents=True, exist_ok=True)
        text = json.dumps(parts, ensure_ascii=name == "gpt2", sort_keys=name == "qwen", separators=(",", ":"))
        (FOLDER / name / "tokenizer.json").write_text(text + "\n")
        if name in ("llama3", "phi3"):
            file = FOLDER / f"{name}.gguf"
            kinds.write_gguf(file, tokenizer, "llama-bpe" if name == "llama3" else None, name)
            ids[file.name] = [llama_ids(llama, file, text) for text in texts[:4] + texts[5:7]]
    cases = {"texts": texts, "gguf_texts": texts[:4] + texts[5:7], "ids": ids}
    (FOLDER / "cases.json").write_text(json.dumps(cases, separators=(",", ":")) + "\n")
    if not (chat := FOLDER.parent / "chat/tokenizer.json").exists():
        write_chat_tokenizer(chat, prose)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
