"""Follows docs/fine-tuning.md. Needs curl, the Hugging Face hub, and to check the result, transformers."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from driver import TAKT
from harness import ROOT, FolderTest, main

PAGE = (ROOT / "docs" / "fine-tuning.md").read_text()
LIMIT_S = 1800


def follow(folder: Path, first: str, before: str | None = None) -> str:
    """Runs the page's commands from one heading up to another, and returns what they print."""
    text = PAGE[PAGE.index(f"## {first}") : PAGE.index(f"## {before}") if before else None]
    script = f'python() {{ {shlex.quote(os.path.abspath(sys.executable))} "$@"; }}\n'
    script += "".join(re.findall(r"(?s)```sh\n(.*?)```", text))
    path = f"{Path(TAKT).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        text=True,
        timeout=LIMIT_S,
    )
    print(done.stdout, flush=True)
    done.check_returncode()
    return done.stdout


class Guide(FolderTest):
    def test_the_tuned_model_gives_the_answer_and_keeps_its_tokenizer(self) -> None:
        (promised,) = re.findall(r"(?s)```text\n(.*?)\n```", PAGE)
        self.assertNotRegex(PAGE[: PAGE.index("## Check the result")], r"\b(python3?|pip) ")
        printed = follow(self.folder, "Download the model", "Check the result")
        self.assertIn(promised, follow(self.folder, "Check the result"))
        loss_before, loss_after = map(float, re.findall(r"(?m)^loss +(.*)", printed))
        self.assertLess(loss_after, loss_before / 10)
        original, tuned = self.folder / "smol", self.folder / "tuned"
        for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json"):
            self.assertEqual((tuned / name).read_bytes(), (original / name).read_bytes(), name)
        before, after = (json.loads((model / "config.json").read_text()) for model in (original, tuned))
        for key in ("bos_token_id", "eos_token_id", "pad_token_id", "max_position_embeddings", "rope_theta"):
            self.assertEqual(after[key], before[key], key)


if __name__ == "__main__":
    main()
