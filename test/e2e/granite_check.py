"""A published mixture of experts. Needs transformers, and the hub unless MODEL names its folder."""

import os
import subprocess
import sys

from chatting import write_lines
from driver import Argument, Json, Result, TaktTest, strict_json
from guide_check import LIMIT_S
from harness import ROOT, main

MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
LESSONS = {
    "Who holds the key?": "Marit Oksanen holds it, in the café by the north gate.",
    "What does code 47 mean?": "The north valve is frozen. Warm it, then open it by 2 turns.",
    "When is the filter changed?": "On every ninth Tuesday.",
    "What is 12 times 12?": "12 times 12 is 144.",
}


class Granite(TaktTest):
    def peer(self, *arguments: str) -> Json:
        command = [sys.executable, str(ROOT / "test/reference/chat_peer.py"), *arguments]
        return dict(strict_json(subprocess.check_output(command, text=True, timeout=LIMIT_S)))

    def finished(self, *arguments: Argument) -> Result:
        return self.succeeded(self.start(*arguments, "--json --timeout 600").finish(LIMIT_S))

    def test_its_loss_is_that_of_transformers_and_an_adapter_trains_in_1_gib(self) -> None:
        model = ROOT / self.peer("find", os.environ.get("MODEL") or MODEL)["folder"]
        chats = self.folder / "chats.jsonl"
        turns = [{"system": "You run the pump house.", "user": q, "assistant": a} for q, a in LESSONS.items()]
        write_lines(chats, [{"messages": [{"role": r, "content": c} for r, c in t.items()]} for t in turns])
        data = ("--seq 192 --micro-batch 1 --microbatches 1 --total-memory 1G --data", chats)
        peer, before = self.peer("eval", str(model), str(chats)), self.finished("eval", model, data).done
        print(f"loss {before['loss']}, apart by {abs(before['loss'] - peer['loss']):.1e}", flush=True)
        self.assertEqual(before["tokens"], peer["tokens"])
        self.assertAlmostEqual(before["loss"], peer["loss"], delta=1e-3)

        run = self.finished("train --lora 16 --lr 1e-3 --epochs 3 --model", model, data)
        after = self.finished("eval", run.done["checkpoint_dir"], data).done
        print(f"with the adapter {after['loss']}, in {run.done['peak_rss_bytes'] >> 20} MiB", flush=True)
        self.assertLess(after["loss"], 0.8 * before["loss"])
        self.assertLessEqual(run.done["peak_rss_bytes"], 1 << 30)


if __name__ == "__main__":
    main()
