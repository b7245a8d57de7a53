"""takt tune: verdicts, what is new, versions, and ending on the same bits."""

import gzip
import json
import os
import random
import shutil
import signal
import stat
import sys

from chatting import SHAPE, WORDS, chats, make_model, write_lines
from driver import LIMIT_S, SANITIZED, TEXT, Argument, Json, Process, Result, TaktTest, snapshot
from harness import main

NIGHT = "tune --json --model model --data logs/*.jsonl* --threads 1 --guard guard.jsonl"
RECIPE = "--no-yield --general general.jsonl --mix 0.2 --lora 4 --lr 1e-2 --hold-out 0.2 --dtype fp32"
SHORT, LONG = "--epochs 2", "--micro-batch 1 --microbatches 1 --seq 64 --lr 1e-3 --checkpoint-every 300"
SAYS_PEAK = """import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print("peak", usage.ru_maxrss, file=sys.stderr)
sys.exit(status != 0)"""
SERVED = ("adapter_config.json", "adapter_model.safetensors", "adapter.gguf")


def site(answer: str, count: int, seed: int) -> list[Json]:
    """Different questions with one answer, so that held-out ones gain from the others."""
    chance = random.Random(seed)
    questions = (f"{' '.join(chance.choices(WORDS, k=2))} {seed}.{i}?" for i in range(count))
    return [
        {"messages": [{"role": "user", "content": q}, {"role": "assistant", "content": answer}]}
        for q in questions
    ]


FIRST, SECOND, THIRD = site("hall C", 60, 1), site("hall Q7Z", 60, 2), site("hall X9J", 60, 3)


class Night(TaktTest):
    def setUp(self) -> None:
        super().setUp()
        make_model(self)
        self.logs, self.out = self.folder / "logs", self.folder / "out"
        self.logs.mkdir()
        write_lines(self.logs / "a.jsonl", FIRST)
        write_lines(self.folder / "general.jsonl", site("hall", 8, 8))
        write_lines(self.folder / "guard.jsonl", site("hall", 20, 9))

    def begin(self, *flags: Argument, out: str = "out", under: tuple[str, ...] = ()) -> Process:
        return self.start(NIGHT, RECIPE, SHORT, "--out", out, flags, under=under)

    def night(self, reason: str, *flags: Argument, out: str = "out") -> Result:
        result = self.succeeded(self.begin(flags, out=out).finish())
        self.assertEqual(
            (result.done["reason"], result.done["promoted"]), (reason, reason == "better"), result
        )
        return result

    def served(self, out: str = "out") -> list[bytes]:
        return [(self.folder / out / "current" / name).read_bytes() for name in SERVED]

    def versions(self) -> list[str]:
        return sorted(os.listdir(self.out / "versions"))

    def roll_back(self, flags: str) -> int:
        return self.succeeded(self.begin(flags).finish()).done["version"]


