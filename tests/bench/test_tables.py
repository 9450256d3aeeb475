import shutil
import statistics
import subprocess

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from markupsafe import escape
from PIL import Image

import crlkit
from crlkit.bench.latex import latex, spelled_in_latex
from crlkit.bench.tables import Table

NAME = "=../../<b>a|b_ 50% & $\\frac$ *x* [1]"


def test_statistics_and_means_over_the_data(bench, tiny):
    data = {name: {"source": "synthetic", "samples": 200, "seed": seed} for seed, name in enumerate("ab")}
    methods = {"supervised": {}, "partly": {"method": "supervised", "data": ["a"]}}
    results = bench(tiny | {"data": data, "methods": methods, "seeds": [0, 1, 2], "average": True})
    values = results.runs.query("method == 'supervised'")["value"].to_numpy().reshape(2, 3)
    summary = pd.read_csv(results.folder / "summary.csv").query("method == 'supervised'")
    for row, seeds in zip(summary.itertuples(), [*values, values.mean(0)], strict=True):
        expected = np.mean(seeds), np.median(seeds), statistics.stdev(seeds)
        assert (row.mean, row.median, row.deviation) == pytest.approx(expected)
        assert f"{expected[0]:.3f} ± {expected[2]:.3f}" in (results.folder / "results.md").read_text()
        assert " | ".join(f"{seed:.3f}" for seed in seeds) in (results.folder / "seeds.md").read_text()
    assert results.summary.query("method == 'partly'")["data"].tolist() == ["a"]


def test_means_cover_scenes_and_files_together(bench, tiny):
    files = crlkit.generate("synthetic", samples=200, variables=3).folder
    data = tiny["data"] | {"files": {"source": files}}
    methods = {"raw": {"encoder": lambda observations: observations}}
    results = bench(tiny | {"data": data, "methods": methods, "references": ["pca"], "average": True})
    means = results.summary.query("data == 'Mean over the data'").set_index("method")["mean"]
    assert means.to_dict() == pytest.approx(results.runs.groupby("method")["value"].mean().to_dict())


@pytest.mark.parametrize(
    ("text", "spelled"),
    [
        ("β-VAE", r"$\beta$-VAE"),
        ("a---b", "a-{}-{}-b"),
        ("Mu\u0308ller\x07", "Müller"),
        ("x字", r"x{\ifdefined\Umathchar 字\else[U+5B57]\fi}"),
    ],
)
def test_latex_spellings(text, spelled):
    assert spelled_in_latex(text) == spelled


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_any_character_and_fits_the_page(tmp_path):
    if subprocess.run(["kpsewhich", "adjustbox.sty", "booktabs.sty"], capture_output=True).returncode:
        pytest.skip("needs adjustbox and booktabs")
    codes = [*range(0x180), *range(0x391, 0x3CA), *range(0x2010, 0x2030), *map(ord, "−≤≥≈∞→ж字🙂")]
    rows = [["".join(map(chr, codes[start : start + 5])), "-0.5 ± 0.1"] for start in range(0, len(codes), 5)]
    table = Table(NAME + 'β~^#"字', ["Method", "R²"], rows, 1, [NAME])
    start = r"\documentclass{article}\usepackage{adjustbox,booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(start + latex([table], []) + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0 and "too large" not in result.stdout, result.stdout


def test_names_stay_text_and_inside_the_folder(bench, tiny, tmp_path):
    data = {NAME: {"source": "synthetic", "samples": 200, "sweep": {"variables": [2, 3]}}, **tiny["data"]}
    grid = tiny | {"title": NAME, "data": data, "methods": {NAME: {"method": "supervised", "note": NAME}}}
    folder = bench(grid, "deep/er/out").folder
    assert all(folder in path.parents for path in tmp_path.rglob("*") if path.is_file())

    page = MarkdownIt().enable("table").render((folder / "results.md").read_text())
    assert f"<td>{escape(NAME)}</td>" in page
    assert "<b>" not in (folder / "results.html").read_text()
    assert str(escape(NAME)) in (folder / "results.html").read_text()
    assert set(pd.read_csv(folder / "results.csv")["method"]) == {f"'{NAME}"}
    spelled = r"\textless{}b\textgreater{}a\textbar{}b\_ 50\% \& \$\textbackslash{}frac\$ {*}x{*} {[}1{]}"
    assert spelled in (folder / "results.tex").read_text()
    assert Image.open(folder / "sweeps.png").width > 400


def test_published_figures_say_what_differs(bench):
    results = bench("icm-vae", quick=True, only="pendulum,chance")
    text = (results.folder / "results.md").read_text()
    assert "### circuit (simulated)" in text and "0.982 / 0.689 / 0.999" in text
    assert text.count("† The data differs") == 3 and "--quick" in text
    assert "Scored on the train split, by the icm-vae protocol: D; C; IRS." in text
    assert "ours was not" not in text

    bench("icm-vae", quick=True, only="pendulum,chance", protocol="default")
    assert "ours was not" in (results.folder / "results.md").read_text()


def test_files_replace_a_scene(bench, tmp_path):
    rng = np.random.default_rng(0)
    for index, labels in enumerate(rng.integers(40, size=(120, 4))):
        folder = tmp_path / "public" / ("test" if index % 4 == 0 else "train")
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), tuple(labels[:3])).save(folder / f"a_{'_'.join(map(str, labels))}.png")
    results = bench("icm-vae", quick=True, only="pendulum,chance", data={"pendulum": tmp_path / "public"})
    assert results.datasets["pendulum"].names == crlkit.generate("pendulum", samples=9).names
    text = (results.folder / "results.md").read_text()
    assert "### pendulum\n" in text and "Read from files" in text and text.count("† The data differs") == 2
