"""The scene that docs/scenes.md shows."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from crlkit import SCM, CrlkitError, Scene, generate, load_data
from crlkit.data.designs.base import DESIGNS
from crlkit.data.simulation import simulator_for
from crlkit.scenes.base import SCENES
from crlkit.scenes.dynamics import Dynamics
from crlkit.scm.model import cause, effect

MANUAL = (Path(__file__).parents[2] / "docs" / "scenes.md").read_text(encoding="utf-8")
LEVER = re.search(r"# lever\.py\n(.*?)```", MANUAL, re.DOTALL)[1]


def test_the_documented_scene_runs_in_workers_and_only_where_it_is_named(tmp_path, capsys):
    (tmp_path / "lever.py").write_text(LEVER)
    arguments = ["generate", "lever:Lever", "--out", "data", "--design", "views", "--samples", "16"]
    subprocess.run([sys.executable, "-m", "crlkit", *arguments, "--workers", "2"], cwd=tmp_path, check=True)
    data = load_data(tmp_path / "data")
    assert str(data.graph) == "left -> tilt, right -> tilt"
    assert simulator_for(data) is None
    assert "--plugin lever" in capsys.readouterr().err

    SCENES.get(f"{tmp_path / 'lever.py'}:Lever")
    pictures, factors = simulator_for(data).counterfactual([0, 1], {"left": 0.1, "right": 0.2})
    assert factors[:, 2] == pytest.approx(6.3)
    assert (pictures != data.observations([0, 1])).any()


def test_an_edited_scene_is_not_served_from_the_cache(tmp_path):
    file = tmp_path / "seesaw.py"
    file.write_text(LEVER)
    first = generate(f"{file}:Lever", samples=2)
    file.write_text(LEVER.replace("900", "-900"))
    del sys.modules["seesaw"]
    np.testing.assert_array_equal(generate(f"{file}:Lever", samples=2).factors[:, 2], -first.factors[:, 2])


class Faulty(Scene):
    offset: float = 0

    def scm(self):
        return SCM([cause("x", 0, 1), effect("y", lambda x: np.where(x > self.offset, x, np.nan))])

    def render(self, values, view):
        return np.zeros((len(view), 8, 8, 3))


@pytest.mark.parametrize(("offset", "message"), [(0, "must give uint8"), (0.5, "equation of y")])
def test_a_faulty_scene_is_told_what_is_wrong(offset, message):
    with pytest.raises(CrlkitError, match=message):
        generate(Faulty(offset=offset), samples=20)


def test_the_manual_names_every_setting_and_variable():
    still = [scene for scene in SCENES.all().values() if scene.default_design != "sequences"]
    designs = [design for name, design in DESIGNS.all().items() if name != "sequences"]
    names = {name for owner in (*still, *designs) for name in owner.model_fields}
    names -= Dynamics.model_fields.keys() - Scene.model_fields.keys()  # in video.md
    names |= {name for scene in still if scene.name != "synthetic" for name in scene().scm().graph.names}
    assert not {name for name in names if not re.search(rf"`[^`]*\b{name}\b[^`]*`", MANUAL)}