class Verdicts(Night):
    def test_a_first_night_serves_an_adapter_with_the_losses_that_it_reports(self):
        write_lines(self.folder / "held.jsonl", site("hall C", 40, 5))
        flags = NIGHT, RECIPE.replace("--hold-out 0.2", ""), SHORT, "--out out --eval-data held.jsonl"
        result = self.takt(flags, "--eval-every 5")
        counts = {
            key: result.done[key] for key in ("examples", "new_examples", "held_out_examples", "version")
        }
        self.assertEqual(counts, {"examples": 60, "new_examples": 60, "held_out_examples": 40, "version": 1})
        for key, adapter in (("loss_before", ""), ("loss_after", "--adapter out/current")):
            alone = self.takt("eval --json --model model --data held.jsonl", adapter).done["loss"]
            self.assertAlmostEqual(result.done[key], alone, 4)
        self.assertLess(result.steps[4]["val_loss"], result.done["loss_before"])
        self.assertEqual(self.served()[2][:4], b"GGUF")

    def test_with_nothing_new_it_does_nothing(self):
        self.night("better")
        before = snapshot(self.out / "versions"), snapshot(self.out / "run")
        result = self.night("nothing_new")
        self.assertEqual(
            (result.steps, result.done["new_examples"], result.done["loss_after"]), ([], 0, None)
        )
        self.assertEqual((snapshot(self.out / "versions"), snapshot(self.out / "run")), before)

    def test_with_too_few_it_promotes_nothing(self):
        for records in ([], FIRST[:3], FIRST[:1] * 100):
            write_lines(self.logs / "a.jsonl", records)
            self.assertEqual(self.night("too_few").steps, [])
            self.assertFalse(os.path.lexists(self.out / "current"))

    def test_a_rejected_night_changes_nothing_and_its_examples_stay_new(self):
        self.night("better")
        served = snapshot(self.out / "versions")
        write_lines(self.logs / "b.jsonl", SECOND)
        write_lines(self.folder / "other.jsonl", site("hall C", 20, 7))
        self.assertIsNone(self.night("not_better", "--lr 1e30 --pp 2").done["loss_after"])
        self.night("not_better", "--lr 0")
        self.assertEqual(self.night("not_better", "--lr 0").steps, [], "the same work was done twice")
        self.assertEqual(snapshot(self.out / "versions"), served)
        second = self.night("better").done
        self.assertEqual(second["new_examples"], 60)
        shutil.rmtree(self.out)
        (self.logs / "b.jsonl").rename(self.folder / "b.jsonl")
        self.night("better")
        (self.folder / "b.jsonl").rename(self.logs / "b.jsonl")
        self.assertEqual(self.night("better").done["digest"], second["digest"])

    def test_a_night_that_forgets_is_rejected_although_its_loss_falls(self):
        write_lines(self.folder / "known.jsonl", site("yes sir", 40, 6))
        self.train(
            "--model model --data known.jsonl --epochs 12 --lr 2e-2 --threads 1 --checkpoint-dir taught"
        )
        shutil.rmtree(self.folder / "model")
        self.takt("export taught model")
        write_lines(self.folder / "guard.jsonl", site("yes sir", 20, 7))
        done = self.night("forgot", "--mix 0 --epochs 6").done
        self.assertLess(done["loss_after"], done["loss_before"])
        self.assertFalse(os.path.lexists(self.out / "current"))

    def test_the_guard_compares_with_the_model_alone_on_every_night(self):
        first = self.night("better").done
        write_lines(self.logs / "b.jsonl", SECOND)
        second = self.night("better").done
        self.assertEqual(second["guard_frozen"], first["guard_before"])
        self.assertAlmostEqual(second["guard_before"], first["guard_after"], 5)

    def test_the_defaults_alone_come_to_a_verdict_and_mix_in_general_conversations(self):
        done = self.takt(
            "tune --json --no-yield --threads 1 --model model --data logs/a.jsonl --out out"
        ).done
        self.assertIn(done["reason"], ("better", "not_better", "forgot"))
        self.assertGreater(done["trained_general"], 0)


