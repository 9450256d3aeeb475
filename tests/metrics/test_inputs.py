"""Every form of input gives the arrays' result."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from crlkit import CrlkitError, score


def mcc(factors, codes, **options):
    return score(factors, codes, metrics="mcc", context=False, **options)


@pytest.fixture
def tables(pair):
    files = [f"images/{row:03}.png" for row in range(200)]
    factors = pd.DataFrame(pair[0], columns=["a", "b", "c"]).assign(file=files)
    return factors, pd.DataFrame(pair[1]).add_prefix("code.").assign(file=files)


WRITERS = {
    "x.npy": np.save,
    "x.npz": lambda path, x: np.savez(path, only=x),
    "x.npz:codes": lambda path, x: np.savez(path, codes=x, other=-x[::-1]),
    "x.csv": lambda path, x: pd.DataFrame(x).to_csv(path),
    "plain.csv": lambda path, x: pd.DataFrame(x).to_csv(path, index=False),
    "x.tsv": lambda path, x: np.savetxt(path, x, delimiter="\t"),
    "x.txt": np.savetxt,
    "x.xlsx": lambda path, x: pd.DataFrame(x).to_excel(path),
    "x.parquet": lambda path, x: pd.DataFrame(x).to_parquet(path),
    "x.safetensors": lambda path, x: safetensors.numpy.save_file({"codes": x}, path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_files(pair, tmp_path, name):
    WRITERS[name](tmp_path / name.partition(":")[0], pair[1])
    scores = mcc(pair[0], tmp_path / name)
    assert scores["mcc"] == pytest.approx(mcc(*pair)["mcc"]) and len(scores.codes) == 4


def test_tensors(pair, tmp_path):
    import safetensors.torch
    import torch

    codes = torch.tensor(pair[1], requires_grad=True).bfloat16()
    expected = mcc(pair[0], codes.detach().double().numpy())["mcc"]
    torch.save({"z": codes}, tmp_path / "x.pt")
    safetensors.torch.save_file({"z": codes}, tmp_path / "x.safetensors")
    for given in (codes, list(codes), tmp_path / "x.pt", tmp_path / "x.safetensors:z"):
        assert mcc(torch.tensor(pair[0]), given)["mcc"] == pytest.approx(expected)
    torch.save({"z": Path("anything")}, tmp_path / "object.pt")
    with pytest.raises(CrlkitError, match="Python objects"):
        mcc(pair[0], tmp_path / "object.pt")


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".safetensors", ".xlsx", ".parquet", ".csv"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04\xff damaged"])
def test_damaged_files_are_named(pair, tmp_path, suffix, content):
    (tmp_path / f"bad{suffix}").write_bytes(content)
    with pytest.raises(CrlkitError, match=f"bad{suffix}"):
        mcc(pair[0], tmp_path / f"bad{suffix}")


def test_an_archive_needs_a_key_and_pickles_are_refused(pair, tmp_path):
    np.savez(tmp_path / "x.npz", z=pair[0], c=pair[1], objects=np.array([{}]))
    for key, message in (("", "z, c, objects"), (":q", "Unknown array"), (":objects", "Python objects")):
        with pytest.raises(CrlkitError, match=message):
            mcc(pair[0], f"{tmp_path}/x.npz{key}")


def test_rows_are_joined_on_their_key_and_strays_are_counted(pair, tables):
    factors, codes = tables
    scores = mcc(factors[5:], codes[:-2].sample(frac=1, random_state=0))
    assert scores["mcc"] == pytest.approx(mcc(pair[0][5:-2], pair[1][5:-2])["mcc"])
    assert "2 rows of the factors and 5 rows of the codes" in scores.warnings[0]


def test_a_file_may_be_named_with_or_without_its_folder(pair, tables):
    factors, codes = tables
    factors = factors.assign(render_path=factors.pop("file").str.replace("images/", "FALL\\"))
    assert mcc(factors, codes[::-1])["mcc"] == pytest.approx(mcc(*pair)["mcc"])


def test_repeated_ids_join_with_their_view_and_group_the_rows(pair, tables):
    keys = {"id": np.arange(200) // 4, "view": np.arange(200) % 4}
    factors, codes = (table.drop(columns="file").assign(**keys) for table in tables)
    scores = mcc(factors, codes[::-1])
    assert scores["mcc"] == pytest.approx(mcc(*pair)["mcc"]) and scores.groups == 50
    assert "Bookkeeping columns were not scored: id, view." in scores.warnings
    assert mcc(factors, codes.drop(columns="view")) == scores
    with pytest.raises(CrlkitError, match="one to one"):
        mcc(factors, codes[::-1].drop(columns="view"))


def test_keys_that_cannot_be_joined_are_refused(tables):
    factors, codes = tables
    with pytest.raises(CrlkitError, match="share no value"):
        mcc(factors, codes.assign(file="other" + codes.file.str[7:]))
    with pytest.raises(CrlkitError, match="same index in different orders"):
        mcc(factors.drop(columns="file"), codes[::-1].drop(columns="file"))


def test_an_index_column_is_not_a_factor(pair):
    scores = mcc(np.c_[np.arange(200), pair[0]], pair[1])
    assert scores == mcc(*pair) and "counts the rows" in scores.warnings[0]


def test_a_split_column_selects_the_test_rows(pair, tables):
    factors, codes = tables
    scores = mcc(factors, codes.assign(split=["train"] * 120 + ["test"] * 80))
    assert scores["mcc"] == pytest.approx(mcc(pair[0][120:], pair[1][120:])["mcc"])
    assert "80 test rows" in scores.warnings[0]


def test_columns_are_chosen_typed_and_grouped_by_name(tables):
    factors, codes = tables
    factors = factors.assign(well=np.arange(200) // 20, side=np.where(factors.a > 0, "left", "right"))
    scores = mcc(factors, codes, groups="well", circular=["b:10"])
    assert {factor["name"]: factor["kind"][:3] for factor in scores.factors} == {
        "a": "con",
        "b": "cir",
        "c": "con",
        "side": "cat",
    }
    assert scores.groups == 10
    assert list(mcc(factors, codes, variables=["c", "a"]).matching) == ["c", "a"]
    with pytest.raises(CrlkitError, match="Did you mean 'well'"):
        mcc(factors, codes, groups="wel")


def test_command_prints_a_table_json_and_a_safe_page(cli, tables, tmp_path):
    name = "<script>[red]$x$"
    tables[0].rename(columns={"a": name}).to_csv(tmp_path / "f.csv", index=False)
    tables[1].to_csv(tmp_path / "c.csv", index=False)
    arguments = ("score", tmp_path / "f.csv", tmp_path / "c.csv")
    result = cli(*arguments, "--json", "--report", tmp_path / "r.html").json
    assert list(result["metrics"]) == [
        *("mcc", "r2", "dci_disentanglement", "dci_completeness", "dci_informativeness", "irs")
    ]
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "http" not in page
    assert page.count('class="scatter"') == 3 and f"{result['metrics']['r2']['value']:.3f}" in page
    bare = cli(*arguments, "--no-context", "--metrics", "mcc,irs").out
    assert name in bare and "IRS" in bare and "Chance" not in bare and "R²" not in bare
    assert "Did you mean 'mcc'" in cli(*arguments, "--metrics", "mmc", fails=True).err


def test_scoring_never_imports_torch(pair, tmp_path):
    np.savez(tmp_path / "x.npz", z=pair[0][:40], c=pair[1][:40])
    program = (
        "import sys; from crlkit.cli.main import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    )
    arguments = ["score", "x.npz:z", "x.npz:c", "--report", "r.html"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, cwd=tmp_path)
