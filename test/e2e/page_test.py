"""takt report: what a page says, and that users' text stays text. page_check.py looks at it."""

import json
import os
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import page_samples
from chatting import make_model, write_lines
from driver import DATA, TEXT, Argument, Json, TaktTest, snapshot
from harness import main
from histories import KEPT, RUN
from page_samples import MARKUP, STEERING

EMPTY_TAGS = {"meta"}
TAGS = """html head meta title style body header main footer section div span p h1 h2 h3 b em i bdi code small
    dl dt dd ul li table thead tbody tr th td figure figcaption svg line text path circle"""


class Page(HTMLParser):
    """Its text, once it is known to be well nested, and to have nothing that loads or runs."""

    def __init__(self, source: bytes) -> None:
        super().__init__()
        self.open: list[str] = []
        self.text = ""
        self.paths: list[list[tuple[float, float]]] = []
        self.feed(source.decode())
        assert not self.open and not re.search(
            r"url\(|@import|[\0-\x08\x0b-\x1f\u202a-\u202e\u2066]", source.decode()
        )
        assert not re.search(r"\b(nan|inf|null)\b", self.text), self.text

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        assert tag in TAGS.split() and not any(re.match("on|src|href", name) for name, _ in attrs), (
            tag,
            attrs,
        )
        self.open += [] if tag in EMPTY_TAGS else [tag]
        if tag == "path":
            points = re.findall(r"[ML]([^ ]+) ([^MLh]+)", dict(attrs)["d"] or "")
            self.paths.append([(float(x), float(y)) for x, y in points])
            assert all(0 <= value <= 100 for point in self.paths[-1] for value in point)

    def handle_endtag(self, tag: str) -> None:
        assert self.open.pop() == tag

    def handle_data(self, data: str) -> None:
        self.text += "" if self.open[-1:] == ["style"] else f"{data}|"


def chat(question: str, answer: str) -> Json:
    return {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}


