"""`takt tokenize`: files as people save them, and what is refused."""

import json
import shutil

from driver import DATA, TaktTest
from harness import main

TOKENIZE = ("tokenize --model", DATA / "chat")
BOM = b"\xef\xbb\xbf"


def chat(question, answer, **more):
    return {
        "messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    } | more


CHATS = [chat("Where is pump 3?", "In hall B."), chat("Café? ☕", "Oui.\nÀ midi."), chat("{[", '"]}')]
LINES = [json.dumps(record, ensure_ascii=False).encode() for record in CHATS]
PLAIN = b"\n".join(LINES) + b"\n"


class Tokenize(TaktTest):
    def write(self, name, contents):
        (self.folder / name).write_bytes(contents)
        return name

    def examples(self, *data):
        return self.takt(TOKENIZE, "--json --data", data).lines

    def test_it_shows_what_is_learnt_and_counts_it(self):
        nothing = json.dumps({"messages": [{"role": "user", "content": "Hello?"}]}).encode()
        steering = json.dumps(chat("\x1b[2J", "\x9b")).encode()
        name = self.write("chats.jsonl", PLAIN + nothing + b"\n" + steering)
        shown = self.takt(TOKENIZE, "--data", name).out
        self.assertIn("Where is pump 3?<|im_end|>\n<|im_start|>assistant\n⟦In hall B.<|im_end|>⟧", shown)
        self.assertIn("Café? ☕", shown)
        self.assertIn("\\x1b[2J", shown)
        self.assertNotIn("\x9b", shown)
        examples = self.examples(name)
        tokens = sum(len(example["tokens"]) for example in examples)
        learnt = sum(sum(example["learn"]) for example in examples)
        self.assertIn(f"4 examples, {tokens} tokens, {learnt} of them learnt\nleft out: 1 ", shown)

    def test_every_way_of_saving_gives_the_same_examples(self):
        expected = self.examples(self.write("plain.jsonl", PLAIN))
        self.assertEqual(len(expected), 3)
        pretty = "\n".join(json.dumps(record, indent=2) for record in CHATS).encode()
        for name, contents in {
            "windows.jsonl": BOM + PLAIN.replace(b"\n", b"\r\n"),
            "mac.jsonl": PLAIN.replace(b"\n", b"\r"),
            "blank.jsonl": b"\n \n" + PLAIN.replace(b"\n", b"\n\t\n\n"),
            "unended.jsonl": PLAIN[:-1],
            "joined.jsonl": b"".join(BOM + line + b"\n" for line in LINES),
            "misnamed.txt": PLAIN,
            "array.json": json.dumps(CHATS).encode(),
            "pretty": BOM + json.dumps(CHATS, indent=2).encode().replace(b"\n", b"\r\n"),
            "jq.json": pretty,
            "more.jsonl": PLAIN.replace(b'{"messages"', b'{"score": NaN, "id": [{}], "messages"'),
            "unfinished.jsonl": PLAIN + LINES[1][: LINES[1].index("☕".encode()) + 1],
        }.items():
            with self.subTest(name):
                self.assertEqual(self.examples(self.write(name, contents)), expected)
        parts = [self.write(f"part-{i}.jsonl", line) for i, line in enumerate([*LINES, b""])]
        self.assertEqual(self.examples(*parts), expected)
        self.assertEqual(self.examples("part-*.jsonl"), expected)

    def test_a_text_file_is_one_document_however_long(self):
        for text in ("One line.", "Grüße,\n\n  12345 世界 <|im_start|>.\n" * 6000):
            expected = self.examples(self.write("text.jsonl", json.dumps({"text": text}).encode()))
            self.assertEqual(sum(expected[0]["learn"]), len(expected[0]["tokens"]) - 1)
            for contents in (text.encode(), BOM + text.replace("\n", "\r\n").encode()):
                self.assertTrue(self.examples(self.write("text.txt", contents)) == expected)

    def test_a_broken_example_is_named_by_its_file_and_line(self):
        two = LINES[0] + b"\n\n"
        for contents, *words in [
            (two + LINES[1][:30] + b"\n" + PLAIN, "line 3", "ends too soon"),
            (two + b'{"messages": [\n' + PLAIN, "line 3", "ends too soon"),
            (two + LINES[1][:30] + b"\n", "line 3"),
            (two + b"{'text': 'x'}\n", "line 3", "double quotes"),
            (two + b"null\n", "line 3", "'{'"),
            (two + b'{"text": "caf\xe9"}\n', "line 3", "UTF-8"),
            (two + b'{"title": "x"}\n', "line 3", "messages"),
            (two + b'{"text": "x", "deep": ' + b"[" * 100000, "line 3", "32 deep"),
            (two + b'{"text": "' + b"x" * (5 << 20) + b'"}\n', "line 3", "4.00 MiB"),
            (LINES[0][9:] + b"\n" + PLAIN, "line 1"),
            (json.dumps(CHATS, indent=1).encode()[:-2], "']'"),
            (b"[\n" + LINES[0] + b",\n7]", "line 3"),
        ]:
            with self.subTest(contents[:200]):
                name = self.write("chats.jsonl", contents)
                self.refused((TOKENIZE, "--out tokens --data", name), name, *words)
                self.assertFalse(list(self.folder.glob("tokens*")))

    def test_other_files_are_refused_with_what_to_do(self):
        for name, contents, remedy in [
            ("table.CSV", b"a,b\n1,2\n", "line of JSON"),
            ("table", BOM + b'"prompt";"completion"\r\nx;y\r\n', "line of JSON"),
            ("table.parquet", b"PAR1\x15\x04" + bytes(50), "JSON Lines"),
            ("chats.jsonl.gz", b"\x1f\x8b\x08" + bytes(50), "unpack"),
            ("wide.jsonl", PLAIN.decode().encode("utf-16"), "UTF-8"),
            ("old.txt", b"one\ncaf\xe9 au lait\n", "line 2"),
            ("empty.jsonl", b"\n", "no examples"),
            ("questions.jsonl", b'{"messages": [{"role": "user", "content": "?"}]}', "nothing to learn"),
        ]:
            with self.subTest(name):
                self.refused((TOKENIZE, "--data", self.write(name, contents)), name, remedy)
        self.refused(("tokenize --data old.txt --model", DATA / "fixture/tied"), "tokenizer")

    def test_a_written_file_reads_as_its_examples_and_replaces_no_other(self):
        name = self.write("chats.jsonl", PLAIN)
        expected = self.examples(name)
        self.refused((TOKENIZE, "--data", name, "--out", name), name, "another name")
        self.assertEqual((self.folder / name).read_bytes(), PLAIN)
        self.takt(TOKENIZE, "--data", name, "--out tokens")
        self.assertEqual(self.examples("tokens"), expected)
        self.assertEqual(self.examples("tokens", name, "tokens"), expected * 3)
        self.assertEqual((self.folder / "tokens").stat().st_mode & 0o077, 0)
        whole = (self.folder / "tokens").read_bytes()
        for contents in (whole[:-1], whole[:120] + bytes([whole[120] ^ 1]) + whole[121:]):
            self.refused((TOKENIZE, "--data", self.write("damaged", contents)), "damaged", "again")

    def test_tokens_of_another_tokenizer_are_refused(self):
        self.takt(TOKENIZE, "--out tokens --data", self.write("chats.jsonl", PLAIN))
        shutil.copytree(DATA / "chat", self.folder / "other")
        tokenizer = json.loads((DATA / "chat/tokenizer.json").read_text())
        vocabulary = tokenizer["model"]["vocab"]
        vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
        self.write("other/tokenizer.json", json.dumps(tokenizer).encode())
        self.refused("tokenize --model other --data tokens", "another tokenizer")

    def test_turns_that_the_template_shortens_are_reported(self):
        call = {"type": "function", "function": {"name": "look", "arguments": {}}}
        answer = {"role": "assistant", "content": "Wait.", "tool_calls": [call]}
        line = json.dumps({"messages": [{"role": "user", "content": "Pump 4?"}, answer]}) + "\n"
        self.write("calls.jsonl", 2 * line.encode())
        self.write(
            "plain.jinja", b"{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
        )
        flags = (
            "tokenize --model",
            DATA / "chat",
            "--chat-template plain.jinja --data calls.jsonl --out tokens",
        )
        for _ in range(2):  # the second finds the count in the first one's file
            self.assertIn("shortened: 2 turns", self.takt(flags).out)

    def test_a_file_of_format_1_opens(self):
        sample = DATA / "examples-v1"
        self.assertEqual(self.examples(sample / "chats.tokens"), self.examples(sample / "chats.jsonl"))


if __name__ == "__main__":
    main()
