import re
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import crlkit
from crlkit.core.graph import Graph
from crlkit.report import run_pictures
from crlkit.report.run_curves import training_section
from crlkit.report.run_diagrams import graph_diagram
from crlkit.report.run_report import write_report
from crlkit.report.run_verdict import Verdict

LONG_NAME = "Nuclei_Intensity_MeanIntensity_<i>DAPI</i>"


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    data = crlkit.generate("pendulum", samples=300, size=32)
    run = crlkit.train("icm-vae", data, out=tmp_path_factory.mktemp("report") / "run", steps=30, report=False)
    return SimpleNamespace(run=run, data=data, scores=crlkit.evaluate(run, data, counterfactual_rows=16))


@pytest.fixture
def report(scene, look):
    """The page for the run's scores with some replaced. Every variable is good, but for those in `tests`."""

    def opened(tests=None, width=1280, scheme="light", **changes):
        good = {"verdict": "good", "reason": "Fine.", "predictor_useful": True}
        measured = scene.scores.counterfactuals
        variables = {n: t | good | (tests or {}).get(n, {}) for n, t in measured["variables"].items()}
        perfect = scene.scores.metrics["mcc"] | {"value": 0.98, "per_factor": dict.fromkeys(variables, 0.98)}
        defaults = {
            "counterfactuals": measured | {"variables": variables},
            "metrics": scene.scores.metrics | {"mcc": perfect},
            "collapse": None,
        }
        write_report(scene.run, scene.data, replace(scene.scores, **defaults | changes))
        return look(scene.run.report, width, scheme)

    return opened


