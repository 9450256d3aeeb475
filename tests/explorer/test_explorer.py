import base64
import io
import json
import re
import shlex
import socket
import urllib.error
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import crlkit
from crlkit.nn.decoders.flow import FlowDecoder
from crlkit.report.explorer import Explorer
from crlkit.structure.ambiguity import Ambiguity

pytest.importorskip("starlette")
pytest.importorskip("uvicorn")
pytest.importorskip("playwright")
from playwright.sync_api import expect

from crlkit.report import explorer_server
from crlkit.report.explorer_server import serving

ODD_NAME = "<b>size</b> ${1+1} {{x}}"


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explorer")
    data = crlkit.generate("pendulum", samples=200, size=32)
    run = crlkit.train("icm-vae", data, out=folder / "run", steps=30, report=False)
    with serving(explorer := Explorer(run)) as address:
        yield SimpleNamespace(run=run, test=data.split("test"), explorer=explorer, address=address)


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
    before = Explorer(run)
    held_out = before.view(before.pick(0), {"colour": "red"})
    (folder / "data").rename(folder / "elsewhere")
    with serving(Explorer(run)) as address:
        yield SimpleNamespace(run=run, picture=folder / "elsewhere/0.png", address=address, held_out=held_out)


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def page(tab, scene):
    """The explorer on the pendulum. No script may fail."""
    failures = []
    tab.on("pageerror", lambda error: failures.append(error))
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.goto(scene.address)
    settled(tab)
    yield tab
    assert failures == []


def settled(page):
    view = page.locator("#view")
    expect(view).to_have_attribute("aria-busy", "false")
    return view


def held(page):
    """The variables that are set, by the boxes and by the table, which must agree."""
    rows = settled(page).locator(".held td:first-child").all_inner_texts()
    boxes = [box.get_attribute("aria-label") for box in page.get_by_role("checkbox", checked=True).all()]
    assert [box.removeprefix("Set ") for box in boxes] == [row.removesuffix(" (set)") for row in rows]
    return [box.removeprefix("Set ") for box in boxes]


def slider(page, name):
    return page.get_by_role("slider", name=name, exact=True)


def upload(page, path):
    with page.expect_response(re.compile(r"/upload\?")):
        page.locator("#upload").set_input_files(path)


def save(page, title):
    with page.expect_download() as download:
        page.get_by_role("link", name=title).click()
    download.value.save_as(download.value.suggested_filename)
    return Path(download.value.suggested_filename)


def refusal(address, **options):
    with pytest.raises(urllib.error.HTTPError) as refused:
        urllib.request.urlopen(urllib.request.Request(address, **options))
    return refused.value.code, refused.value.read().decode()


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


def test_a_generative_decoder_recovers_a_pictures_noise_once(monkeypatch):
    data = crlkit.generate("pendulum", samples=60, size=16)
    run = crlkit.train("icm-vae", data, decoder="flow", steps=2, report=False)
    explorer, abduct, calls = Explorer(run), FlowDecoder.abduct, []
    subject = explorer.pick(0)
    expected = [run.counterfactual(subject.given.data, {"angle": angle})[0] for angle in (-20, 20)]
    monkeypatch.setattr(FlowDecoder, "abduct", lambda *given: calls.append(1) or abduct(*given))
    drawn = [pictures(explorer.view(subject, {"angle": angle}).html)[1] for angle in (-20, 20)]
    assert np.array_equal(drawn, expected) and len(calls) == 1


def test_values_past_the_training_range_are_flagged(scene):
    subject = scene.explorer.pick(0)
    assert "angle = 55 is outside the training range" in scene.explorer.view(subject, {"angle": 55}).html
    beyond_the_scene = scene.explorer.view(subject, {"angle": 90}).html
    assert "No truth to show" in beyond_the_scene
    assert len(pictures(beyond_the_scene)) == 2