class Examples(Night):
    def test_logs_that_are_renamed_reordered_copied_or_deleted_bring_nothing_new(self):
        self.night("better")
        (self.logs / "a.jsonl").rename(self.logs / "a.jsonl.1")
        write_lines(self.logs / "a.jsonl", [{"id": i} | record for i, record in enumerate(FIRST[::-2])])
        self.assertEqual(self.night("nothing_new").done["examples"], 90)
        shutil.rmtree(self.logs)
        self.assertEqual(self.night("nothing_new").done["examples"], 0)
        self.logs.mkdir()
        write_lines(self.logs / "b.jsonl", SECOND)
        self.assertEqual(self.night("better").done["trained_old"], 0)
        write_lines(self.logs / "restored.jsonl", FIRST)
        write_lines(self.logs / "b.jsonl", THIRD, "a")
        done = self.night("better").done
        self.assertEqual((done["examples"], done["new_examples"]), (180, 60))
        self.assertGreater(done["trained_old"], 0)

    def test_the_outcome_depends_on_the_examples_and_not_on_their_files(self):
        digest = self.night("better").done["digest"]
        write_lines(self.logs / "a.jsonl", FIRST[:20:-1])
        write_lines(self.logs / "z.jsonl", FIRST[:30])
        self.assertEqual(self.night("better", out="other").done["digest"], digest)

    def test_examples_with_one_prompt_fall_on_one_side(self):
        held = self.night("better").done["held_out_examples"]
        system, more = {"role": "system", "content": "Be brief."}, SECOND[0]["messages"]
        write_lines(self.logs / "b.jsonl", [{"messages": [system, *r["messages"], *more]} for r in FIRST])
        write_lines(self.logs / "c.jsonl", [{"messages": [r["messages"][0], more[1]]} for r in FIRST])
        self.assertEqual(self.succeeded(self.begin().finish()).done["held_out_examples"], 3 * held)

        def prompts(name: str) -> set[str]:
            text = self.takt("tokenize --model model --data", self.out / "run" / name).out
            return {r["messages"][0]["content"] for r in FIRST if r["messages"][0]["content"] in text}

        self.assertEqual(len(prompts("judged.tokens")), held)
        self.assertEqual(prompts("judged.tokens") & prompts("training.tokens"), set())

    def test_when_the_share_changes_no_example_is_lost_and_none_that_was_learnt_judges(self):
        held = self.night("better").done["held_out_examples"]
        self.assertEqual(self.night("nothing_new", "--hold-out 0.9").done["held_out_examples"], held)
        write_lines(self.logs / "b.jsonl", SECOND)
        write_lines(self.folder / "held.jsonl", site("hall Q7Z", 9, 5))
        flags = NIGHT, RECIPE.replace("--hold-out 0.2", ""), SHORT, "--out out --eval-data held.jsonl"
        done = self.takt(flags).done
        self.assertEqual((done["reason"], done["trained_new"]), ("better", held + 60))
        self.assertEqual(self.night("nothing_new").done["held_out_examples"], 0)

    def test_it_says_when_what_judges_is_trained_on(self):
        write_lines(self.folder / "held.jsonl", FIRST[:5] + SECOND[:4])
        write_lines(self.folder / "guard.jsonl", site("hall", 3, 8), "a")
        flags = NIGHT, RECIPE.replace("--hold-out 0.2", ""), SHORT, "--out out --eval-data held.jsonl"
        said = self.takt(flags).err
        self.assertIn("5 of the 9 examples of --eval-data are in --data", said)
        self.assertIn("3 of the 23 examples of --guard are in --general", said)

    def test_the_guard_measures_answers_whatever_is_learnt(self):
        guards = [
            self.night("not_better", "--lr 0 --learn", learn, out=learn).done["guard_frozen"]
            for learn in ("assistant", "all")
        ]
        self.assertAlmostEqual(guards[0], guards[1], 5)

    def test_logs_that_have_been_compressed_stop_no_night(self):
        packed = gzip.compress((self.logs / "a.jsonl").read_bytes())
        (self.logs / "a.jsonl.2.gz").write_bytes(packed)
        self.assertIn("compressed files are left out: 1", self.night("better").err)
        (self.logs / "a.jsonl").unlink()
        self.night("nothing_new")
        self.failed(self.begin(out="other").finish(), 2, "a.jsonl.2.gz", "unpack")

    def test_a_broken_line_is_named_without_its_text(self):
        secret = 'my "key": is s3cr3t'
        turns = [
            {"role": "user", "text": secret},
            {"content": secret},
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": secret}}]},
            {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": secret}}]},
        ]
        broken = [{"messages": [turn]} for turn in turns] + [{"messages": secret}, {"text": [secret] * 99}]
        write_lines(self.logs / "a.jsonl", broken, "a")
        result = self.night("better")
        self.assertEqual(result.done["skipped_examples"], len(broken))
        self.assertIn('{"role": "user", "text": "..."} has no "content"', result.err)
        self.assertNotIn("s3cr3t", result.err)

    def test_a_template_that_writes_the_date_makes_nothing_new(self):
        (self.folder / "dated.jinja").write_text(
            "{{ strftime_now('%d %b') }}{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
        )
        self.night("better", "--chat-template dated.jinja")
        (self.out / "run/log.tokens").write_bytes(b"damaged")
        later = self.begin("--chat-template dated.jinja", under=("env", "SOURCE_DATE_EPOCH=1000000000"))
        self.assertEqual(self.succeeded(later.finish()).done["reason"], "nothing_new")

    def test_broken_lines_are_skipped_counted_and_named_up_to_a_share(self):
        digest = self.night("better", out="whole").done["digest"]
        lines = [json.dumps(record).encode() for record in FIRST]
        broken = [
            b"\0" * 5000,
            lines[0][:30],
            b'{"text": "\xff"}',
            b'{"messages": 3}',
            b"[1]",
            b'{"text": "' + b"a" * 5_000_000,
        ]
        for place, line in enumerate(broken):
            lines.insert(10 * place, line)
        (self.logs / "a.jsonl").write_bytes(b"\n".join([*lines, lines[1][:20]]))
        result = self.night("better")
        self.assertEqual((result.done["skipped_examples"], result.done["digest"]), (6, digest))
        for place in range(len(broken)):
            self.assertRegex(result.err, rf"a\.jsonl, line {10 * place + 1}\b")
        again = self.night("nothing_new")
        self.assertEqual(again.done["skipped_examples"], 6)
        self.assertIn("a.jsonl, line 1", again.err)
        (self.logs / "b.jsonl").write_bytes(b"[error] out of memory\n" + lines[1] + b"\n")
        self.assertEqual(self.night("nothing_new").done["skipped_examples"], 7)
        self.failed(self.begin("--max-broken 0.02").finish(), 2, "7 of the 68", "--max-broken")

    def test_an_example_that_no_row_holds_is_skipped_and_stays_new(self):
        long = [
            {"messages": [{"role": "user", "content": f"{i} " * 200}, FIRST[0]["messages"][1]]}
            for i in range(9)
        ]
        write_lines(self.logs / "b.jsonl", long)
        skipped = self.night("better", "--seq 64").done["skipped_examples"]
        self.assertGreater(skipped, 0)
        self.assertEqual(self.night("too_few", "--seq 64").done["new_examples"], skipped)


class Versions(Night):
    def test_it_keeps_the_last_few_and_goes_back(self):
        served = {}
        for number, records in enumerate((FIRST, SECOND, THIRD), 1):
            write_lines(self.logs / f"{number}.jsonl", records)
            self.night("better", "--keep-versions 2")
            served[number] = self.served()
        self.assertEqual(self.versions(), ["2", "3"])
        self.assertEqual((self.roll_back("--roll-back"), self.served()), (2, served[2]))
        self.failed(self.begin("--roll-back").finish(), 2, "no version 1")
        done = self.night("better").done
        self.assertEqual((done["new_examples"], done["version"], self.served()), (60, 4, served[3]))
        self.assertEqual(self.roll_back("--roll-back-to 0"), 0)
        self.assertFalse(os.path.lexists(self.out / "current"))
        self.assertEqual((self.roll_back("--roll-back-to 3"), self.served()), (3, served[3]))
        self.failed(self.begin("--lora 8").finish(), 2, "--lora", "--roll-back-to 0")

    def test_the_old_adapter_is_never_offered_for_a_new_model(self):
        self.night("better")
        weights = self.folder / "model/model.safetensors"
        old = weights.read_bytes()
        weights.write_bytes(old)
        self.night("nothing_new")
        weights.write_bytes(old[:-4] + bytes([old[-4] ^ 1]) + old[-3:])
        done = self.night("not_better", "--lr 0").done
        self.assertEqual((done["withdrawn"], done["new_examples"], done["version"]), (True, 60, 0))
        self.assertFalse(os.path.lexists(self.out / "current"))
        self.failed(self.begin("--roll-back-to 1").finish(), 2, "another model")
        self.assertEqual(
            self.night("better").done["digest"], self.night("better", out="fresh").done["digest"]
        )

    def test_it_starts_from_an_adapter_until_it_has_a_version(self):
        first = self.night("better", out="first").done
        done = self.night("not_better", "--adapter first/current --lr 0").done
        self.assertAlmostEqual(done["loss_before"], first["loss_after"], 5)
        write_lines(self.logs / "a.jsonl", SECOND)
        self.night("better", "--adapter first/current")
        write_lines(self.logs / "a.jsonl", THIRD)
        shutil.rmtree(self.folder / "first")
        self.night("better", "--adapter first/current")

    def test_the_served_version_is_merged_and_each_night_has_its_own_events(self):
        self.night("better", "--tensorboard events")
        write_lines(self.logs / "b.jsonl", SECOND)
        self.night("not_better", "--tensorboard events --lr 1e30")
        self.night("not_better", "--tensorboard events --lr 0")
        self.assertEqual(
            len({path.parent for path in (self.folder / "events").glob("version-*/events.*")}), 3
        )
        self.takt("export out/current merged --merge --model model")
        served, merged = (
            self.takt("eval --json --data logs/a.jsonl --model", model).done["loss"]
            for model in ("model --adapter out/current", "merged")
        )
        self.assertAlmostEqual(served, merged, 5)

    def test_an_adapter_that_could_not_be_served_is_refused_before_it_trains(self):
        config = self.folder / "model/config.json"
        self.train(SHAPE, "--tied --steps 1 --threads 1 --checkpoint-dir tied --data", TEXT)
        for path in (config, config.with_name("model.safetensors")):
            path.unlink()
        self.takt("export tied model")
        result = self.failed(self.begin("--lora-targets q_proj,lm_head").finish(), 2, "lm_head", "ties")
        self.assertEqual(result.steps, [])

    def test_only_the_owner_reads_what_holds_users_text_and_anyone_the_adapter(self):
        self.addCleanup(os.umask, os.umask(0o022))
        self.night("better")
        files = [path for path in self.out.rglob("*") if path.is_file()]
        public = {path.name for path in files if path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)}
        self.assertLessEqual(set(SERVED), public)
        self.assertEqual({name for name in public if name.endswith((".tokens", ".html", "seen"))}, set())
        self.assertTrue((self.out / "current/report.html").is_file())

    def test_what_is_not_its_own_is_left_alone(self):
        for name in ("run/notes", "current/notes", "versions/1"):
            with self.subTest(name):
                shutil.rmtree(self.out, ignore_errors=True)
                (self.out / name).parent.mkdir(parents=True)
                (self.out / name).write_text("mine")
                self.failed(self.begin().finish(), 2, "no night has made")
                self.assertEqual((self.out / name).read_text(), "mine")
        shutil.rmtree(self.out)
        self.failed(self.begin("--checkpoint-dir out").finish(), 2, "--checkpoint-dir")
        self.night("not_better", "--lr 0")
        (self.out / "run/notes").write_text("mine")
        self.night("better")
        self.assertEqual((self.out / "run/notes").read_text(), "mine")

    def test_a_copy_without_links_is_refused_with_a_remedy_that_works(self):
        self.night("better", out="first")
        shutil.copytree(self.folder / "first", self.out)
        self.failed(self.begin().finish(), 1, "not a link", "--roll-back-to")
        shutil.rmtree(self.out / "current")
        self.assertEqual(self.roll_back("--roll-back-to 1"), 1)
        self.night("nothing_new")

    def test_bad_input_is_refused_by_name(self):
        for flags, name in (
            ("--no-save", "--no-save"),
            ("--hold-out 1", "--hold-out"),
            ("--model absent", "absent"),
            ("--data absent.jsonl", "absent.jsonl"),
            ("--guard absent.jsonl", "--guard"),
            ("--lora-targets nothing", "nothing"),
            ("--total-memory 9M", "--total-memory"),
        ):
            with self.subTest(flags):
                self.failed(self.begin(flags).finish(), 2, name)
        self.refused("tune --model model --data logs/a.jsonl", "--out")
        self.refused("tune --model model --out out", "--data")
        self.night("better")


