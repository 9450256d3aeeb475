import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.decomposition import PCA

import crlkit
from crlkit.bench import references, runner
from crlkit.bench.cells import Layout
from crlkit.bench.grid import Grid
from crlkit.bench.suites import available_suites, find_grid
from crlkit.core.settings import read_toml
from crlkit.runs.outputs import codes_table

SMALL = "data.synthetic.samples = 300\nscores = ['mcc']\n"


def trained_at(results):
    return {file.parent.name: file.stat().st_mtime_ns for file in results.folder.glob("runs/*/model.*")}


def value(results, method, score="mcc"):
    [found] = results.runs.query("method == @method and score == @score")["value"]
    return found


@pytest.fixture
def data():
    return crlkit.generate("synthetic", samples=300, variables=3)


def test_finished_runs_are_reused_and_another_protocol_only_rescores(bench, tiny, data, capsys):
    tiny["scores"] = ["r2"]
    first = bench(tiny)
    before = trained_at(first)
    assert bench(tiny).runs.equals(first.runs)
    assert "1 are done, 0 to do" in capsys.readouterr().err

    other = bench(tiny, protocol="causalverse")
    expected = crlkit.evaluate(first.outcomes[0].folder, data, protocol="causalverse", context=False)["r2"]
    assert value(other, "supervised", "r2") == pytest.approx(expected)
    assert expected != pytest.approx(value(first, "supervised", "r2"))
    bench(tiny | {"methods": {"renamed": {"method": "supervised"}}}, rescore=True)
    assert trained_at(other) == before


def test_edited_settings_data_and_code_are_run_again(bench, tiny, module, tmp_path):
    code = module("from crlkit.methods.supervised import Supervised\nclass Mine(Supervised): pass\n")
    crlkit.load_plugin(str(code))
    arrays = {"observations": np.random.default_rng(0).normal(size=(200, 3)).astype("f")}
    np.savez(tmp_path / "data.npz", factors=arrays["observations"], **arrays)
    tiny |= {"methods": [f"{code.stem}:Mine"], "data": {"mine": {"source": tmp_path / "data.npz"}}}
    assert len(trained_at(bench(tiny))) == len(trained_at(bench(tiny))) == 1
    code.write_text(code.read_text() + "# edited\n")
    assert len(trained_at(bench(tiny))) == 2
    np.savez(tmp_path / "data.npz", factors=-arrays["observations"], **arrays)
    assert bench(tiny, tables_only=True).runs["status"].tolist() == ["not run"]
    assert len(trained_at(bench(tiny))) == 3
    assert len(trained_at(bench(tiny | {"settings": {"steps": 9}}))) == 4


def test_filters_fill_one_folder_over_several_calls(bench, tiny):
    tiny |= {"methods": ["supervised", "beta-vae"], "seeds": [0, 1]}
    part = bench(tiny, only="supervised", seeds=[1])
    assert part.runs["status"].tolist() == ["not run", "done", "not run", "not run"]
    assert "(1 of 2)" in (part.folder / "results.md").read_text()
    assert bench(tiny, only="beta-vae,synthetic").runs["status"].tolist() == [
        "not run",
        "done",
        "done",
        "done",
    ]
    assert bench(tiny).runs["value"].tolist() == bench(tiny, "at-once").runs["value"].tolist()


def test_filters_on_the_command_line(cli, tmp_path):
    (tmp_path / "g.toml").write_text(
        SMALL + "methods = ['beta-vae']\nreferences = ['mixtures']\nseeds = [0, 1, 2]"
    )
    arguments = "bench", tmp_path / "g.toml", "--out", tmp_path / "out", "--workers", 0
    runs = cli(*arguments, "--only", "mixtures,synthetic", "--seeds", "0,2", "--json").json["runs"]
    assert [run["seed"] for run in runs if run["status"] == "done"] == [0, 2]
    assert "without 5" in cli(*arguments, "--seeds", 5, fails=True).err
    assert "Did you mean 'beta-vae'" in cli(*arguments, "--only", "beta", fails=True).err


