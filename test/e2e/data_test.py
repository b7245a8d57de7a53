"""Token files, and the tokenizer's way from a model folder to an export."""

import pickle
import resource
import shutil
import struct

from driver import DATA, SHAPE, TEXT, TaktTest, snapshot
from harness import main

BATCH = "--seq 16 --micro-batch 2 --microbatches 4 --threads 1 --steps 3"
TOKENS = list(TEXT.read_bytes()[:300])


def bare(tokens, code="H"):
    return struct.pack(f"<{len(tokens)}{code}", *tokens)


def llmc(tokens, code="H"):
    magic, version = (20240520, 1) if code == "H" else (20240801, 7)
    return struct.pack("<3i1012x", magic, version, len(tokens)) + bare(tokens, code)


def npy(tokens):
    header = f"{{'descr': '<i8', 'fortran_order': False, 'shape': ({len(tokens)},), }}".ljust(117) + "\n"
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + bare(tokens, "q")


class DataTest(TaktTest):
    def write(self, **files):
        for name, content in files.items():
            (self.folder / name.replace("_", ".")).write_bytes(content)


class TokenFiles(DataTest):
    def test_the_bits_do_not_depend_on_how_tokens_are_stored_or_split(self):
        self.write(text=bytes(TOKENS), all_npy=npy(TOKENS), u16=bare(TOKENS), u32=bare(TOKENS, "I"))
        self.write(a_bin=llmc(TOKENS[:37]), b_bin=llmc(TOKENS[37:40], "I"), c_bin=npy(TOKENS[40:]))
        self.write(a_txt=bytes(TOKENS[:99]), b_txt=bytes(TOKENS[99:]))
        variants = ["all.npy", "u16 --data-format uint16", "u32 --data-format uint32", "a.bin b.bin c.bin"]
        variants += ["a.bin --data b.bin --data=c.bin --pp 2", "?.bin", "a.txt b.txt", "a.txt --data b.txt"]
        run = (SHAPE, BATCH, "--shuffle --data")
        reference = self.train(run, "text")
        for variant in variants:
            self.assertEqual(self.train(run, variant).bits, reference.bits, variant)

    def test_more_shards_than_descriptors_train_and_resume_as_one_file(self):
        self.write(all_npy=npy(TOKENS), **{f"s{i:03}_bin": llmc([t]) for i, t in enumerate(TOKENS)})
        run = (SHAPE, BATCH, "--pp 2 --checkpoint-dir saved --resume --data")
        shards = self.start("train --json", run, "s*.bin --steps 2", limits={resource.RLIMIT_NOFILE: 64})
        self.succeeded(shards.finish())
        unbroken = self.train(SHAPE, BATCH, "--data all.npy")
        self.assertEqual(self.train(run, "all.npy").bits, (unbroken.steps[2:], unbroken.done["digest"]))

    def test_a_bad_token_is_named_with_its_file_and_position(self):
        for token in (256, -100, 1 << 32):
            self.write(a_npy=npy(TOKENS[:100]), b_npy=npy([*TOKENS[:50], token, *TOKENS]))
            run = ("train --json --pp 2", SHAPE, BATCH, "--data a.npy b.npy")
            result = self.refused(run, f"b.npy holds token {token} at position 50")
            self.assertEqual(len(result.steps), 1)

    def test_a_bad_token_loses_no_step(self):
        """The second replica alone reads it, in the second step."""
        self.write(good_npy=npy(TOKENS), bad_npy=npy([*TOKENS[:230], 999, *TOKENS[231:]]))
        run = (SHAPE, BATCH, "--dp 2 --pp 2 --resume --checkpoint-dir")
        cause = "token 999 at position 230"
        result = self.refused(("train --json", run, "saved --data bad.npy"), cause, "step 1 is saved")
        self.assertEqual(len(result.steps), 1)
        (saved,) = self.takt("inspect --json saved").done["entries"]
        self.assertEqual(saved["digest"], self.train(run, "good --data good.npy --steps 1").done["digest"])
        held_out = self.refused(("train --json", run, "other --data good.npy --eval-data bad.npy"), cause)
        self.assertEqual(held_out.out, "")

    def test_what_would_train_on_nonsense_is_refused(self):
        self.write(train_bin=bare([t * 197 for t in TOKENS]), cut=llmc(TOKENS)[:-2], good=npy(TOKENS))
        run = ("train", SHAPE, BATCH, "--data")
        self.refused((run, "train.bin"), "train.bin", "--data-format uint16")
        self.refused((run, "good cut"), "--data cut is cut short")
        self.refused((run, "good", TEXT), "good is a token file")
        self.refused((run, "none*.bin"), "none*.bin")
        self.refused((run, "go?d --trace good"), "--trace")
        self.train(run[1:], "train.bin --data-format text")
        self.refused((run, "train.bin --data-format uint32"), "position 0", "--data-format")

    def test_tokens_in_a_container_are_not_taken_for_text_or_bare_tokens(self):
        self.write(tokens_pkl=pickle.dumps(TOKENS), notes_pkl=bytes(TOKENS))
        run = (SHAPE, BATCH, "--data")
        for data in [
            "tokens.pkl",
            "tokens.pkl --data-format uint16",
            DATA / "fixture/tied/model.safetensors",
        ]:
            self.refused(("train", run, data), "numpy.save")
        self.train(run, "tokens.pkl --data-format text")
        self.train(run, "notes.pkl")


