"""The explorer of a million runs: its size, and how long it takes to open and to answer a click.

It trains the sweep of scale.py into FOLDER, unless that is done, and needs `chromium` on the PATH.
Times are taken in the page, up to the first frame after all charts are drawn. The CPU time is that
of the page's own thread, which other work on the machine disturbs less.
"""

import argparse
import os
import random
import shutil
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Page, sync_playwright
from scale import HEADER, SWEEP, measure

OPENINGS, CLICKS = 3, 20
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
# Notes the seconds from the start of loading, or from a click, until the page is drawn.
STOPWATCH = """
window.seconds = [];
let began = 0;
addEventListener("mouseup", (event) => (began = event.timeStamp), true);
new MutationObserver(() => {
  if (document.body.ariaBusy !== "false") return;
  requestAnimationFrame(() => setTimeout(() => seconds.push((performance.now() - began) / 1000)));
}).observe(document, { subtree: true, attributeFilter: ["aria-busy"] });
"""


def time_opening(tab: Page, path: Path) -> float:
    tab.goto("about:blank")
    tab.goto(path.absolute().as_uri())
    return float(tab.wait_for_function("() => seconds[0]").json_value())


def time_click(tab: Page, rng: random.Random) -> float:
    box = tab.locator("#main .nsewdrag").bounding_box()
    assert box
    x = box["x"] + rng.uniform(0.05, 0.95) * box["width"]
    y = box["y"] + rng.uniform(0.05, 0.95) * box["height"]
    tab.mouse.move(x, y)
    tab.wait_for_timeout(400)  # or it would be a double click
    before = tab.text_content("#point")
    tab.evaluate("seconds.length = 0")
    tab.mouse.click(x, y)
    seconds = float(tab.wait_for_function("() => seconds[0]").json_value())
    assert tab.text_content("#point") != before
    return seconds


def report(title: str, tab: Page, action: Callable[[], float], repeats: int) -> None:
    session = tab.context.new_cdp_session(tab)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def thread_time() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return float(next(entry["value"] for entry in metrics if entry["name"] == "ThreadTime"))

    began = thread_time()
    seconds = [action() for _ in range(repeats)]
    times = statistics.median(seconds), max(seconds), (thread_time() - began) / repeats
    print(f"| {title} |", *(f"{time:.2f} s |" for time in times))


def benchmark(folder: Path) -> None:
    sweep, page = folder / "million", folder / "million.html"
    print(f"| a million runs | {HEADER}")
    if not sweep.exists():
        (folder / "million.yaml").write_text(SWEEP)
        measure("`run`", "-m", "semdyn", "run", folder / "million.yaml", "--results", folder)
    measure("`explore`", "-m", "semdyn", "explore", sweep, "--to", page)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=OFFLINE,
            chromium_sandbox=os.geteuid() != 0,
        )
        tab = browser.new_page(viewport={"width": 1400, "height": 900})
        tab.add_init_script(STOPWATCH)
        rng = random.Random(0)
        print("\n| in Chromium | median | most | mean CPU time |\n|---|---|---|---|")
        report("opening", tab, lambda: time_opening(tab, page), OPENINGS)
        report("a click", tab, lambda: time_click(tab, rng), CLICKS)
        print(f"\nThe page takes {page.stat().st_size / 1e6:.1f} MB.", tab.inner_text("#omissions"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="default: a temporary one")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder if arguments.folder else Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        benchmark(folder)


if __name__ == "__main__":
    main()