def test_an_interrupted_grid_writes_its_tables_and_resumes(bench, tiny, monkeypatch, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    tiny["seeds"] = [0, 1]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(runner.Clock, "left_after", interrupt)
        bench(tiny)
    assert pd.read_csv(tmp_path / "out/results.csv")["status"].tolist() == ["done", "not run"]
    before = trained_at(bench(tiny, tables_only=True))
    assert before.items() < trained_at(bench(tiny)).items()


def test_long_runs_start_first_and_the_time_left_is_told(bench, tiny, capsys):
    bench(tiny | {"methods": {"supervised": {"sweep": {"steps": [2, 12]}}}})
    [first] = [line for line in capsys.readouterr().err.splitlines() if line.startswith("[1/2]")]
    assert "steps=12" in first and first.endswith("s left.")


def test_a_failure_is_shown_and_stops_nothing(cli, tmp_path):
    rows = "methods.lost.codes_file = 'lost.npy'\nmethods.supervised.steps = 4"
    (tmp_path / "g.toml").write_text(SMALL + rows)
    np.save(tmp_path / "lost.npy", np.ones((7, 2)))
    arguments = "bench", tmp_path / "g.toml", "--out", tmp_path / "out", "--workers", 0
    outcome = cli(*arguments, "--json", fails=True)
    assert [run["status"] for run in outcome.json["runs"]] == ["failed", "done", "done"]
    assert "1 of 3 runs failed" in outcome.err
    assert "one row for each" in (tmp_path / "out/results.md").read_text()
    again = cli(*arguments, fails=True)
    assert "1 to do" in again.err and "failed" in again.out


def test_a_method_that_the_data_cannot_support_is_no_failure(cli, tmp_path):
    (tmp_path / "g.toml").write_text(SMALL + "methods = ['multiview']")
    arguments = "bench", tmp_path / "g.toml", "--out", tmp_path / "out", "--workers", 0
    assert [run["status"] for run in cli(*arguments, "--json").json["runs"]] == ["unsupported", "done"]
    assert "needs the signal 'views'" in (tmp_path / "out/results.md").read_text()
    again = cli(*arguments)
    assert "0 to do" in again.err and "unsupported" in again.out and "failed" not in again.out


@pytest.mark.parametrize("protocol", ["default", "causalverse"])
def test_a_run_its_codes_and_its_encoder_score_alike(bench, tiny, data, tmp_path, protocol):
    run = crlkit.train("icm-vae", data, out=tmp_path / "run", steps=8, width=16, report=False)
    table = codes_table(run, data)
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "synthetic-0.csv", index=False)
    table.query("split == 'test'").to_csv(tmp_path / "test.csv", index=False)
    table.query("split == 'test'")[1:].to_csv(tmp_path / "short.csv", index=False)
    np.save(tmp_path / "all.npy", run.encode(data)[:, :3])
    methods = {
        "run": {"run": tmp_path / "run"},
        "encoder": {"encoder": lambda x: run.method.encode(x)[:, :3], "supervision": "labels"},
        "shuffled": {"codes_file": tmp_path / "{data}-{seed}.csv"},
        **{
            name: {"codes_file": tmp_path / name}
            for name in ("test.csv", "all.npy", "short.csv", "absent.csv")
        },
    }
    results = bench(tiny | {"methods": methods, "scores": ["r2"]}, protocol=protocol)
    runs = results.runs
    expected = crlkit.evaluate(run, data, protocol=protocol, metrics="r2", counterfactual_rows=0)["r2"]
    assert runs["value"][:5].tolist() == pytest.approx([expected] * 5, abs=1e-4)
    assert runs["codes"][:5].tolist() == [3] * 5
    assert runs["supervision"][:3].tolist() == ["graph, labels", "labels", "not stated"]
    assert "no test codes for 1 of the 60" in runs["error"][5] and "does not exist" in runs["error"][6]


def test_new_weights_in_an_encoder_are_scored_again(bench, tiny):
    encoder = torch.nn.Linear(3, 3)
    tiny["methods"] = {"mine": {"encoder": encoder}}
    before = value(bench(tiny), "mine")
    torch.nn.init.eye_(encoder.weight)
    assert value(bench(tiny), "mine") != before


