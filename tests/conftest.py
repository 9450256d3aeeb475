import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from crlkit.cli.main import main

SHARED = Path(__file__).parents[2] / "shared"
BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
CUT_OFF = """[document.documentElement, ...document.querySelectorAll("main *:not(svg *)")]
    .filter(item => item.clientWidth && item.scrollWidth > item.clientWidth + 2)
    .map(item => `${item.tagName}.${item.className}: ${item.textContent.trim().slice(0, 40)}`)"""


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["CRLKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared():
    """Public data that is kept beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED / "data"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run a command in this process. It must succeed, unless `fails=True`, when it must not."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as exit:
            status = exit.code
        outcome = Outcome(status, *capsys.readouterr())
        assert bool(status) == fails, outcome.err
        return outcome

    return run


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    playwright.expect.set_options(timeout=20_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)


@pytest.fixture
def look(browser):
    """Open a file or an address. Returns the page, and the elements whose content is wider than they are."""
    page = browser.new_page()

    def open_file(file, width=1280, scheme="light"):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        page.goto(file if isinstance(file, str) else file.as_uri())
        return page, page.evaluate(CUT_OFF)

    yield open_file
    page.close()