class Report(TaktTest):
    def page(self, folder: Argument, *phrases: str) -> Page:
        page = Page(self.takt("report --out -", folder).out.encode())
        for phrase in phrases:
            self.assertIn(phrase, page.text)
        return page

    def test_each_kind_of_run_and_night_gets_its_verdict(self) -> None:
        phrases = {
            "no-step": [
                "No step yet",
                "29 Feb 2024, 23:59 UTC",
                "3.50 GiB on the fullest of 4 ranks",
                MARKUP,
            ],
            "one-step": ["Trained for 1 step|"],
            "short": ["The model got better|", "614k tokens"],
            "overfit": ["better, and then worse"],
            "skips": ["9 not finite"],
            "diverged": ["Training diverged", "step 40", "on a log scale"],
            "no-number": ["No finite value"],
            "late": ["123,456,899"],
            "long": ["5,000|"],
            "better": ["Promoted", "fell from 2.500 to 0.500", "\u221280%", "1 h 7 min", "1 Mar 2024"],
            "not_better": ["Not promoted", "no better"],
            "ruined": ["held-out examples is not finite"],
            "forgot": ["now 2.700, against 1.500", "+80%"],
            "too_few": ["Held out: 12 of 120"],
            "stopped": ["goes on from there"],
            "many": [
                "Night 42",
                "the last 30",
                "Version 21 stayed",
                MARKUP,
                "a[U+202E]b[U+2066]c[U+001B]",
                "W\u2026",
            ],
        }
        for name, folder in page_samples.make(self.folder, 5000).items():
            with self.subTest(name):
                self.page(folder, *phrases.pop(name, []))
                self.assertLess(os.path.getsize(self.takt("report --json", folder).done["path"]), 100_000)
        self.assertEqual(phrases, {})

    def test_a_curve_has_its_values_and_keeps_a_spike_among_many_steps(self) -> None:
        for steps in (4, 4000):
            lines = [
                {"event": "step", "step": i + 1, "loss": 1 + 2 * (i == 2), "grad_norm": 1}
                for i in range(steps)
            ]
            page_samples.write_lines(self.folder / "run" / "takt-history.jsonl", lines)
            points = self.page("run", "|1|1.5|2|2.5|3|").paths[0]
            self.assertEqual([y for _, y in points].count(0), 1)
            self.assertTrue(steps > 4 or points == [(25, 100), (50, 100), (75, 0), (100, 100)], points)

    def test_a_real_run_and_one_of_the_last_release(self) -> None:
        name = os.fsdecode(b"<b>\xff\xe2\x80\xae.txt")
        shutil.copy(TEXT, self.folder / name)
        steps = self.train(RUN[0], Path(name), KEPT, "--steps 10").steps
        self.page(
            "saved", "got better", "Saved at step 10", f"{steps[-1]['loss']:.3f}", "<b>\ufffd[U+202E].txt"
        )
        self.page(DATA / "checkpoint-v1" / "saved", "Trained for 3 steps", "no history", "--lr")
        (self.folder / "saved" / "takt-history.jsonl").unlink()
        self.page("saved", "got better", "no history")
        self.start("train", RUN, "--lr 1e30 --clip 0 --checkpoint-dir ruined").finish()
        self.page("ruined", "Training diverged", "No checkpoint")

    def test_it_replaces_no_file_but_a_page_and_names_a_folder_without_a_run(self) -> None:
        self.train(RUN, "--steps 1 --checkpoint-dir saved")
        for _ in range(2):
            self.assertEqual(self.takt("report saved/").out, "saved/report.html\n")
        before = snapshot(self.folder / "saved")
        self.refused("report saved --out saved/takt-history.jsonl", "saved/takt-history.jsonl", "no page")
        self.refused("report saved --out missing/page.html", "missing/page.html")
        self.refused("report missing", "missing")
        self.refused("report .", "no history, checkpoint or night")
        self.refused("report", "DIR")
        self.assertEqual(snapshot(self.folder / "saved"), before)

    def test_a_night_writes_its_page_and_keeps_only_the_latest_quotes(self) -> None:
        make_model(self)
        write_lines(self.folder / "general.jsonl", [chat(f"Why {i}?", "hall") for i in range(4)])
        out = self.folder / "out"
        log = []

        def night(answer: str, count: int) -> Json:
            log.extend([chat(f"{len(log) + i} {MARKUP[:30]}{STEERING}\0", answer) for i in range(count)])
            write_lines(self.folder / "log.jsonl", log)
            flags = "--no-yield --threads 1 --general general.jsonl --guard general.jsonl --hold-out 0.3"
            return self.takt(
                "tune --json --model model --data log.jsonl --out out --epochs 1 --lr 1e-2", flags
            ).done

        self.assertEqual(night("hall", 2)["reason"], "too_few")
        self.assertIn("Too few", Page((out / "report.html").read_bytes()).text)
        done = night("hall " + "é" * 250, 40)
        self.assertTrue(done["promoted"], done)
        for path in (out / "report.html", out / "current" / "report.html"):
            text = Page(path.read_bytes()).text
            for phrase in (
                "Night 2",
                f"to {done['loss_after']:.3f}",
                f"{MARKUP[:30]}a[U+202E]",
                "\ufffd|hall é",
                "é\u2026",
            ):
                self.assertIn(phrase, text)
            self.assertEqual(path.stat().st_mode & 0o777, 0o600)
        evaluations = [
            json.loads(line) for line in (out / "run" / "takt-history.jsonl").open() if '"eval"' in line
        ]
        for line, key in zip(evaluations, ("loss_before", "loss_after"), strict=True):
            self.assertAlmostEqual(line["loss"], done[key])
        before = snapshot(out)
        self.assertEqual(night("", 0)["reason"], "nothing_new")
        self.assertEqual(snapshot(out), before)
        night("hall Q", 40)
        nights = [json.loads(line) for line in (out / "nights.jsonl").open()]
        self.assertEqual(
            [(line["night"], "changed" in line) for line in nights], [(1, False), (2, False), (3, True)]
        )
        self.assertEqual(nights[1]["result"], done)
        self.assertEqual(self.takt("report out --out -").out, (out / "report.html").read_text())


if __name__ == "__main__":
    main()