def test_counterfactual_columns_are_those_of_evaluate(bench, tiny):
    tiny["data"]["synthetic"]["set"]["graph"] = "z1->z2, z1->z3"
    scores = ["counterfactual_error_causes", "counterfactual_error_effects", "composition", "mechanism_error"]
    results = bench(tiny | {"methods": ["icm-vae", "supervised"], "scores": scores})
    expected = crlkit.evaluate(results.outcomes[0].folder, metrics="mcc", context=False).counterfactuals
    z1, z2, z3 = expected["variables"].values()
    means = [(z2[key] + z3[key]) / 2 for key in ("error", "mechanism_error")]
    assert results.runs["value"][:4].tolist() == pytest.approx(
        [z1["error"], means[0], expected["composition"]["10"], means[1]], rel=1e-4
    )
    assert results.runs["value"][4:].isna().all() and not results.failures


def test_trivial_editors_stand_beside_counterfactual_columns(bench, tiny):
    tiny["data"]["synthetic"]["set"]["graph"] = "z1->z2, z1->z3"
    results = bench(tiny | {"methods": ["icm-vae"], "scores": ["counterfactual_error", "side_effects"]})
    means = results.summary.set_index(["method", "score"])["mean"]
    variables = results.outcomes[0].record.counterfactuals["test"]["variables"].values()
    assert means["Doing nothing", "counterfactual_error"] == pytest.approx(1)
    shifted = np.mean([figures["baselines"]["shifted"]["error"] for figures in variables])
    assert means["Shifted input", "counterfactual_error"] == pytest.approx(shifted)
    assert np.isfinite(means["icm-vae", "side_effects"])


def test_intervened_columns_are_those_of_evaluate_and_skip_files(bench, tiny, data, tmp_path):
    np.save(tmp_path / "codes.npy", data.factors)
    methods = {"raw": {"encoder": torch.tanh}, "file": {"codes_file": tmp_path / "codes.npy"}}
    results = bench(tiny | {"methods": methods, "scores": ["mcc_intervened", "r2_intervened"]})
    expected = crlkit.evaluate(torch.tanh, data, metrics="mcc,r2", context=False).intervened["metrics"]
    assert results.runs["value"][:2].tolist() == pytest.approx([expected[k]["value"] for k in ("mcc", "r2")])
    assert results.runs["value"][2:].isna().all() and not results.failures


def test_each_design_gets_its_own_references(bench, tiny):
    methods = {"supervised": {"label_fraction": 0.5}, "contrastive": {"design": "two"}}
    designs = {"two": {"design": "views", "cameras": 2}}
    results = bench(tiny | {"methods": methods, "designs": designs, "references": ["pca"]})
    assert results.runs[["method", "design", "supervision"]].to_numpy().tolist() == [
        ["supervised", "iid", "50% of labels"],
        ["contrastive", "two", "views"],
        ["PCA", "iid", "none"],
        ["PCA", "two", "none"],
    ]
    assert crlkit.load_run(results.outcomes[1].folder).specification.task.views == 2
    assert results.runs["value"][2] != results.runs["value"][3]


def test_a_learned_graph_is_named_as_such(bench, tiny):
    results = bench(tiny | {"methods": {"icm-vae": {"graph": "learn"}}})
    assert results.runs["supervision"].tolist() == ["learned graph, labels"]


def test_clips_have_per_frame_and_global_scores(bench, tiny):
    data = crlkit.generate("falling", samples=400, size=8, frames=4)
    scores = [{"score": "mcc", "variables": kind} for kind in ("all", "per-frame", "global")]
    encoder = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten())
    entries = {"data": {"clips": {"source": data}}, "methods": {"pooled": {"encoder": encoder}}}
    expected = crlkit.evaluate(encoder, data, metrics="mcc", context=False)
    assert bench(tiny | entries | {"scores": scores}).runs["value"].tolist() == pytest.approx(
        [expected["mcc"], expected["mcc"], expected.global_scores["metrics"]["mcc"]["value"]]
    )


def test_reference_rows_have_known_scores(bench, tiny):
    tiny["data"]["synthetic"]["samples"] = 2000
    grid = tiny | {"references": list(references.REFERENCES), "scores": ["mcc", "r2"], "context": True}
    results = bench(grid, only=list(references.REFERENCES))
    assert set(results.runs["codes"].dropna()) == {3}
    assert value(results, "Random mixtures", "r2") > 0.999 and value(results, "Random mixtures") < 0.95
    assert value(results, "Chance") < 0.1 and value(results, "Chance", "r2") < 0.02
    assert results.runs.query("score == 'mcc'")["chance"].dropna().between(0.02, 0.1).sum() == 4


