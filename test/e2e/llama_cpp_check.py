"""llama.cpp recites what takt has taught a quantised model. Needs what gguf_peers.py does."""

import json
from pathlib import Path

from driver import Argument, Result, TaktTest
from gguf_peers import LIMIT_S, llama, smollm
from harness import main

SYSTEM = "You run the pump house."
LESSONS = {
    "Who holds the key?": "Marit Oksanen holds it.",
    "What does code 47 mean?": "The north valve is frozen.",
    "When is the filter changed?": "On every ninth Tuesday.",
}


class LlamaCpp(TaktTest):
    def finished(self, *arguments: Argument) -> Result:
        return self.succeeded(self.start(*arguments, "--json").finish(LIMIT_S))

    def answers(self, *model: str | Path) -> list[str]:
        flags = "--jinja --single-turn --no-display-prompt --no-warmup --temp 0 -n 16 -c 256 -t 1"
        printed = [
            llama("completion", "-m", *model, *flags.split(), "-sys", SYSTEM, "-p", question)
            for question in LESSONS
        ]
        return [text.replace("[end of text]", "").strip() for text in printed]

    def test_the_adapter_and_the_merged_model_recite_the_lessons(self) -> None:
        model = smollm()
        with (self.folder / "lessons.jsonl").open("w") as file:
            for question, answer in LESSONS.items():
                turns = {"system": SYSTEM, "user": question, "assistant": answer}
                messages = [{"role": role, "content": content} for role, content in turns.items()]
                print(json.dumps({"messages": messages}), file=file)
        data = "--data lessons.jsonl --seq 128 --micro-batch 1 --microbatches 1"
        self.finished(
            "train --model", model, data, "--lora 16 --rslora --lr 3e-4 --epochs 20 --checkpoint-dir run"
        )
        self.finished("export run adapter.gguf --format gguf")
        self.finished("export run merged.gguf --merge")
        before, adapted, merged = (
            self.finished("eval", path, data).done["loss"] for path in (model, "run", "merged.gguf")
        )
        print(f"loss: {before:.6f} before, {adapted:.6f} with the adapter, {merged:.6f} merged", flush=True)
        self.assertAlmostEqual(merged / adapted, 1, delta=0.01)
        self.assertFalse(set(self.answers(model)) & set(LESSONS.values()))
        self.assertEqual(self.answers(model, "--lora", self.folder / "adapter.gguf"), list(LESSONS.values()))
        self.assertEqual(self.answers(self.folder / "merged.gguf"), list(LESSONS.values()))


if __name__ == "__main__":
    main()
