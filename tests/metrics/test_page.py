import base64
import io
import re

import numpy as np
from PIL import Image

from crlkit import score
from crlkit.metrics.results import Scores
from crlkit.report.figures import embed_figure, embed_picture, new_figure
from crlkit.report.page import facts, notes, section, table
from crlkit.report.scores import matrices, scatter_plots, score_sections


def embedded(html):
    return base64.b64decode(re.search(r'base64,([^"]+)', html)[1])


def test_text_is_escaped_in_every_part():
    text = "<i>"
    html = section(text, text, table([text], [[text]]), notes([text]), facts({text: text}), lead=text)
    assert text not in html and html.count("&lt;i&gt;") == 8


def test_names_in_figures_are_not_formulas():
    figure, name = new_figure(), r"$\nothing$ 角度"
    axes = figure.subplots()
    axes.bar([name], [100], label=name, log=True)
    axes.set_title(name)
    axes.legend()
    drawing = embedded(embed_figure(figure)).decode()
    assert drawing.count(f">{name}</text>") == 3 and "mathdefault{10^{2}}$</text>" not in drawing


def test_pictures_keep_their_pixels(random):
    picture = random.integers(256, size=(4, 6, 1), dtype=np.uint8)
    np.testing.assert_array_equal(Image.open(io.BytesIO(embedded(embed_picture(picture)))), picture[..., 0])


def test_stored_scores_still_make_a_page(pair):
    stored = Scores.from_dict(score(*pair, context=False).to_dict())
    assert f"{stored['irs']:.3f}" in "".join(score_sections(stored)) and not scatter_plots(stored)


def test_a_wide_matrix_keeps_the_matched_codes(pair, random):
    html = matrices(
        score(pair[0], np.c_[random.normal(size=(200, 60)), pair[1]], metrics="mcc", context=False)
    )
    assert "32 of 64 columns" in html and html.count('match"') == 3


def test_scores_show_themselves_in_a_notebook(pair):
    scores = score(*pair, variables=["<b>a", "b", "c"], metrics="mcc")
    html = scores._repr_html_()
    assert "<b>" not in html and "&lt;b&gt;a" in html and f"{scores['mcc']:.3f}" in html and "Chance" in html
