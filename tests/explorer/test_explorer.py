import base64
import io
import re
import shutil
import socket
import urllib.error
import urllib.request
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import crlkit
from crlkit.report.explorer import Explorer

pytest.importorskip("gradio")
from crlkit.report.explorer_page import serving

BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
ODD_NAME = "<b>size</b> ${1+1} {{x}}"


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explorer")
    data = crlkit.generate("pendulum", samples=200, size=32)
    run = crlkit.train("icm-vae", data, out=folder / "run", steps=30, report=False)
    return SimpleNamespace(run=run, test=data.split("test"), explorer=Explorer(run))


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """A run with a category and an awkward name, whose data has gone."""
    folder, rng = tmp_path_factory.mktemp("moved"), np.random.default_rng(0)
    (folder / "data").mkdir()
    lines = [f"file,{ODD_NAME},colour"]
    for row in range(40):
        Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(folder / f"data/{row}.png")
        lines.append(f"{row}.png,{rng.random():.3f},{('red', 'blue')[row % 2]}")
    (folder / "data/labels.csv").write_text("\n".join(lines))
    run = crlkit.train("icm-vae", folder / "data", graph="none", out=folder / "run", steps=5, report=False)
    (folder / "data").rename(folder / "elsewhere")
    return SimpleNamespace(run=run, picture=folder / "elsewhere/0.png")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    playwright.expect.set_options(timeout=20_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)


def pictures(html):
    found = re.findall(r'base64,([^"]+)"', html)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(text)))) for text in found]


def test_the_view_holds_the_counterfactual_and_the_truth(scene):
    view = scene.explorer.view(scene.explorer.pick(3), {"angle": 20})
    given, drawn, true = pictures(view.html)
    assert np.array_equal(given, scene.test.observations(3))
    assert np.array_equal(drawn, scene.run.counterfactual(given, {"angle": 20}))
    assert np.array_equal(true, scene.explorer.simulator.counterfactual([3], {"angle": 20})[0][0])
    assert not np.array_equal(true, given)
    expected = scene.run.read_variables(given, {"angle": 20}).iloc[0].to_dict()
    assert view.values == pytest.approx(expected, rel=1e-4)
    assert "angle = 20 is outside" not in view.html


def test_values_past_the_training_range_are_flagged(scene):
    subject = scene.explorer.pick(0)
    assert "angle = 55 is outside the training range" in scene.explorer.view(subject, {"angle": 55}).html
    beyond_the_scene = scene.explorer.view(subject, {"angle": 90}).html
    assert "No truth to show" in beyond_the_scene
    assert len(pictures(beyond_the_scene)) == 2


def test_sliders_set_and_boxes_release(scene, browser):
    from playwright.sync_api import expect

    with serving(scene.explorer) as address:
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        view, boxes = page.locator("#view"), page.get_by_role("checkbox")
        expect(view.locator("img")).to_have_count(3)
        untouched = pictures(view.inner_html())

        page.locator("input[type=range]").first.fill("20")
        expect(view).to_contain_text("angle = 20")
        expect(boxes.first).to_be_checked()
        assert np.array_equal(
            pictures(view.inner_html())[1], scene.run.counterfactual(untouched[0], {"angle": 20})
        )
        effect = scene.run.read_variables(untouched[0], {"angle": 20})["shadow_length"][0]
        assert float(page.locator("input[type=range]").nth(2).input_value()) == pytest.approx(effect, abs=0.1)

        typed = page.get_by_label("number input for angle")
        typed.fill("1000")
        expect(view).to_contain_text(f"angle = {typed.get_attribute('max')} is outside the training range")

        boxes.first.uncheck()
        expect(view).not_to_contain_text("(set)")
        assert np.array_equal(pictures(view.inner_html()), untouched)

        boxes.nth(1).check()
        expect(view).to_contain_text("light (set)")
        page.locator("#picture input").fill("2")
        expect(view).to_contain_text(f"Input: row {scene.test.table['file'].iloc[1]}")
        expect(view).to_contain_text("light (set)")
        page.get_by_role("button", name="Release all").click()
        expect(boxes.nth(1)).not_to_be_checked()
        assert [url for url in requests if not url.startswith((address, "data:", "blob:"))] == []
        page.close()


def test_uploads_work_when_the_data_has_moved(moved, browser, tmp_path):
    from playwright.sync_api import expect

    with serving(Explorer(moved.run)) as address:
        page = browser.new_page()
        page.goto(address)
        view = page.locator("#view")
        expect(view).to_contain_text("so upload a picture")
        (tmp_path / "notes.png").write_text("not a picture")
        page.locator("input[type=file]").set_input_files(tmp_path / "notes.png")
        expect(page.get_by_role("alert")).to_contain_text("notes.png")

        page.locator("input[type=file]").set_input_files(moved.picture)
        expect(view.locator("img")).to_have_count(2)
        expect(view).to_contain_text(f"{ODD_NAME} = ")
        other = ({"red", "blue"} - {moved.run.read_variables(moved.picture)["colour"][0]}).pop()
        page.get_by_label("colour").click()
        page.get_by_role("option", name=other).click()
        expect(view).to_contain_text(f"colour = {other}")
        expect(view).to_contain_text("colour (set)")
        page.close()


def test_the_server_is_local_and_keeps_the_runs_files(scene, monkeypatch):
    monkeypatch.setenv("GRADIO_ALLOWED_PATHS", str(scene.run.folder))
    monkeypatch.chdir(scene.run.folder)
    with serving(scene.explorer) as address:
        assert address.startswith("http://127.0.0.1:")
        refused = {
            403: urllib.request.Request(f"{address}gradio_api/file={scene.run.folder / 'run.json'}"),
            400: urllib.request.Request(address, headers={"Host": "other.invalid"}),
        }
        for status, request in refused.items():
            with pytest.raises(urllib.error.HTTPError, match=str(status)):
                urllib.request.urlopen(request)


def test_the_command_explains_what_it_cannot_do(cli, scene, tmp_path):
    assert "1 to 65535" in cli("explore", scene.run.folder, "--port", 70000, fails=True).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("explore", scene.run.folder, "--port", taken.getsockname()[1], fails=True).err
    for method, message in (("icm-vae", "vectors"), ("supervised", "no causal model")):
        crlkit.train(method, "synthetic", samples=200, steps=1, out=tmp_path / method, report=False)
        assert message in cli("explore", tmp_path / method, fails=True).err
