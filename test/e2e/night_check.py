"""Nights on SmolLM2-135M as Q4_K_M, with the defaults, served by llama-server. Needs what gguf_peers.py does.

NIGHT_DIR names a new folder in which the nights' work is left.
"""

import http.client
import json
import os
import re
import socket
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from chatting import write_lines
from driver import TAKT, Argument, Json, TaktTest, snapshot, wait_until
from gguf_peers import LIMIT_S, smollm
from harness import ROOT, main
from night_site import FACTS, UNRELATED, Question, log

MEMORY_BYTES = 400 << 20
SLOTS = 64


def request(port: int, path: str, body: Json | None = None) -> Json:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=LIMIT_S)
    try:
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
        reply: Json = json.load(connection.getresponse())
        return reply
    except ConnectionError:
        return {}
    finally:
        connection.close()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


@contextmanager
def serving(*model: str | Path) -> Iterator[int]:
    """Gives the port of a llama-server on loopback."""
    port = free_port()
    program = ROOT / os.environ["LLAMA_CPP"] / "llama-server"
    flags = f"--host 127.0.0.1 --port {port} --jinja --parallel {SLOTS} --ctx-size {128 * SLOTS}"
    with subprocess.Popen([program, "-m", *model, *flags.split()], stderr=subprocess.DEVNULL) as server:
        try:
            assert wait_until(lambda: request(port, "/health").get("status") == "ok"), "no llama-server"
            yield port
        finally:
            server.kill()


def answered(questions: list[Question], *model: str | Path) -> set[Question]:
    """Those that the model answers rightly. It prints its other answers."""
    with serving(*model) as port, ThreadPoolExecutor(SLOTS) as pool:

        def ask(question: Question) -> str:
            body = {
                "messages": [{"role": "user", "content": question.text}],
                "temperature": 0,
                "max_tokens": 48,
            }
            return str(request(port, "/v1/chat/completions", body)["choices"][0]["message"]["content"])

        answers = dict(zip(questions, pool.map(ask, questions), strict=True))
    right = {question for question, answer in answers.items() if question.is_answered_by(answer)}
    for question in questions:
        if question not in right and "--lora" in model:
            print(f"  {question.text} {answers[question]!r}")
    return right


class Nights(TaktTest):
    def out(self) -> Path:
        return ROOT / (os.environ.get("NIGHT_DIR") or self.folder / "tuned")

    def night(self, *flags: Argument) -> Json:
        command = ("tune --model", smollm(), "--data *.jsonl --total-memory 400M --no-yield --json --out")
        done = self.succeeded(self.start(command, self.out(), *flags).finish(LIMIT_S)).done
        print(json.dumps(done), flush=True)
        self.assertLessEqual(done["total_memory_bytes"], MEMORY_BYTES)
        return done

    def test_two_nights_teach_twelve_facts_and_two_bad_ones_change_nothing(self) -> None:
        current = self.out() / "current"
        write_lines(self.folder / "1.jsonl", log(FACTS[:8], 25))
        self.assertEqual(self.night()["reason"], "better")
        write_lines(self.folder / "2.jsonl", log(FACTS[8:], 25))

        served = snapshot(current)
        self.assertIn(self.night("--lr 0.05 --steps 5")["reason"], ("not_better", "forgot"))
        self.assertEqual(self.night("--mix 0")["reason"], "forgot")
        self.assertEqual(snapshot(current), served)

        self.assertEqual(self.night()["reason"], "better")
        facts = [fact.test for fact in FACTS]
        known = answered(facts + UNRELATED, smollm())
        self.assertFalse(known & set(facts))
        asked = facts + [question for question in UNRELATED if question in known]
        right = answered(asked, smollm(), "--lora", current / "adapter.gguf")
        print(f"facts: {len(right - known)} of {len(facts)}; kept: {len(right & known)} of {len(known)}")
        self.assertGreaterEqual(len(right - known), 11)
        self.assertGreaterEqual(len(known), 25)
        self.assertGreaterEqual(len(right & known), 0.9 * len(known))

    def test_the_guide_leads_to_the_answer_that_it_promises(self) -> None:
        page = (ROOT / "docs/nightly.md").read_text()
        self.assertNotRegex(page, r"\b(python3?|pip) ")
        (self.folder / "model.gguf").symlink_to(smollm())
        script = "".join(re.findall(r"(?s)```sh\n(.*?)```", page[page.index("## Gather") :]))
        script = "trap 'kill $! 2>/dev/null || :' EXIT\n" + script.replace("8080", str(free_port()))
        path = f"{Path(TAKT).parent}:{ROOT / os.environ['LLAMA_CPP']}:{os.environ['PATH']}"
        printed = subprocess.check_output(
            ["sh", "-ec", script],
            cwd=self.folder,
            env=os.environ | {"PATH": path},
            text=True,
            timeout=LIMIT_S,
        )
        self.assertIn(re.findall(r"(?s)```text\n(.*?)\n```", page)[0], printed)


if __name__ == "__main__":
    main()
