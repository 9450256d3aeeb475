import re

import numpy as np
import pytest

from crlkit import score
from crlkit.report.page import write_page
from crlkit.report.scores import score_sections

NAMES = [f"Nuclei_Intensity_MeanIntensity_{stain}" for stain in ("DAPI", "GFP", "RFP")]


@pytest.fixture
def report(tmp_path):
    def write(factors, codes, **options):
        write_page(tmp_path / "r.html", "Scores", score_sections(score(factors, codes, **options)))
        return tmp_path / "r.html"

    return write


def test_noise_is_called_chance_and_has_no_matches(look, report, random):
    factors, noise = random.normal(size=(300, 3)), random.normal(size=(300, 4, 2))
    page, _ = look(report(factors, noise))
    assert "Every score is at chance" in page.locator("section").first.inner_text()
    assert page.locator(".badge").count() == 6 and not page.locator(".match").count()
    page, _ = look(report(factors, noise, context=False))
    assert page.locator(".heat").count() and not page.locator(".match").count()


def test_only_the_recovered_factor_is_outlined(look, report, random):
    factors = random.normal(size=(300, 3))
    page, _ = look(report(factors, np.c_[random.normal(size=(300, 5)), factors[:, 1]], metrics="mcc"))
    assert page.locator(".match").all_inner_texts() == ["1.00"] and not page.locator(".badge").count()


@pytest.mark.parametrize("width", [375, 1280])
def test_long_names_stay_whole_and_nothing_is_cut_off(look, report, pair, width):
    codes = [f"Encoder_Output_Of_The_Last_Layer_{end}" for end in "abcd"]
    page, cut_off = look(report(*pair, variables=NAMES, code_names=codes, metrics="mcc,irs"), width)
    assert not cut_off
    for place in (".heat tbody th", ".scatter figcaption"):
        assert page.locator(place).all_inner_texts() == NAMES
    assert sorted(page.locator(".heat thead span").all_inner_texts()) == codes


@pytest.mark.parametrize("width", [375, 1280])
def test_matches_among_128_codes_are_in_view(look, report, random, width):
    factors = random.normal(size=(300, 6))
    page, cut_off = look(
        report(factors, np.c_[random.normal(size=(300, 122)), factors], metrics="mcc"), width
    )
    assert not cut_off
    frame = page.locator(".scroll:has(.heat)").bounding_box()
    cells = [cell.bounding_box() for cell in page.locator(".match").all()]
    assert len(cells) == 6 and all(cell["x"] + cell["width"] <= frame["x"] + frame["width"] for cell in cells)


def test_the_page_follows_dark_mode(look, report, pair):
    file = report(*pair, metrics="mcc")
    for scheme, sign in (("light", 1), ("dark", -1)):
        card = look(file, scheme=scheme)[0].locator("section").first
        colours = card.evaluate(
            "card => [getComputedStyle(card).backgroundColor, getComputedStyle(card).color]"
        )
        background, text = (np.mean([*map(int, re.findall(r"\d+", colour))]) for colour in colours)
        assert sign * (background - text) > 150
