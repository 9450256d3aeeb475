"""Training and scoring read a column of labels alike."""

import json

import numpy as np
import pandas as pd
import pytest

from crlkit import CrlkitError, load_data, score

ROWS = np.arange(120)
NOISE = np.random.default_rng(0).normal(size=(120, 3))


@pytest.fixture
def read(tmp_path):
    """The dataset, after checking that `score` finds the same variables, kinds and unknown values."""

    def read(**columns):
        np.save(tmp_path / "x.npy", NOISE)
        pd.DataFrame({"x": NOISE[:, 0], **columns}).to_csv(tmp_path / "labels.csv", index=False)
        data = load_data(tmp_path / "x.npy", labels=tmp_path / "labels.csv")
        known = np.isfinite(data.factors).sum(0)
        assert score(tmp_path / "labels.csv", NOISE, metrics="mcc", context=False).factors == [
            {"name": v.name, "kind": v.kind, "rows": rows}
            for v, rows in zip(data.variables, known, strict=True)
        ]
        return data

    return read


@pytest.mark.parametrize("mark", ["NA", "#N/A", "N/A", "n/a", "NaN", "NULL", "?"])
def test_a_mark_for_unknown_is_no_category(mark, read):
    data = read(salt=["Na", "K", "None", mark] * 30)
    assert data.variables[1].categories == ("K", "Na", "None") and np.isnan(data.factors[3::4, 1]).all()


def test_a_spreadsheet_error_is_no_category(read):
    with pytest.raises(CrlkitError, match="row 4, column 'kind' holds '#REF!'"):
        read(kind=["a", "b", "#REF!"] * 40)


@pytest.mark.parametrize("mark", [-9999, -999, -99, 9999, -999.9, -32768, 9.97e36])
def test_a_placeholder_is_unknown(mark, read):
    values = np.where(ROWS % 40, NOISE[:, 1], mark)
    assert np.flatnonzero(np.isnan(read(y=values).factors[:, 1])).tolist() == [0, 40, 80]
    assert score(values.astype(np.float32), NOISE[:, 1], metrics="mcc", context=False)["mcc"] > 0.999


def test_a_placeholder_shows_by_its_sign_and_a_true_value_stays(read):
    data = read(dose=np.r_[-999, 10 ** np.linspace(0, 4, 119)], price=np.r_[999, 20 * ROWS[1:]])
    assert np.isnan(data.factors).sum(0).tolist() == [0, 1, 0]


def test_two_values_are_categories_and_classes_are_pointed_out(read):
    data = read(sick=np.where(ROWS == 5, -999, ROWS % 2), dose=ROWS % 2 * 2.5, grade=ROWS % 4)
    assert [v.categories for v in data.variables] == [(), ("0", "1"), ("0", "2.5"), ()]
    assert any("continuous: grade." in note for note in data.description.notes)
    assert load_data(data, circular="dose:10").factors[:2, 2].tolist() == [0, 2.5]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d.%m.%Y", "%d-%b-%y", "%m/%d/%y", "%Y%m%d", "%B %d, %Y", "%d %B %Y", "%a, %d %b %Y", "%Y-%m"),
        *("%Y-%m-%dT%H:%M:%SZ", "%d.%m.%y %H:%M", "%d%b%Y", "%b-%y", "%d-%b"),
    ],
)
def test_dates_are_no_variable(spelling, read):
    days = pd.date_range("2024-03-01", periods=10, freq="9D")[ROWS % 10]
    assert read(taken=days.strftime(spelling)).names == ("x",)


def test_what_only_resembles_a_date_is_a_variable(read):
    assert read(month=["May", "June", "March"] * 40, marker=["Marker1", "Decoy2"] * 60).names[1:] == (
        "month",
        "marker",
    )


def test_json_lines_with_a_table_in_each_split(make, tmp_path):
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        lines = []
        for row in range(6):
            make.flat(level := 10 * row + 100 * (split == "test")).save(tmp_path / split / f"{row}.png")
            record = {"file_name": f"{row}.png", "level": level, "at": [row, 0.5], "boxes": [[1, 2]] * row}
            lines.append(json.dumps(record))
        (tmp_path / split / "metadata.jsonl").write_text("\n".join(lines))
    (tmp_path / "doses.csv").write_text("well,dose\nA,1\n")
    data = load_data(tmp_path)
    assert data.names == ("level", "at.0", "at.1") and len(data.split("test")) == 6
    assert np.array_equal(make.brightness(data), data.factors[:, 0])
    assert any("No labels were read from doses.csv" in note for note in data.description.notes)


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,0,1,0\nb,0,0,1\nc,0,0,0\n",
        "cause;c;b;a\na;0;0,5;0\nc;0;0;0\nb;1;0;0\n",
        "a,b,c\nFalse,True,False\nFalse,False,True\nFalse,False,False\n",
        ",a,sensor,b,c\na,0,1,0,0\nsensor,0,0,1,0\nb,0,0,0,1\nc,0,0,0,0\n",
        ",a,b,c\na,,1,\nb,,,1\nc,,,\n",
        "0 1 0\n0 0 1\n0 0 0\n",
        ",0,1,2\n0,0,1,0\n1,0,0,1\n2,0,0,0\n",
        "from,to\na,b\nb,c\n",
        "a->b\nb->c\n",
    ],
)
def test_a_graph_as_a_table(text, tmp_path):
    (tmp_path / "graph.csv").write_text(text)
    data = load_data((NOISE, NOISE), variables="a,b,c", graph=tmp_path / "graph.csv")
    assert sorted(data.graph.to_list()) == [["a", "b"], ["b", "c"]] and data.graph.names == data.names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\na,0,1\nb,0,0\n", "Unknown variable in .* 'c'"),
        (",a,b,c\na,0,1,0\nb,1,0,0\nc,0,0,0\n", "cycle"),
    ],
)
def test_a_bad_adjacency_table_is_refused(text, message, tmp_path):
    (tmp_path / "graph.csv").write_text(text)
    with pytest.raises(CrlkitError, match=message):
        load_data((NOISE, NOISE), variables="a,b,c", graph=tmp_path / "graph.csv")


def test_a_spreadsheets_day_numbers_are_dates_under_a_telling_name(read):
    assert read(taken=45352 + ROWS % 30, income=45352 + ROWS % 30).names == ("x", "income")


@pytest.mark.parametrize("pasted", ["<b>mint</b>&nbsp;", "**mint**", "mi\u200bnt"])
def test_pasted_markup_makes_no_new_category(pasted, read):
    with pytest.raises(CrlkitError, match="Spell them alike"):
        read(herb=[pasted, *["mint"] * 59, *["basil"] * 60])


def test_targets_need_no_variables():
    data = load_data((NOISE, {"target/a": ["yes", "no"] * 60, "target/b": [0.0, 1.0] * 60}))
    assert not data.names and data.table[["target/a", "target/b"]][:2].to_numpy().tolist() == [[1, 0], [0, 1]]
    with pytest.raises(CrlkitError, match="holds 'maybe'"):
        load_data((NOISE, {"target/a": ["maybe", "no"] * 60}))
