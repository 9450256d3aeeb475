"""A table as people save it gives the clean file's result, or a message naming the cause."""

import numpy as np
import pandas as pd
import pytest

from crlkit import CrlkitError
from crlkit.tables.columns import to_variables
from crlkit.tables.files import read_table, write_table

CLEAN = "angle,shape,mass\n1.5,ball,1200\n-2.25,cube,3\n4,ball,\n0.125,cube,7\n"
VALUES = [[1.5, 0, 1200], [-2.25, 1, 3], [4, 0, np.nan], [0.125, 1, 7]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / "t.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1200", "1\u00a0200,0"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n") + ",,,\n",
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("-", "−").replace(",\n", ",n/a\n"),
        CLEAN.replace("1200", '"1,200.0"'),
        "My experiment\n" + CLEAN,
        "Masses, as weighed\nRows,4\n\n" + CLEAN,
        "sep=;\n" + EUROPEAN,
        "# " + CLEAN + "# the end\n",
    ],
)
def test_ordinary_forms(read, text):
    variables, values = to_variables(read(text))
    assert [(v.name, v.categories) for v in variables] == [
        ("angle", ()),
        ("shape", ("ball", "cube")),
        ("mass", ()),
    ]
    np.testing.assert_array_equal(values, VALUES)


@pytest.mark.parametrize("text", [CLEAN, EUROPEAN])
def test_without_a_header(read, text):
    table = read(text.partition("\n")[2])
    assert not table.attrs["header"]
    np.testing.assert_array_equal(to_variables(table)[1], VALUES)


@pytest.mark.parametrize(
    "text, message",
    [
        ("Title\n\n" + CLEAN.replace("-2.25", "n.d."), "row 5, column 'angle' holds 'n.d.'"),
        (EUROPEAN.replace("-2,25", "n.d."), "row 3, column 'angle' holds 'n.d.'"),
        (EUROPEAN.replace("1200", "1.200"), "row 2, column 'mass' holds '1.200'"),
        (CLEAN.replace("1200", '"1,200"'), "decimals or thousands"),
        (CLEAN.replace("1.5", "inf"), "row 2, column 'angle'"),
        (CLEAN.replace("1.5", "1,5"), "row 2 has a value in column 4"),
        (CLEAN.replace("4,ball", "4,Ball"), "Spell them alike"),
        (CLEAN.replace("mass", "angle"), "two columns named 'angle'"),
        (CLEAN + "3.375,Total,1210\n", "row 6"),
        ("mass,size\n1 kg,2\n2 kg,3\n", "'1 kg'"),
        ("angle\n1,5\n2,25\n3,5\n", "row 1 has fewer names"),
        ("angle,shape\n", "no rows"),
        (CLEAN.replace("ball", "bäll").encode("cp1252"), "UTF-8"),
    ],
)
def test_ambiguous_forms(read, text, message):
    with pytest.raises(CrlkitError, match=message):
        to_variables(read(text))


def test_declared_kinds(read):
    table = read("dose,hue,note\n10,350,None\n2,20,x\n,5,x\n")
    (dose, hue, note), values = to_variables(table, categorical=["dose"], circular=["hue:360"])
    assert (dose.categories, hue.period, note.categories) == (("2", "10"), 360, ("None", "x"))
    np.testing.assert_array_equal(values[:, 0], [1, 0, np.nan])
    with pytest.raises(CrlkitError, match="hue:360"):
        to_variables(table, circular=["hue"])


def test_workbooks(read, tmp_path):
    clean, path = read(CLEAN), tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["notes"]}).to_excel(book, sheet_name="cover", index=False)
        clean.to_excel(book, sheet_name="first", index=False, startrow=2, startcol=1)
    assert read_table(path).index[0] == 4
    np.testing.assert_array_equal(to_variables(read_table(path))[1], VALUES)
    with pd.ExcelWriter(path, mode="a") as book:
        clean[:3].to_excel(book, sheet_name="second", index=False)
    with pytest.raises(CrlkitError, match="several tables"):
        read_table(path)
    assert len(read_table(f"{path}:second")) == 3


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
def test_written_tables_are_inert_and_read_back(tmp_path, suffix):
    files = ["=SUM(A1).png", "'=x", "-a,b;c.png", "@é\n.png", "#1.png"]
    frame = pd.DataFrame({"file": files, "id": ["007", "1", "2", "3", "4"], "=x": np.linspace(-1, 1, 5) / 3})
    write_table(frame, path := tmp_path / f"t{suffix}")
    assert read_table(path).to_dict("list") == frame.to_dict("list")
    if suffix == ".csv":
        raw = pd.read_csv(path)
        assert not any(text[0] in "=+-@" for text in [*raw.columns, *raw.file])


@pytest.mark.parametrize(
    "text, columns, rows",
    [
        ("a.png,cat\nb.png,cat\nc.png,dog\nd.png,dog\n", ["0", "1"], 4),
        ("file,pet\na.png,cat\nb.png,dog\n", ["file", "pet"], 2),
        ("Few labels\nfile,x\na,\nb,\nc,\nd,\ne,\nf,1.5\n", ["file", "x"], 6),
        ("file,450,550,x\na,1.5,2,3\nb,2.5,3,4\n", ["file", "450", "550", "x"], 2),
        ("```\n1.5,2\n2.5,3\n3.5,4\n```\n", ["0", "1"], 3),
        ("(1.5),2\n2.5,3\n3.5,4\n", ["0", "1"], 3),
        ("0,1\n1,0\n1,1\n", ["0", "1"], 3),
        ("x\n1.5\n2\n", ["x"], 2),
        ("file,x\na.png,1\n", ["file", "x"], 1),
    ],
)
def test_a_header_is_told_from_data(read, text, columns, rows):
    table = read(text)
    assert (list(table.columns), len(table)) == (columns, rows)
