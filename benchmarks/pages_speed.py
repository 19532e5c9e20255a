"""Times the pages in headless Chromium.

python -m benchmarks.pages_speed report LAB
python -m benchmarks.pages_speed explorer MODEL
"""

import argparse
import shutil
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from threading import Thread

from playwright.sync_api import Browser, sync_playwright

from benchmarks.common import timed
from instruments.models.tokens import load_tokenizer
from lab import Lab
from lab.explorer import Explorer
from lab.explorer.server import Server

REPEATS, PROMPT_TOKENS = 5, 20
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
PRESS = f"""async (key) => {{
  const began = performance.now();
  document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {{ key, bubbles: true }}));
  await {PAINTED};
  return (performance.now() - began) / 1000;
}}"""


def say(what: str, seconds: list[float]) -> None:
    print(f"{what}: median {median(seconds):.3f} s, slowest {max(seconds):.3f} s, of {len(seconds)}")


def open_page(browser: Browser, url: str, ready: str) -> float:
    with browser.new_context() as context:
        page, began = context.new_page(), time.perf_counter()
        page.goto(url)
        page.wait_for_selector(ready, timeout=300_000)
        page.evaluate(PAINTED)
        return time.perf_counter() - began


def report(browser: Browser, folder: str) -> None:
    with Lab(folder) as lab, TemporaryDirectory() as scratch:
        totals, path = lab.status().totals, Path(scratch) / "report.html"
        say("make the report", [timed(lambda: path.write_text(lab.report(), "utf-8"))])
        print(f"{totals['protocols']} protocols, {totals['claims']} claims, {path.stat().st_size / 1e6:.1f} MB")
        say("open it", [open_page(browser, path.as_uri(), "h1") for _ in range(REPEATS)])
        at_figures = f"{path.as_uri()}#history"
        say("open it at the timeline", [open_page(browser, at_figures, "figure svg") for _ in range(REPEATS)])


def explorer(browser: Browser, model: str) -> None:
    with Explorer(model) as reader:
        tokenizer = load_tokenizer(reader.model)
        # Each view has a prompt of its own, so that no pass is found in a cache.
        first, *prompts = (
            tokenizer.decode(tokenizer.encode(text).ids[1 : PROMPT_TOKENS + 1]) for text in reader.calibration
        )
        say("load the model", [timed(reader.prompt, first)])
        views = []
        for prompt in prompts[:REPEATS]:
            with Server(reader, prompt) as server:
                Thread(target=server.serve_forever, daemon=True).start()
                views.append(open_page(browser, server.url, "#attribution svg"))
                if len(views) == REPEATS:
                    page = browser.new_page()
                    page.goto(server.url)
                    page.locator("#grids td").last.click()
                    say("move the position", [page.evaluate(PRESS, "ArrowLeft") for _ in range(10)])
                    say(
                        "move the layer",
                        [page.evaluate(PRESS, "ArrowUp") for _ in range(len(page.locator("#layers button").all()) - 1)],
                    )
                server.shutdown()
        say(f"first view of {len(reader.prompt(prompts[0]).tokens)} tokens", views)
        for ruler in reader.rulers[1:]:
            say(f"switch to {ruler}", [timed(reader.read, prompt, ruler) for prompt in prompts[:3]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", choices=["report", "explorer"])
    parser.add_argument("subject", help="A lab's folder, or a model.")
    options = parser.parse_args()
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        {"report": report, "explorer": explorer}[options.page](chromium, options.subject)