class Tokenizer(DataTest):
    """The model folder is as in a download cache, where files are links."""

    RUN = (BATCH, "--pp 2 --checkpoint-dir saved --resume --data tokens.npy")

    def setUp(self):
        super().setUp()
        self.write(tokens_npy=npy(TOKENS))
        shutil.copytree(DATA / "fixture" / "tied", self.folder / "model")
        names = ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "generation_config.json"]
        self.files = {name: name.encode() * 20000 for name in names} | {"merges.txt": b""}
        for name, content in self.files.items():
            (self.folder / f"blob-{name}").write_bytes(content)
            (self.folder / "model" / name).symlink_to(f"../blob-{name}")

    def exported(self, *arguments):
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        count = self.takt("export --json", *arguments, "out").done["tokenizer_files"]
        files = snapshot(self.folder / "out")
        del files["config.json"], files["model.safetensors"]
        self.assertEqual(count, len(files))
        return files

    def test_text_is_never_bytes_unless_that_is_meant_even_if_the_tokenizer_is_broken(self):
        text = ("train --model model", BATCH, "--data", TEXT)
        self.refused(text, "model/tokenizer.json")
        self.takt(text, "--data-format text")
        for name in self.files.keys() - {"generation_config.json"}:
            (self.folder / "model" / name).unlink()
        self.takt(text)

    def test_a_run_remembers_its_tokenizer_when_the_model_is_gone(self):
        self.train("--model model", self.RUN)
        shutil.rmtree(self.folder / "model")
        self.assertEqual(self.exported("saved"), self.files)
        again = ("--model", DATA / "fixture" / "tied", "--more-steps 1 --checkpoint-dir saved --resume")
        self.refused(("train", again, "--allow-change data --data", TEXT), "saved has a tokenizer")
        self.train(again, "--allow-change recipe --data tokens.npy")
        self.assertEqual(self.exported("saved/step-00000004"), self.files)

    def test_the_copy_of_a_run_that_saved_nothing_is_replaced(self):
        self.train("--model model", self.RUN, "--steps 0")
        self.assertLess(self.files.keys(), snapshot(self.folder / "saved" / "takt-model-files").keys())
        self.train(SHAPE, "--vocab 300", self.RUN)
        self.assertEqual(self.exported("saved"), {})
        self.assertIn("--tokenizer DIR", self.takt("export saved bare").err)
        self.assertEqual(self.exported("--tokenizer model saved"), self.files)
        self.refused("export --tokenizer saved saved other", "--tokenizer saved")

    def test_an_export_overwrites_no_other_tokenizer(self):
        self.train("--model model", self.RUN)
        (self.folder / "out").mkdir()
        (self.folder / "out" / "tokenizer.json").write_text("mine")
        self.refused("export saved out", "tokenizer.json")
        self.assertEqual(snapshot(self.folder / "out"), {"tokenizer.json": b"mine"})
        self.takt("export saved out --tokenizer out")
        self.assertEqual((self.folder / "out" / "tokenizer.json").read_text(), "mine")


if __name__ == "__main__":
    main()