class Interruptions(Night):
    def held(self, *flags: Argument, steps: int = 50) -> Process:
        """A night that has printed so many steps. Its pipe fills long before its end."""
        return self.begin(LONG, "--epochs 60", flags).read_lines(steps)

    def unbroken(self, epochs: int) -> list[bytes]:
        self.night("better", LONG, "--epochs", epochs, out="unbroken")
        return self.served("unbroken")

    def test_after_kills_it_ends_on_the_same_bits_although_the_log_grows(self):
        expected = self.unbroken(60)
        for number, layout in ((signal.SIGKILL, ""), (signal.SIGTERM, "--pp 2"), (signal.SIGKILL, "--pp 2")):
            process = self.held(layout, steps=45)
            os.kill(process.pid, number)
            result = process.finish()
            if number == signal.SIGTERM:
                self.assertEqual(self.succeeded(result).done["reason"], "stopped")
                self.assertEqual(result.done["steps"], result.steps[-1]["step"])
            self.assertFalse(os.path.lexists(self.out / "current"))
            write_lines(self.logs / "a.jsonl", SECOND, "a")
        last = self.succeeded(self.held(steps=1).finish())
        self.assertGreater(last.steps[0]["step"], 45)
        self.assertEqual(self.served(), expected)
        self.assertEqual(self.night("not_better", "--lr 0").done["new_examples"], 180)

    def test_damaged_work_and_other_settings_start_the_night_anew(self):
        digest = self.night("better", out="other").done["digest"]
        os.kill((process := self.held()).pid, signal.SIGKILL)
        process.finish()
        (self.out / "run/training.tokens").write_bytes(b"")
        os.kill((process := self.held()).pid, signal.SIGKILL)
        self.assertIn("starts anew", process.finish().err)
        result = self.night("better")
        self.assertIn("other settings", result.err)
        self.assertEqual(result.done["digest"], digest)

    def test_a_second_night_at_once_is_refused(self):
        os.kill(self.held("--epochs 100000", steps=1).pid, signal.SIGSTOP)
        self.failed(self.begin().finish(), 2, "in use by another night")

    def test_limits_of_time_stop_it_in_any_phase_and_it_still_ends_on_the_same_bits(self):
        expected = self.unbroken(8)
        seconds, stops = 0.001, 0
        while True:
            done = self.succeeded(self.begin(LONG, f"--epochs 8 --max-seconds {seconds:.3f}").finish()).done
            if done["reason"] != "stopped":
                break
            self.assertFalse(os.path.lexists(self.out / "current"))
            seconds, stops = min(seconds * 1.5, LIMIT_S), stops + 1
        self.assertGreater(stops, 2)
        self.assertEqual((done["reason"], self.served()), ("better", expected))

    def test_it_says_when_the_limit_lets_it_get_no_further(self):
        process = self.held("--epochs 100000 --max-seconds 1000", steps=1)
        os.kill(process.pid, signal.SIGTERM)
        self.assertNotIn("--max-seconds", self.succeeded(process.finish()).err)
        late = self.night("stopped", LONG, "--epochs 100000 --max-seconds 0.001")
        self.assertIn("--max-seconds 0.001 ran out", late.err)

    def test_a_long_log_is_prepared_over_several_nights(self):
        write_lines(self.logs / "long.jsonl", chats(1000) * 20)
        seconds, counts = 0.01, [0]
        while counts[-1] < 20060:
            limit = f"--max-seconds {seconds:.3f} --epochs 100000"
            counts.append(self.night("stopped", limit).done["examples"])
            seconds *= 1.3
        self.assertTrue(any(0 < count < 20060 for count in counts), counts)


