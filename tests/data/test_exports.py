import shutil

import numpy as np
import pandas as pd
import pytest

from crlkit import generate, load_data


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    return generate("figure", out=tmp_path_factory.mktemp("out"), samples=10, size=16, seed=3, export=True)


@pytest.mark.parametrize("options", [{}, {"like": "figure"}, {"categorical": "shirt"}])
@pytest.mark.parametrize("source", [".", "FIGURE", "FIGURE/FIGURE.csv"])
def test_an_export_keeps_kinds_categories_graph_and_splits(source, options, figures, tmp_path):
    shutil.copytree(figures.folder / "FIGURE", tmp_path / "FIGURE")
    data = load_data(tmp_path / source, **options)
    assert (data.variables, data.graph) == (figures.variables, figures.graph)
    assert data.variables[8].categories == ("purple", "red", "striped", "checked")
    np.testing.assert_allclose(data.factors, figures.factors)
    assert data.table["split"].tolist() == figures.table["split"].tolist()


def test_an_edited_export_is_read_as_it_stands(figures, tmp_path):
    shutil.copytree(figures.folder / "FIGURE", tmp_path / "FIGURE")
    table = pd.read_csv(path := tmp_path / "FIGURE" / "FIGURE.csv")
    table.assign(shirt=["dark", "light"] * 5, rating=np.arange(10) / 3).to_csv(path, index=False)
    data = load_data(tmp_path)
    assert [v.categories for v in data.variables[8:10]] == [("dark", "light"), ("jeans", "shorts", "skirt")]
    assert (data.names[-1], data.graph) == ("rating", None)
    assert str(load_data(tmp_path, variables="age,weight").graph) == "age -> weight"


def test_an_export_under_a_name_of_causalverse_keeps_its_own_graph(tmp_path):
    stored = generate("spring", out=tmp_path, samples=6, size=16, remove_edges="h->m", export=True)
    assert load_data(tmp_path / "SPRING").graph == stored.graph


def test_force_keeps_pictures_that_crlkit_did_not_export(tmp_path, cli):
    (mine := tmp_path / "PENDULUM" / "0000001.png").parent.mkdir()
    mine.write_text("mine")
    cli(
        "generate",
        "pendulum",
        "--samples",
        5,
        "--size",
        16,
        "--export",
        "--force",
        "--out",
        tmp_path,
        fails=True,
    )
    assert mine.read_text() == "mine"
