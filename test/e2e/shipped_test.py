"""The conversations that come with takt."""

import json
import unittest

from harness import ROOT, main
from night_site import FACTS, UNRELATED


def read(name):
    return [json.loads(line) for line in (ROOT / f"runtime/tune/{name}.jsonl").read_text().splitlines()]


class Shipped(unittest.TestCase):
    def test_no_question_is_both_trained_on_and_asked(self):
        general, guard = read("general"), read("guard")
        self.assertGreaterEqual(len(general), 300)
        self.assertEqual({record["source"] for record in general + guard}, {"model-written"})
        turns = [turn for record in general + guard for turn in record["messages"]]
        texts = [turn["content"] for turn in turns if turn["role"] == "user"]
        texts += [question.text for question in [*UNRELATED, *(fact.test for fact in FACTS)]]
        texts += [asked for fact in FACTS for asked in fact.asked]
        keys = ["".join(filter(str.isalnum, text.lower())) for text in texts]
        self.assertEqual([key for key in keys if keys.count(key) > 1], [])


if __name__ == "__main__":
    main()
