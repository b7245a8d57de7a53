"""Compares takt's ids and speed with the tokenizers package's, and with llama.cpp's ids for GGUF."""

import argparse
import array
import itertools
import json
import os
import random
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import huggingface_hub
import kinds
from tokenizers import AddedToken, Tokenizer, pre_tokenizers

PUBLISHED = (
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "ibm-granite/granite-3.1-1b-a400m-instruct",
)
PRE_NAMES = ("gpt-2", "smollm", "llama-bpe", "dbrx", "qwen2", "qwen35", "tekken", "gpt-4o", None)
END = 0xFFFFFFFF


class Takt:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder = program, folder
        self.figures: dict[str, float] = {}

    def encode(self, model: Path, texts: Sequence[str], part_bytes: int = 0) -> list[list[int]]:
        (self.folder / "texts").write_bytes(b"\0\xff".join(text.encode() for text in texts))
        paths = [self.program, model, self.folder / "texts", self.folder / "ids"]
        command = [*map(str, paths), str(part_bytes)]
        self.figures = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        results: list[list[int]] = [[]]
        for token in array.array("I", (self.folder / "ids").read_bytes()):
            if token == END:
                results.append([])
            else:
                results[-1].append(token)
        return results

    def expect(self, model: Path, texts: Sequence[str], wanted: list[list[int]], *sizes: int) -> None:
        """In parts of these sizes, and last as a whole."""
        for size in (*sizes, 0):
            for text, ours, theirs in zip(texts, self.encode(model, texts, size), wanted, strict=True):
                if ours != theirs:
                    at = next(i for i in range(len(ours) + 1) if ours[i : i + 1] != theirs[i : i + 1])
                    near = slice(max(at - 2, 0), at + 6)
                    sys.exit(
                        f"FAIL {model}, in parts of {size}: token {at} is among {ours[near]}, "
                        f"and not {theirs[near]}, in {text[:2000]!a}"
                    )

    def save(self, name: str, tokenizer: Tokenizer) -> Path:
        (self.folder / name).mkdir(exist_ok=True)
        tokenizer.save(str(self.folder / name / "tokenizer.json"))
        return self.folder / name