def test_a_failed_edit_is_flagged_and_its_command_insists(scene, monkeypatch):
    monkeypatch.setattr(
        scene.run.cautions, "verdicts", {"angle": {"verdict": "failed", "reason": "Blurred."}}
    )
    view = scene.explorer.view(scene.explorer.pick(0), {"angle": "+=5"})
    assert "failed. Blurred." in view.html
    assert view.command.endswith("--do angle+=5 --out counterfactual.png --insist")


def test_an_edit_that_hangs_on_an_arbitrary_edge_is_refused(scene, page, monkeypatch):
    graph = scene.run.graph
    monkeypatch.setattr(scene.run.cautions, "ambiguity", Ambiguity(graph, graph.edges[:1]))
    slider(page, graph.edges[0].parent).press("End")
    expect(page.get_by_role("alert")).to_contain_text("add --direct")
    expect(page.get_by_role("link", name="Save the picture")).to_be_hidden()


def test_a_held_out_picture_from_a_file_is_named_by_its_path(moved):
    assert Path(shlex.split(moved.held_out.command)[3]).parent == moved.run.folder.parent / "data"


def test_sliders_set_and_boxes_release(scene, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.reload()
    view, boxes = page.locator("#view"), page.get_by_role("checkbox")
    expect(view.locator("img")).to_have_count(3)
    untouched = pictures(view.inner_html())

    slider(page, "angle").fill("20")
    expect(view).to_contain_text("angle = 20")
    expect(boxes.first).to_be_checked()
    assert np.array_equal(
        pictures(view.inner_html())[1], scene.run.counterfactual(untouched[0], {"angle": 20})
    )
    effect = scene.run.read_variables(untouched[0], {"angle": 20})["shadow_length"][0]
    assert float(slider(page, "shadow_length").input_value()) == pytest.approx(effect, abs=0.1)

    page.get_by_label("Value of angle").fill("1000")
    expect(view).to_contain_text("angle = 1000 is outside the training range")

    boxes.first.uncheck()
    expect(view).not_to_contain_text("(set)")
    assert np.array_equal(pictures(view.inner_html()), untouched)

    boxes.nth(1).check()
    expect(view).to_contain_text("light (set)")
    page.locator("#picture").fill("2")
    expect(view).to_contain_text(f"Input: row {scene.test.table['file'].iloc[1]}")
    expect(view).to_contain_text("light (set)")
    page.get_by_role("button", name="Release all").click()
    expect(boxes.nth(1)).not_to_be_checked()
    assert [url for url in requests if not url.startswith((scene.address, "data:", "blob:"))] == []


def test_the_address_keeps_the_state(scene, page):
    page.locator("#picture").fill("3")
    slider(page, "angle").fill("-12")
    expect(page).to_have_url(f"{scene.address}?picture=3&do.angle=-12")
    before = settled(page).inner_html()
    page.reload()
    assert settled(page).inner_html() == before
    assert (held(page), page.get_by_label("Value of angle").input_value()) == (["angle"], "-12")

    page.goto(f"{scene.address}?do.angel=1")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'angle'?")
    page.get_by_role("button", name="Release all").click()
    expect(page.locator("#view img")).to_have_count(3)


@pytest.mark.parametrize("uploaded", [False, True])
def test_what_is_saved_is_what_the_command_writes(scene, page, cli, tmp_path, monkeypatch, uploaded):
    monkeypatch.chdir(tmp_path)
    slider(page, "angle").fill("20")
    if uploaded:
        Image.fromarray(scene.test.observations(5)).resize((80, 80)).save("my $own's.png")
        upload(page, "my $own's.png")
        expect(page.locator("#command")).to_contain_text("own")
    else:
        save(page, "Save the input")
    settled(page)
    saved = np.asarray(Image.open(path := save(page, "Save the picture")))
    path.unlink()
    values = pd.read_csv(save(page, "Save its values"), index_col="variable")

    cli(*shlex.split(page.locator("#command").inner_text())[1:], "--table", "table.csv")
    assert np.array_equal(saved, Image.open(path)) and len(saved) == (80 if uploaded else 32)
    written = pd.read_csv("table.csv").iloc[0]
    for when in ("before", "after"):
        assert values[when].tolist() == pytest.approx([written[f"{name} {when}"] for name in values.index])
    assert values.index[values["set"]].tolist() == ["angle"]


def test_the_keyboard_reaches_everything_and_sets_only_what_is_asked(page):
    page.get_by_role("button", name="Release all").focus()
    for name in ("angle", "Value of angle", "Set angle", "light", "Value of light", "Set light"):
        page.keyboard.press("Tab")
        expect(focused := page.get_by_label(name, exact=True)).to_be_focused()
        expect(focused).to_have_css("outline-style", "solid")
    assert held(page) == []

    for key, expected in (("Enter", ["light"]), ("Enter", []), ("Space", ["light"])):
        page.keyboard.press(key)
        assert held(page) == expected
    effect = page.get_by_label("Value of shadow_length")
    length = effect.input_value()
    page.get_by_label("Set shadow_length").press("Enter")
    slider(page, "angle").press("End")
    assert held(page) == ["angle", "light", "shadow_length"]
    assert effect.input_value() == length
    expect(page.locator("#view")).to_contain_text(f"shadow_length = {float(length):g}")


def test_an_emptied_box_changes_nothing(page):
    for box in (page.get_by_label("Value of angle"), page.locator("#picture")):
        before = box.input_value()
        box.fill("")
        assert held(page) == [] and box.input_value() == ""
        box.blur()
        assert box.input_value() == before != "0"


def test_the_last_action_wins_on_a_slow_connection(page):
    network, asked = page.context.new_cdp_session(page), []
    page.on("request", lambda request: "/view" in request.url and asked.append(request.url))
    network.send("Network.enable")
    conditions = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
    network.send("Network.emulateNetworkConditions", conditions | {"latency": 300})
    drag = """slider => { for (let value = 1; value <= 30; value++) {
        slider.value = value;
        slider.dispatchEvent(new Event("input"));
    } }"""
    slider(page, "angle").evaluate(drag)
    assert held(page) == ["angle"] and [url.rpartition("=")[2] for url in asked] == ["1", "30"]

    slider(page, "angle").fill("-5")
    slider(page, "light").fill("90")
    page.get_by_label("Set angle").dispatch_event("click")
    assert held(page) == ["light"] and slider(page, "light").input_value() == "90"

    slider(page, "angle").evaluate(drag)
    page.get_by_role("button", name="Release all").dispatch_event("click")
    assert held(page) == []
    network.detach()


def test_pictures_can_be_chosen_again_after_an_upload_or_a_wrong_number(scene, page, tmp_path):
    number, view = page.locator("#picture"), page.locator("#view")
    for wrong in ("0", "1.5", "9999"):
        number.fill(wrong)
        settled(page)
        expect(page.get_by_role("alert")).to_have_text(f"Choose a picture from 1 to {len(scene.test)}.")
    Image.new("RGB", (32, 32), "grey").save(tmp_path / "blank.png")
    for _ in range(2):
        upload(page, tmp_path / "blank.png")
        expect(view).to_contain_text("This picture is unlike the training data")
        assert number.input_value() == "" and view.locator("td.number").first.inner_text().endswith("?")
        number.fill("1")
        expect(view).to_contain_text(f"Input: row {scene.test.table['file'].iloc[0]}")
        expect(view).not_to_contain_text("unlike")


def test_refusals_name_the_file_and_no_option(scene, page, tmp_path):
    Image.fromarray(np.full((32, 32), 900, np.uint16)).save(tmp_path / "faint.png")
    upload(page, tmp_path / "faint.png")
    expect(alert := page.get_by_role("alert")).to_contain_text("Cannot convert faint.png: ")
    assert "--" not in alert.inner_text()
    assert "no longer has that upload" in refusal(f"{scene.address}view?upload=0")[1]


@pytest.mark.parametrize(("width", "scheme"), [(375, "dark"), (1280, "light")])
def test_the_pictures_stay_in_view_and_nothing_is_cut_off(scene, look, width, scheme):
    page, _ = look(f"{scene.address}?do.angle=55", width, scheme)
    page.set_viewport_size({"width": width, "height": 500})
    settled(page)
    slider(page, "shadow_position").focus()
    for part in (*page.locator("#view img").all(), slider(page, "shadow_position")):
        expect(part).to_be_in_viewport(ratio=0.99)
        assert part.bounding_box()["width"] > 100
    truth = page.get_by_role("columnheader", name="Truth").bounding_box()
    assert truth["x"] + truth["width"] < width == page.evaluate("document.documentElement.scrollWidth")


def test_uploads_work_when_the_data_has_moved(moved, page, tmp_path):
    page.goto(moved.address)
    view = page.locator("#view")
    expect(view).to_contain_text("so upload a picture")
    (tmp_path / "notes.png").write_text("not a picture")
    upload(page, tmp_path / "notes.png")
    expect(page.get_by_role("alert")).to_contain_text("Cannot read notes.png:")

    upload(page, moved.picture)
    expect(view.locator("img")).to_have_count(2)
    expect(view).to_contain_text(f"{ODD_NAME} = ")
    colours = page.get_by_label("colour", exact=True)
    page.get_by_label(f"Set {ODD_NAME}").press("Tab")
    expect(colours).to_be_focused()
    page.keyboard.press("Tab")
    assert held(page) == []

    other = ({"red", "blue"} - {moved.run.read_variables(moved.picture)["colour"][0]}).pop()
    colours.press(other[0])
    expect(view).to_contain_text(f"colour = {other}")
    slider(page, ODD_NAME).press("Home")
    assert held(page) == [ODD_NAME, "colour"] and page.locator("main b").count() == 0


def test_a_run_without_labels_has_a_slider_for_each_code(page):
    data = crlkit.generate("pendulum", samples=100, size=16, design="pairs")
    run = crlkit.train("ilcm", data, steps=5, refit_steps=4, restarts=1, report=False)
    with serving(Explorer(run)) as address:
        page.goto(address)
        slider(page, "code.2").press("End")
        assert held(page) == ["code.2"]
        value = float(slider(page, "code.2").input_value())
        given, drawn = pictures(page.locator("#view").inner_html())
    assert value > run.editor.ranges["code.2"][1]
    assert np.array_equal(drawn, run.counterfactual(given, {"code.2": value}))


def test_the_server_is_local_and_keeps_the_runs_files(scene, monkeypatch):
    address = scene.address
    assert address.startswith("http://127.0.0.1:")
    assert refusal(f"{address}run.json")[0] == 404
    assert refusal(address, headers={"Host": "other.invalid"})[0] == 400
    assert refusal(f"{address}upload", data=b"x", headers={"Origin": "http://other.invalid"})[0] == 403
    assert refusal(f"{address}picture", headers={"Sec-Fetch-Site": "cross-site"})[0] == 403
    monkeypatch.setattr(explorer_server, "UPLOAD_LIMIT", 1000)
    status, answer = refusal(f"{address}upload?name=big.png", data=bytes(1001))
    assert status == 400 and json.loads(answer)["error"].startswith("big.png is over 0.001 MB")


def test_the_command_explains_what_it_cannot_do(cli, scene, tmp_path):
    assert "1 to 65535" in cli("explore", scene.run.folder, "--port", 70000, fails=True).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli("explore", scene.run.folder, "--port", taken.getsockname()[1], fails=True).err
    for method, message in (("icm-vae", "vectors"), ("supervised", "no causal model")):
        crlkit.train(method, "synthetic", samples=200, steps=1, out=tmp_path / method, report=False)
        assert message in cli("explore", tmp_path / method, fails=True).err