@pytest.mark.parametrize("seed", range(6))
def test_chance_gives_no_clip_its_own_factors(seed):
    test = crlkit.generate("synthetic", design="sequences", samples=160, frames=8).split("test")
    own = (test.factors - test.factors.mean(0)) / test.factors.std(0)
    codes = references.chance(test, seed)(test)
    assert not np.isclose(codes, own).all(1).any()
    assert np.sort(codes, 0) == pytest.approx(np.sort(own, 0))


def test_a_file_of_codes_may_have_any_offset(bench, tiny, data, tmp_path):
    np.save(tmp_path / "codes.npy", data.factors + 1e9)
    results = bench(tiny | {"methods": {"truth": {"codes_file": tmp_path / "codes.npy"}}})
    assert value(results, "truth") == pytest.approx(1)


def test_a_misspelt_published_score_is_refused_before_any_run(bench, tiny, tmp_path):
    with pytest.raises(crlkit.CrlkitError, match="Did you mean 'mcc'"):
        bench(tiny | {"published": {"scores": ["mmcc"]}})
    assert not (tmp_path / "out").exists()


def test_pca_is_exact_and_never_sees_the_test_rows():
    data = crlkit.generate("synthetic", samples=400, variables=3, features=40)
    test = data.split("test")
    expected = PCA(3).fit(data.split("train").observations()).transform(test.observations())
    assert abs(references.pca(data, 0)(test)) == pytest.approx(abs(expected), abs=1e-3)


def test_paths_are_relative_to_the_file(bench, data, tmp_path):
    folder = tmp_path / "study"
    shutil.copytree(data.folder, folder / "mine")
    np.save(folder / "truth.npy", data.factors)
    (folder / "g.toml").write_text(
        "data = ['mine']\nscores = ['mcc']\nmethods.truth.codes_file = 'truth.npy'"
    )
    results = bench(folder / "g.toml")
    assert value(results, "truth") == pytest.approx(1)
    assert "mine (simulated: synthetic)" in (results.folder / "results.md").read_text()


@pytest.mark.parametrize(
    "line",
    [
        "methods.a.method = 'CODE'",
        "methods.a.encoder = 'CODE'",
        "methods.beta-vae.backbone = 'CODE'",
        "methods.beta-vae.sweep.backbone = ['CODE']",
        "methods.beta-vae.on.synthetic.backbone = 'CODE'",
        "methods.beta-vae.design = 'CODE'",
        "methods.beta-vae.design = 'mine'\ndesigns.mine.design = 'CODE'",
        "methods = ['beta-vae']\nsettings.backbone = 'CODE'",
        "methods = ['beta-vae']\ndata.synthetic.like = 'CODE'",
        "methods = ['beta-vae']\ndata.other.source = 'CODE'",
    ],
)
def test_a_file_runs_no_code_by_itself(bench, module, line, tmp_path, monkeypatch):
    code = module("thing = None")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "g.toml").write_text(SMALL + line.replace("CODE", f"{code.stem}:thing"))
    with pytest.raises(crlkit.CrlkitError, match=f"--plugin {code.stem}"):
        bench(tmp_path / "g.toml")
    assert code.stem not in sys.modules


