"""Pages in a real browser: nothing overflows, overlaps, is faint, runs or is fetched. Pictures of
them are left in build/pages/, to be looked at."""

import os

import page_samples
from browser import Browser
from driver import TaktTest
from harness import ROOT, main

FAULTS = """(() => {
  const faults = [], box = node => node.getBoundingClientRect();
  const shown = selector => [...document.querySelectorAll(selector)].filter(node => box(node).width);
  if (document.documentElement.scrollWidth > innerWidth) faults.push('the page scrolls sideways');
  for (const node of shown('text, circle, td, th, dd, figcaption span, .change')) {
    const own = box(node), card = box(node.closest('.card, figure, .tiles'));
    if (own.left < card.left || own.right > card.right || own.top < card.top || own.bottom > card.bottom)
      faults.push(`${node.textContent} leaves its card`);
  }
  for (const figure of shown('figure:has(svg)')) {
    for (const axis of ['.x', '.y']) {
      const labels = [...figure.querySelectorAll(axis)], texts = labels.map(node => node.textContent);
      if (!labels.length || new Set(texts).size < texts.length) faults.push(`an axis reads ${texts}`);
      labels.slice(1).forEach((node, i) => {
        const a = box(labels[i]), b = box(node);
        if (axis == '.x' ? b.left < a.right + 4 : b.bottom > a.top + 1) faults.push(`${texts} collide`);
      });
    }
  }
  const brightness = colour => colour.match(/[\\d.]+/g).slice(0, 3).reduce((sum, value, i) =>
    sum + [0.2126, 0.7152, 0.0722][i] * ((value / 255 + 0.055) / 1.055) ** 2.4, 0.05);
  for (const node of shown('h1, small, dt, em, text, .pill, .why, .answer, footer')) {
    const style = getComputedStyle(node), behind = node.closest('.card, figure, .tiles, body');
    const ratio = brightness(node.tagName == 'text' ? style.fill : style.color) /
      brightness(getComputedStyle(behind).backgroundColor);
    if (Math.max(ratio, 1 / ratio) < 4.5 || parseFloat(style.fontSize) < 12)
      faults.push(`${node.textContent} is hard to read`);
  }
  return faults;
})()"""
VIEWS = [(320, "light"), (390, "dark"), (600, "light"), (830, "dark"), (1200, "light")]


class Pages(TaktTest):
    def test_each_page_is_readable_at_each_width(self) -> None:
        pictures = ROOT / "build" / "pages"
        pictures.mkdir(exist_ok=True)
        browser = Browser()
        self.addCleanup(browser.close)
        for name, folder in page_samples.make(self.folder, int(os.environ.get("STEPS", "1000000"))).items():
            self.takt("report", folder.relative_to(self.folder))
            browser.open(folder / "report.html")
            for width, scheme in VIEWS:
                with self.subTest(f"{name} at {width}"):
                    browser.resize(width, scheme)
                    if width in (390, 1200):
                        (pictures / f"{name}-{width}.png").write_bytes(browser.picture())
                    self.assertEqual(browser.evaluate(FAULTS), [])
                    ground = browser.evaluate("getComputedStyle(document.body).backgroundColor")
                    self.assertEqual(int(ground[4:].split(",")[0]) < 128, scheme == "dark")
            with self.subTest(name):
                self.assertEqual(len(browser.seen("Network.requestWillBeSent")), 1)
                self.assertEqual(browser.seen("Log.entryAdded"), [])
                self.assertEqual(browser.evaluate("document.querySelectorAll('script, img').length"), 0)
                if name == "many":
                    shown = browser.evaluate("document.querySelector('.prompt').innerText")
                    self.assertEqual(shown, page_samples.MARKUP)


if __name__ == "__main__":
    main()