def part(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def test_the_worst_variable_and_its_strip_are_on_the_first_screen(report):
    failed = {"verdict": "failed", "reason": "Its error is 1.00.", "predictor_useful": False}
    page, _ = report({"light": {"verdict": "weak"}, "shadow_length": failed}, intervened=None)
    opening = page.locator("section").first
    text = " ".join(opening.inner_text().split())
    assert "Edits failed shadow_length weak light good angle, shadow_position" in text
    assert "The worst variable: shadow_length Edits failed Its error is 1.00." in text
    assert "predictor that judges the edits is useless for shadow_length," in text
    assert "do(shadow_length)" in text and opening.locator("img").count() == 16
    assert opening.locator("img").last.bounding_box()["y"] < 700

    worst, other = (page.locator(".cards > div").nth(place).inner_text() for place in (0, 1))
    assert worst.startswith("shadow_length") and "Effectiveness" not in worst and "Effectiveness" in other


def test_a_collapse_comes_first_and_nothing_is_called_trustworthy(report):
    page, _ = report(collapse="The model has collapsed.")
    lines = page.locator("section").first.inner_text().split("\n")
    assert [line for line in lines if line][:2] == [
        "Verdict",
        "The model has collapsed. Trust nothing below.",
    ]
    assert page.locator("section").first.locator(".badge.good").count() == 0


def test_a_code_that_fails_under_intervention_is_weak(scene):
    names = scene.data.names
    mcc = scene.scores.metrics["mcc"] | {"per_factor": dict(zip(names, [0.99, 0.98, 0.8, 0.01], strict=True))}
    apart = {"metrics": {"mcc": {"per_factor": dict(zip(names, [0.99, 0.6, 0.8, 0.01], strict=True))}}}
    verdict = Verdict(replace(scene.scores, metrics={"mcc": mcc}, intervened=apart, counterfactuals=None))
    assert [verdict.codes[name].grade for name in names] == ["good", "weak", "weak", "failed"]
    assert verdict.worst_first == [names[3], names[1], names[2], names[0]]


def test_figures_stand_beside_their_baselines_and_only_they_are_explained(scene, report):
    tests = scene.scores.counterfactuals["variables"]
    page, _ = report({name: {"error": None, "realism": 0.5} for name in tests})
    scores = part(page, "Counterfactual scores")
    assert "Error" not in scores.inner_text() and "Realism is" in scores.inner_text()
    card = scores.locator(".cards > div", has=page.get_by_role("heading", name="angle"))
    assert card.locator("th").all_inner_texts()[1:3] == ["the model", "doing nothing"]
    figures = [tests["angle"], *tests["angle"]["baselines"].values()]
    cells = card.locator("tr", has_text="Effectiveness").locator("td").all_inner_texts()[1:]
    assert [*map(float, cells)] == pytest.approx([each["effectiveness"] for each in figures], abs=1e-3)

    overall = part(page, "Under intervention").locator("tbody tr").first.locator("td").all_inner_texts()
    apart = scene.scores.intervened["metrics"]
    assert [*map(float, overall[2::2])] == pytest.approx([apart[k]["value"] for k in ("mcc", "r2")], abs=1e-3)


@pytest.mark.parametrize(("width", "scheme"), [(375, "dark"), (1280, "light")])
def test_nothing_is_cut_off_or_shrunk(report, width, scheme):
    page, cut_off = report(width=width, scheme=scheme)
    assert cut_off == []
    widths = "items => items.map(item => item.getBoundingClientRect().width)"
    assert min(page.locator("img, .plot svg").evaluate_all(widths)) > 70
    assert part(page, "Mechanisms").locator(".plot").count() == 4
    assert part(page, "Traversals").locator("img").count() > 0
    graph = part(page, "Graph").locator("svg:visible")
    assert graph.bounding_box()["width"] == pytest.approx(float(graph.get_attribute("width")), abs=1)
    ink = page.evaluate("getComputedStyle(document.body).color")
    assert graph.locator("text").first.evaluate("text => getComputedStyle(text).fill") == ink


def test_few_pictures_are_edited_and_the_worst_variable_is_among_them(scene, monkeypatch):
    monkeypatch.setattr(run_pictures, "MOST_EDITS", 14)
    strips = run_pictures.edit_strips(scene.run, scene.data, scene.data, ["shadow_position"])
    assert list(strips) == ["angle", "shadow_position"]
    assert [strip.count("<img") for strip in strips.values()] == [8, 8]


def test_each_stage_has_its_own_curves():
    history = pd.DataFrame(
        {
            "step": [0, 10, 20, 20, 30, 40],
            "stage": [None, None, None, 1, 1, 1],
            "train/labels": [None, 4, 2, None, None, None],
            "validation/labels": [9, 5, 3, None, None, None],
            "train/flow": [None, None, None, None, 0.9, 0.001],
            "validation/flow": [None, None, None, 7, 0.8, 0.002],
        }
    )
    text = " ".join(re.sub("<[^>]+>", " ", training_section(history)).split())
    assert text.endswith("Stage 1 labels 5 2 10 20 Stage 2 flow (log scale) 0.9 0.001 30 40")


def test_a_long_chain_is_drawn_downwards():
    names = [f"{LONG_NAME}_{number}" for number in range(6)]
    diagram = graph_diagram(Graph.of(names, pairwise(names)))
    assert diagram.count("<svg") == 1 and float(re.search(r'width="([\d.]+)"', diagram)[1]) <= 340
    assert len(set(re.findall(r">([^<]*…[^<]*)<title>", diagram))) == 6


def test_categories_angles_and_long_names_fit_a_phone(tmp_path, look):
    rng, lines = np.random.default_rng(0), [f"file,{LONG_NAME},kind,hue"]
    for row, size in enumerate(rng.random(150)):
        Image.new("RGB", (16, 16), (int(255 * size), row, 0)).save(tmp_path / f"{row}.png")
        lines.append(
            f"{row}.png,{size:.3f},{('small', 'large')[int(size > 0.5)]},{(300 + 120 * size) % 360:.0f}"
        )
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    graph = [(LONG_NAME, "kind"), (LONG_NAME, "hue"), ("kind", "hue")]
    graph = ", ".join(f"{cause}->{effect}" for cause, effect in graph)
    run = crlkit.train("icm-vae", tmp_path, graph=graph, circular="hue:360", steps=5)
    page, cut_off = look(run.report, 375)
    assert cut_off == [] and page.locator("main i:not(.legend i)").count() == 0
    mechanisms = part(page, "Mechanisms")
    assert mechanisms.locator(".plot").count() == 3 and "nan" not in mechanisms.inner_html()


def test_a_method_without_labels_shows_the_code_of_its_worst_variable(scene, look):
    run = crlkit.train("beta-vae", scene.data, steps=5)
    page, _ = look(run.report)
    mcc = run.scores["metrics"]["mcc"]
    worst = min(mcc["per_factor"], key=mcc["per_factor"].get)
    opening = page.locator("section").first.inner_text()
    assert f"The worst variable: {worst}" in opening and f"Traversal of {mcc['matching'][worst]}" in opening
    assert part(page, "Traversals").locator(".strip").count() == len(run.code_names)
    assert "predictor" not in page.inner_text("main")


def test_a_causal_model_without_labels_shows_its_graph_and_its_restarts(look):
    data = crlkit.generate("pendulum", samples=200, size=16, design="pairs")
    run = crlkit.train("ilcm", data, steps=5, refit_steps=4, restarts=2)
    page, cut_off = look(run.report, 375)
    assert cut_off == [] and part(page, "Learned graph").locator("svg:visible rect").count() == 4
    shown = part(page, "Agreement of restarts").locator("td.number").all_inner_texts()
    assert [*map(float, shown)] == pytest.approx([*run.agreement.per_code.values()], abs=0.006)
    assert "do(code.0)" in part(page, "Counterfactuals").inner_text()
    shd = run.scores["metrics"]["shd"]
    wrong = [*shd["missing"], *shd["extra"], *shd["reversed"]]
    assert wrong and all(edge in part(page, "Learned graph").inner_text() for edge in wrong)
    assert page.locator("tr", has_text="SHD").locator(".value").inner_text() == str(len(wrong))
