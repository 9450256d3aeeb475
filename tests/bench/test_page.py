"""The page in a browser, and the marks that the other formats share with it."""

import re

import numpy as np
import pytest

import crlkit

LONG = "an_encoder_with_a_long_name_that_differs_only_at_its_"
NOISE = {f"{LONG}worse": 1.5, f"{LONG}better": 0.1}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Two datasets, and a sweep. The rows are the true factors with more or less noise."""
    root = tmp_path_factory.mktemp("pages")
    factors = crlkit.generate("synthetic", samples=300, variables=3).factors
    methods = {}
    for name, size in NOISE.items():
        mixed = (
            factors + size * np.random.default_rng(0).normal(size=factors.shape) + (size > 1) * factors[:, :1]
        )
        np.save(root / f"{name}.npy", mixed)
        methods[name] = {"codes_file": root / f"{name}.npy"}
    entry = {"source": "synthetic", "samples": 300, "set": {"variables": 3}}
    grid = {"methods": methods, "references": ["mixtures", "chance"], "scores": ["mcc", "r2", "r2_sep"]}
    data = {"two": {"a": entry, "b": entry}, "sweep": {"a": entry | {"sweep": {"features": [4, 8]}}}}
    return {
        name: crlkit.run_bench(grid | {"data": entries}, root / name, workers=0, quick=True).folder
        for name, entries in data.items()
    }


def test_the_page_leads_with_the_notice_and_the_overall_table(look, folders):
    page, _ = look(folders["two"] / "results.html")
    first = page.locator("section").first
    assert first.locator("h2").inner_text() == "Mean over the data"
    notice, table = first.locator(".notes").bounding_box(), first.locator("table").bounding_box()
    assert "too short to compare" in first.inner_text() and notice["y"] < table["y"] < 400


def test_the_best_method_is_marked_and_references_stand_apart(look, folders):
    rows = look(folders["two"] / "results.html")[0].locator("section").first.locator("tbody tr")
    # Random mixtures have the highest R², but they are no method. The noisier codes win on R² sep.
    assert [row.locator("strong").count() for row in rows.all()] == [1, 2, 0, 0]
    styles = rows.evaluate_all("rows => rows.map(row => getComputedStyle(row).fontStyle)")
    assert styles == ["normal", "normal", "italic", "italic"]
    latex, markdown = ((folders["two"] / f"results.{kind}").read_text() for kind in ("tex", "md"))
    assert re.search(r"better & [^\n]*\\textbf\{0\.99\d\}[^\n]*\n\\midrule\nRandom mixtures", latex)
    assert re.search(r"better \|[^\n]*\*\*0\.99\d\*\*", markdown) and markdown.startswith(
        "> These are --quick"
    )


def test_the_files_are_linked(look, folders):
    page, _ = look(folders["two"] / "results.html")
    files = page.locator("a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert {"results.csv", "results.md", "results.tex"} <= set(files)
    assert all((folders["two"] / file).is_file() for file in files)


@pytest.mark.parametrize("name", ["two", "sweep"])
def test_on_a_phone_nothing_is_cut_off_or_shrunk(look, folders, name):
    page, cut_off = look(folders[name] / "results.html", 375, "dark")
    plots = page.locator("img, .bars")
    assert not cut_off and plots.count() and all(plot.bounding_box()["width"] >= 300 for plot in plots.all())
    assert page.locator("img").evaluate_all("plots => plots.every(plot => plot.width >= plot.naturalWidth)")
    assert page.locator("img").evaluate_all("plots => plots.every(p => getComputedStyle(p).filter != 'none')")