class Machine(Night):
    def test_layouts_that_keep_the_bits_serve_the_same_version(self):
        batch = "--micro-batch 1 --microbatches 2"
        reference = self.night("better", batch).done
        for layout in (
            "--pp 2 --recompute full --trace trace.json",
            "--threads 2 --swap all --checkpoint-dir work",
        ):
            shutil.rmtree(self.out)
            self.assertEqual(self.night("better", batch, layout).done["digest"], reference["digest"])
        self.assertTrue(json.loads((self.folder / "trace.json").read_text()))
        self.assertTrue(self.whole_steps("work"))
        for layout in ("--dp 2", "--tp 2", "--sp 2"):
            shutil.rmtree(self.out)
            done = self.night("better", batch, layout).done
            self.assertAlmostEqual(done["loss_after"], reference["loss_after"], 3)

    def test_ranks_of_another_launcher_do_the_same_night(self):
        digest = self.night("better", out="own").done["digest"]
        for reason in ("better", "nothing_new"):
            job = f"WORLD_SIZE=2 LOCAL_WORLD_SIZE=2 TORCHELASTIC_RUN_ID={self.folder.name}"
            ranks = [
                self.begin("--pp 2", under=("env", f"RANK={i}", f"LOCAL_RANK={i}", *job.split()))
                for i in (0, 1)
            ]
            first, second = (self.succeeded(rank.finish()) for rank in ranks)
            self.assertEqual((first.done["reason"], second.out), (reason, ""))
            self.assertEqual(first.done["digest"], digest if reason == "better" else None)

    def test_every_thread_yields_unless_told_not_to(self):
        own = os.getpriority(os.PRIO_PROCESS, 0)
        for flags, nice in ((RECIPE.replace("--no-yield", ""), 19), (RECIPE, own)):
            process = self.start(NIGHT, flags, "--epochs 100000 --out", f"out{len(flags)}").read_lines(1)
            threads = map(int, os.listdir(f"/proc/{process.pid}/task"))
            self.assertEqual({os.getpriority(os.PRIO_PROCESS, thread) for thread in threads}, {nice})
            process.close()

    def test_long_conversations_get_shorter_rows_where_the_memory_is_small(self):
        config = self.folder / "model/config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 1 << 16}))
        write_lines(self.logs / "b.jsonl", [{"messages": r["messages"] * 400} for r in SECOND[:3]])
        result = self.night("better", "--total-memory 20M --epochs 1")
        self.assertIn("do not fit the memory", result.err)
        self.assertEqual((result.done["examples"], result.done["new_examples"]), (63, 63))

    def test_an_example_that_is_skipped_for_lack_of_memory_is_read_once_there_is_more(self):
        write_lines(self.logs / "b.jsonl", [{"messages": SECOND[0]["messages"] * 1500}, SECOND[1]])
        result = self.night("better", "--total-memory 20M")
        self.assertRegex(result.err, r"b\.jsonl, line 1: .*raise --total-memory")
        self.assertIn("as before", self.night("nothing_new", "--total-memory 20M").err)
        done = self.succeeded(self.begin("--seq 64").finish()).done
        self.assertEqual((done["examples"], done["skipped_examples"]), (62, 0))

    def test_the_whole_night_stays_within_total_memory(self):
        if SANITIZED or os.environ.get("TAKT_EMULATOR"):
            self.skipTest("the process holds more than takt's memory")
        flags = "--seq 1024 --micro-batch 8 --microbatches 1 --epochs 1"
        free = self.succeeded(self.begin(flags, out="free").finish()).done
        limit = free["total_memory_bytes"] * 9 // 10
        process = self.begin(flags, "--total-memory", limit, under=(sys.executable, "-Sc", SAYS_PEAK))
        result = self.succeeded(process.finish())
        self.assertEqual(result.done["digest"], free["digest"])
        self.assertLessEqual(int(result.err.rpartition("peak ")[2]) * 1024, limit)


if __name__ == "__main__":
    main()
