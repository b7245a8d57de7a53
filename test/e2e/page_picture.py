"""Draws the top of a folder's page, with its first examples and its nights, as a small PNG."""

import argparse
import subprocess
import tempfile
from pathlib import Path

from browser import Browser
from driver import TAKT

CUT = """document.querySelectorAll('.examples li:nth-child(n+4), .pair, footer')
    .forEach(node => node.remove()); document.body.getBoundingClientRect().height"""


def draw(folder: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        page = Path(temporary) / "report.html"
        subprocess.run([TAKT, "report", folder.name, "--out", page], cwd=folder.parent, check=True)
        browser = Browser()
        try:
            browser.resize(1040, scale=1.5)
            browser.open(page)
            picture = browser.picture(browser.evaluate(CUT))
        finally:
            browser.close()
    command = ["pngquant", "--nofs", "--strip", "64", "-"]
    out.write_bytes(subprocess.run(command, input=picture, stdout=subprocess.PIPE, check=True).stdout)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    draw(arguments.folder.resolve(), arguments.out)