def test_a_plugin_permits_its_code(cli, module, tmp_path):
    code = module("def encode(x):\n    print('noise')\n    return x")
    (tmp_path / "g.toml").write_text(SMALL + f"methods.mine.encoder = '{code.stem}:encode'")
    arguments = "--out", tmp_path / "out", "--workers", 0, "--plugin", code, "--json"
    assert cli("bench", tmp_path / "g.toml", *arguments).json["runs"][0]["value"] > 0.3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("methods = ['beta-vea']", "Did you mean 'beta-vae'"),
        ("methods.beta-vae.betta = 1", "Method 'beta-vae' on 'synthetic': Unknown setting 'betta'"),
        ("methods.beta-vae.steps = -1", "'steps' cannot be -1"),
        ("methods.beta-vae.out = '..'", "Unknown setting 'out'"),
        ("methods.beta-vae.data = ['flow']", "Unknown data entry 'flow'"),
        ("methods.beta-vae.data = []", "has no runs"),
        ("methods.a = {encoder = 'x', run = 'y'}", "only one of"),
        ("methods.a = {codes_file = 'x.csv', steps = 3}", "not trained"),
        ("methods = [{name = 'beta-vae'}]", "a table for each entry"),
        ("methods = ['beta-vae']\nsettings.stepz = 3", "Did you mean 'steps'"),
        ("methods = ['beta-vae']\nseed = 3", "Did you mean 'seeds'"),
        ("methods = ['beta-vae']\nprotocol = 'x'", "Unknown protocol"),
        ("methods = ['beta-vae']\ndata.synthetic.set.out = '..'", "not a setting of a scene"),
        ("methods = ['beta-vae']\ndata.synthetic.set.nois = 1", "Data 'synthetic': Unknown setting 'nois'"),
        ("methods = ['beta-vae']\ndata.a.source = 'no/such'", "does not exist"),
        (f"methods.beta-vae.sweep = {{beta = {[*range(200)]}, steps = {[*range(200)]}}}", "over 10,000 runs"),
        ("methods.beta-vae.sweep.beta = [1, 1]", "repeats a value"),
        ("methods.beta-vae.design = ['views']", "'design' cannot be"),
        ("methods = [", "not a UTF-8 TOML file"),
    ],
    ids=lambda text: text[:40],
)
def test_mistakes_are_named_before_anything_runs(bench, line, message, tmp_path):
    (tmp_path / "g.toml").write_text(SMALL + line)
    with pytest.raises(crlkit.CrlkitError, match=message):
        bench(tmp_path / "g.toml")
    assert not list(tmp_path.glob("out/runs/*"))


def test_other_files_are_not_overwritten(bench, tiny, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(crlkit.CrlkitError, match=r"results\.csv exists"):
        bench(tiny, ".")
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_a_users_scores_folder_does_not_make_the_folder_a_grids(bench, tiny, tmp_path):
    (tmp_path / "scores").mkdir()
    for name in ("summary.csv", "sweeps.png", "results.json"):
        (tmp_path / name).write_text("mine")
        with pytest.raises(crlkit.CrlkitError, match=name):
            bench(tiny, ".")
        assert (tmp_path / name).read_text() == "mine"
        (tmp_path / name).unlink()


def test_an_edited_table_is_kept_and_a_folder_from_elsewhere_resumes(bench, tiny, tmp_path, monkeypatch):
    tiny["methods"] = {"raw": {"encoder": torch.tanh}}
    table = bench(tiny).folder / "results.tex"
    monkeypatch.setenv("CRLKIT_CACHE", str(tmp_path / "another machine"))
    assert bench(tiny).runs["status"].tolist() == ["done"]
    table.write_text(edited := table.read_text() + "% my caption")
    with pytest.raises(crlkit.CrlkitError, match=r"results\.tex"):
        bench(tiny)
    assert table.read_text() == edited


def test_a_failure_to_rescore_keeps_the_old_scores(bench, tiny, monkeypatch):
    tiny["methods"] = {"raw": {"encoder": torch.tanh}}
    before = value(bench(tiny), "raw")
    with monkeypatch.context() as patch:
        patch.setattr("crlkit.bench.measuring.score_codes", lambda *_, **__: 1 / 0)
        assert bench(tiny, rescore=True).failures
    assert value(bench(tiny, tables_only=True), "raw") == before


@pytest.mark.parametrize("name", [suite["name"] for suite in available_suites()])
def test_every_suite_is_a_valid_grid(name, tmp_path):
    file = find_grid(name)
    grid = Grid.parse(read_toml(file))
    given = {entry: tmp_path for entry, values in grid.data.items() if values.get("source") == ""}
    layout = Layout(grid, file.parent, stored=True, quick=True, given=given)
    assert grid.columns(None, None) and set(layout.data) == set(grid.data)
    assert {cell.entry for cell in layout.cells} == {*grid.methods, *grid.references}
    assert all(entry.published.keys() <= grid.methods.keys() for entry in layout.data.values())


def test_a_suite_that_needs_files_asks_for_them(bench):
    with pytest.raises(crlkit.CrlkitError, match="--data fall-simple=PATH"):
        bench("causalverse-video")