def ids_of(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    return [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]


def take_bytes(texts: Iterable[str], wanted: float) -> Iterator[str]:
    for text in texts:
        yield text
        if (wanted := wanted - len(text.encode())) <= 0:
            return


def growth(takt: Takt, model: Path, letter: str) -> float:
    """How many times as long a run of 1 MB takes as a run of 100 kB."""

    def seconds(texts: list[str]) -> float:
        takt.encode(model, texts)
        return float(takt.figures["encode_s"])

    whole = min(seconds([letter * 10**6]) for _ in range(3))
    return 10 * whole / min(seconds([letter * 10**5] * 10) for _ in range(3))


def check_corpus(takt: Takt, model: Path, name: str, texts: Sequence[str]) -> bool:
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    runs = [letter * 20000 + "." for letter in "a 1\n"]
    takt.expect(model, runs, ids_of(tokenizer, runs), 300)
    start = time.process_time()
    encodings = tokenizer.encode_batch_fast(texts)
    theirs = time.process_time() - start
    takt.expect(model, texts, [encoding.ids for encoding in encodings], 101)
    figures = takt.figures
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    worst = max(growth(takt, model, letter) for letter in "a 1")
    print(
        f"{name:44} same ids; {megabytes / figures['encode_s']:5.1f} MB/s, "
        f"{theirs / figures['encode_s']:4.1f} times the package's; opens in {figures['open_s']:.2f} s and "
        f"{figures['bytes'] / 1e6:4.1f} MB; ten times a run takes {worst:4.1f} times as long",
        flush=True,
    )
    return theirs >= 2 * figures["encode_s"] and worst < 25


def check_characters(takt: Takt) -> None:
    """Each step that asks Unicode something, on every character of the planes that have any."""
    points = [*range(0xD800), *range(0xE000, 0x40000), *range(0xE0000, 0xE1000), 0xF0000, 0x10FFFF]
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    # "!" merges with any byte on its left, and so shows whether a word ends before it.
    pairs = [[letter, "!"] for letter in letters]
    vocabulary = {token: index for index, token in enumerate(letters + ["".join(pair) for pair in pairs])}
    model = {"type": "BPE", "vocab": vocabulary, "merges": pairs}
    classes = r"[\p{Lu}\p{Lm}\p{Mc}\p{Nd}\p{S}]!|[\p{Ll}\p{Lm}\p{Mn}\p{Nl}\p{P}]!!|\s!!!|(?i:[a-z])!"
    pipelines: dict[str, tuple[str, kinds.Part]] = {
        "words": ("{0}! {0}1", {"pre_tokenizer": kinds.byte_level()}),
        "digits": ("{0}!", {"pre_tokenizer": kinds.steps(kinds.digits(True), kinds.byte_level(False))}),
        "classes": ("{0}!!!\n", {"normalizer": kinds.replace("#", Regex=classes)}),
        "letters": ("{0}", {"normalizer": kinds.replace("#", Regex=r"\p{L}|\p{N}|[^\S]")}),
        "added": ("{0}word\n{0}<mask>", {}),
    }
    for form in ("NFC", "NFKC", "NFD"):
        pipelines[form] = ("a\u0345{0}\u0334{0}\u0301", {"normalizer": {"type": form}})
    for name, (frame, parts) in pipelines.items():
        parts = {"model": model, "pre_tokenizer": kinds.byte_level(False)} | parts
        tokenizer = Tokenizer.from_str(json.dumps(parts))
        tokenizer.add_tokens([AddedToken("word", single_word=True), AddedToken("<mask>", lstrip=True)])
        texts = [frame.format(chr(point)) for point in points]
        texts = ["".join(texts[at : at + 32]) for at in range(0, len(texts), 32)]
        takt.expect(takt.save(name, tokenizer), texts, ids_of(tokenizer, texts))
    print(f"{len(points)} characters: same ids", flush=True)


def random_kind(chance: random.Random) -> kinds.Part:
    def flag() -> bool:
        return chance.random() < 0.5

    def pattern(*more: str) -> dict[str, str]:
        expressions = [r"\s+", r"\p{N}{1,3}", r"[a-e]+(?!\S)", r"\s+$", r"e.*?t", *more]
        strings = [" ", "e", "▁", "  ", "th", "\n"]
        return {"Regex": chance.choice(expressions)} if flag() else {"String": chance.choice(strings)}

    behaviors = ["Isolated", "Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext"]
    normalizers = [
        {"type": chance.choice(["NFC", "NFD", "NFKC", "NFKD"])},
        {"type": "Prepend", "prepend": "▁"},
        kinds.replace(chance.choice(["▁", " ", "ab"]), **pattern()),
    ]
    splits = [
        kinds.split(chance.choice(behaviors), flag(), **pattern(r" ?\p{L}+|\n", kinds.WORDS))
        for _ in range(2)
    ]
    splits += [kinds.digits(flag()), kinds.metaspace(chance.choice(["always", "never"]), flag())]
    splits = chance.sample(splits, chance.randrange(3))
    model: kinds.Part = {"ignore_merges": flag()}
    if flag():
        splits.append(kinds.byte_level(flag(), flag()))
    else:
        model |= {"unk_token": "<unk>", "fuse_unk": flag(), "byte_fallback": flag()}
    added = [
        AddedToken(text, single_word=flag(), lstrip=flag(), rstrip=flag(), normalized=flag())
        for text in chance.sample(["<mask>", "word", "<to", "<tool>", "\ufb01ne", "in"], 3)
    ]
    return {
        "normalizer": kinds.sequence("normalizers", *chance.sample(normalizers, chance.randrange(3))),
        "pre_tokenizer": kinds.steps(*splits),
        "model": model,
        "added": added,
    }


def check_pipelines(takt: Takt, prose: str, count: int) -> None:
    source = kinds.mixed_texts(3, prose, 30)
    sample = list(itertools.islice(source, 200))
    learnt = {level: kinds.learn(level, sample, 900) for level in (False, True)}
    for seed in range(count):
        tokenizer = kinds.assemble(random_kind(random.Random(seed)), learnt)
        texts = list(itertools.islice(source, 20))
        takt.expect(takt.save(f"seed-{seed}", tokenizer), texts, ids_of(tokenizer, texts), 5, 37)
    print(f"{count} random pipelines: same ids, whole and in parts", flush=True)


def llama_ids(program: Path, model: Path, text: str) -> list[int]:
    command = [str(program), "--model", str(model), "--stdin", "--ids", "--no-escape", "--log-disable"]
    output = subprocess.run(command, input=text.encode(), check=True, capture_output=True).stdout
    return [int(token) for token in json.loads(output)]


def check_gguf(takt: Takt, program: Path, models: Iterable[Path], text: str) -> None:
    # llama.cpp knows upper and lower case only in ASCII, and has the tables of an older Unicode.
    text = text.translate(dict.fromkeys(map(ord, "\u017f\U0002ebf0")))
    # It takes these for special tokens even where a vocabulary has merely learnt them.
    text = text.replace("<|endoftext|>", "").replace("</s>", "")
    for model in models:
        tried = text.encode("ascii", "ignore").decode() if model.stem in ("tekken", "gpt-4o") else text
        takt.expect(model, [tried], [llama_ids(program, model, tried)], 1001)
        print(f"{model.name:44} same ids as llama.cpp", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", type=Path, help="encode_tool")
    parser.add_argument("models", type=Path, nargs="*", help="folders and GGUF files, in place of downloads")
    parser.add_argument("--megabytes", type=float, default=10)
    parser.add_argument("--pipelines", type=int, default=500)
    parser.add_argument("--llama", type=Path, help="llama-tokenize")
    parser.add_argument("--only", nargs="+", default=["characters", "pipelines", "corpus", "gguf"])
    options = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    library = Path(sysconfig.get_path("stdlib"))
    sources = [*kinds.ROOT.glob("docs/*.md"), *kinds.ROOT.glob("*/*/*.c"), *library.glob("*.py")]
    prose = "".join(path.read_text() for path in sorted(sources))
    texts = list(take_bytes(kinds.mixed_texts(1, prose, 200), options.megabytes * 1e6))
    sample = list(take_bytes(kinds.mixed_texts(2, prose, 200), min(options.megabytes, 2) * 5e5))
    learnt = {level: kinds.learn(level, sample, 16000) for level in (False, True)}
    with tempfile.TemporaryDirectory() as folder:
        takt = Takt(options.tool, Path(folder))
        if "characters" in options.only:
            check_characters(takt)
        if "pipelines" in options.only:
            check_pipelines(takt, prose, options.pipelines)
        if "gguf" in options.only and options.llama:
            files = [Path(folder, f"{pre or 'sentencepiece'}.gguf") for pre in PRE_NAMES]
            for file, pre in zip(files, PRE_NAMES, strict=True):
                kinds.write_gguf(file, kinds.assemble(kinds.KINDS["gpt2" if pre else "llama2"], learnt), pre)
            files += filter(Path.is_file, options.models)
            check_gguf(takt, options.llama, files, "".join(take_bytes(texts, 2e5)))
        elif "gguf" in options.only:
            print("skipped GGUF: there is no llama-tokenize")
        if "corpus" in options.only:
            models = {path.name: path for path in filter(Path.is_dir, options.models)} or {
                name: Path(huggingface_hub.hf_hub_download(name, "tokenizer.json")).parent
                for name in PUBLISHED
            }
            for name, kind in kinds.KINDS.items():
                models[f"trained like {name}"] = takt.save(name, kinds.assemble(kind, learnt))
            slow = [name for name, model in models.items() if not check_corpus(takt, model, name, texts)]
            sys.exit(f"FAIL too slow: {', '.join(slow)}" if slow else 0)


if __name__ == "__main__":
    main()
