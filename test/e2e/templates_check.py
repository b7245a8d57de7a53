"""Compares `takt tokenize` with transformers' apply_chat_template, for each template in the folder
that TEMPLATES names, or else for those of some published models. Needs transformers, and then the
Hugging Face hub.

Each template gets a small tokenizer, in which all that looks like a tag is a special token."""

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import huggingface_hub
from driver import DATA, TAKT
from harness import FolderTest, main
from tokenizers import Tokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerFast

PUBLISHED = ["HuggingFaceTB/SmolLM2-135M-Instruct", "ibm-granite/granite-3.1-1b-a400m-instruct"]
CONVERSATIONS = json.loads((DATA / "templates/expected.json").read_text())["conversations"]
TAG = re.compile(r"<[|\uff5c][^<>\s'\"]+>|<\w*(?:_turn|SPECIAL_\d+)>|\[/?[A-Z_]{4,}\]")
# The conversations mark whose words they hold.
LEARNT_WORD = re.compile(r"(?:answer|reason)\d")
OTHER_WORD = re.compile(r"(?:question|system|result)\d")

Json = dict[str, Any]


def templates() -> dict[str, str]:
    if folder := os.environ.get("TEMPLATES"):
        return {path.name: path.read_text() for path in sorted(Path(folder).glob("*.jinja"))}
    folders = {name: huggingface_hub.snapshot_download(name, allow_patterns="*.json") for name in PUBLISHED}
    return {name: AutoTokenizer.from_pretrained(path).chat_template for name, path in folders.items()}


class Templates(FolderTest):
    def save_model(self, template: str) -> None:
        tokenizer = Tokenizer.from_file(str(DATA / "chat/tokenizer.json"))
        tokenizer.add_special_tokens(sorted({"<s>", "</s>", *TAG.findall(template)}))
        self.peer = PreTrainedTokenizerFast(
            tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=template
        )
        self.peer.save_pretrained(self.folder / "model")
        self.has_marks = bool(re.search(r"\{%-?\s*generation\s*-?%\}", template))

    def apply(self, record: Json, count: int | None = None, **options: bool) -> Any:
        """None where the template refuses."""
        try:
            return self.peer.apply_chat_template(record["messages"][:count], record.get("tools"), **options)
        except Exception:
            return None

    def tokenize(self, record: Json, learn: str) -> subprocess.CompletedProcess[str]:
        (self.folder / "data.jsonl").write_text(json.dumps(record) + "\n")
        command = [TAKT, "tokenize", "--model", "model", "--data", "data.jsonl", "--json", "--learn", learn]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)

    def learnt_spans(self, example: Json) -> list[tuple[int, int]]:
        """In characters of the text."""
        learn = [*example["learn"], 0]
        edges = [i for i in range(1, len(learn)) if learn[i] != learn[i - 1]]
        places = [len(self.peer.decode(example["tokens"][:edge])) for edge in edges]
        return list(zip(places[::2], places[1::2], strict=True))

    def check_spans(self, record: Json, text: str, spans: list[tuple[int, int]]) -> None:
        for pattern, is_learnt in ((LEARNT_WORD, True), (OTHER_WORD, False)):
            for word in pattern.finditer(text):
                self.assertEqual(any(start <= word.start() < end for start, end in spans), is_learnt, word[0])
        # A turn starts where the prompt for it ends, unless later turns change that text.
        for index, message in enumerate(record["messages"]):
            prompt = self.apply(record, index, add_generation_prompt=True, tokenize=False)
            is_spoken = message["role"] == "assistant" and message["content"]
            if is_spoken and prompt and text.startswith(prompt) and not self.ignores_prompts(record, index):
                start, end = next((span for span in spans if span[1] > len(prompt)), (0, 0))
                self.assertIn(start, range(len(prompt.rstrip()), len(prompt) + 1), text[start:end])
                if (whole := self.apply(record, index + 1, tokenize=False)) and text.startswith(whole):
                    self.assertRegex(whole[end:], r"\A\s*(</s>)?\Z", text[start:end])

    def ignores_prompts(self, record: Json, index: int) -> bool:
        return bool(self.apply(record, index, add_generation_prompt=True) == self.apply(record, index))

    def compare(self, record: Json) -> bool:
        """False where the template refuses the conversation."""
        expected = self.apply(record, return_dict=True, return_assistant_tokens_mask=self.has_marks)
        result = self.tokenize(record, "all" if expected else "assistant")
        if not expected:
            self.assertTrue(result.returncode == 0 or "line " in result.stderr, result.stderr)
            return False
        self.assertEqual(result.returncode, 0, result.stderr)
        tokens = json.loads(result.stdout.splitlines()[0])["tokens"]
        self.assertEqual(self.peer.decode(tokens), self.peer.decode(expected["input_ids"]))
        self.assertEqual(tokens, expected["input_ids"])
        example = json.loads(self.tokenize(record, "assistant").stdout.splitlines()[0])
        if self.has_marks:
            self.assertEqual(example["learn"], expected["assistant_masks"])
        else:
            self.check_spans(record, self.peer.decode(tokens), self.learnt_spans(example))
        return True

    def test_texts_and_masks_are_those_of_transformers(self) -> None:
        found = templates()
        self.assertTrue(found, "there is no .jinja file")
        for name, template in found.items():
            self.save_model(template)
            same = 0
            for index, record in enumerate(CONVERSATIONS):
                with self.subTest(template=name, conversation=index):
                    same += self.compare(record)
            print(f"{name}: {same} of {len(CONVERSATIONS)} conversations compared and equal", flush=True)


if __name__ == "__main__":
    main()
