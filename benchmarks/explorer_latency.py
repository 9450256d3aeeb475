"""Time a slider move in the browser, from its input event to the first frame with the new picture.

On a busy machine, go by the CPU time.

Usage: python benchmarks/explorer_latency.py RUN [SCREENSHOT.png]
"""

import shutil
import sys
import time

import numpy as np
from playwright.sync_api import sync_playwright

import crlkit
from crlkit.report.explorer import Explorer
from crlkit.report.explorer_server import serving

MOVE = """async share => {
    const slider = document.querySelector("input[type=range]"), view = document.querySelector("#view");
    const changed = new Promise(done => new MutationObserver(done).observe(view, {childList: true}));
    const start = performance.now();
    slider.value = +slider.min + share * (slider.max - slider.min);
    slider.dispatchEvent(new Event("input", {bubbles: true}));
    await changed;
    await new Promise(requestAnimationFrame);
    return [performance.now() - start, view.querySelectorAll("img")[1].src];
}"""

with serving(Explorer(crlkit.load_run(sys.argv[1]))) as address, sync_playwright() as driver:
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
    page = browser.new_page(viewport={"width": 1200, "height": 830})
    page.goto(address)
    page.wait_for_selector("#view img")
    moves, start = [], time.process_time()
    for share in np.linspace(0.2, 0.8, 20):
        page.wait_for_timeout(100)
        moves.append(page.evaluate(MOVE, share))
    times, pictures = zip(*moves, strict=True)
    print(f"median {np.median(times):.0f} ms, slowest {max(times):.0f} ms, {len(set(pictures))} pictures")
    print(f"server: {1000 * (time.process_time() - start) / len(moves):.0f} ms of CPU time a move")
    if sys.argv[2:]:
        page.screenshot(path=sys.argv[2])
