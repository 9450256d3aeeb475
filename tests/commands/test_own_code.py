"""A user's own code runs when it is named, and only then."""

import json
import os
import sys
from pathlib import Path

import pytest

NETWORK = """
from torch import nn
print("chatter")

class Net(nn.Module):
    def forward(self, pictures):
        print("chatter")
        return pictures.flatten(1)[:, :3] ** {power}
"""


@pytest.fixture
def module(here, request):
    """A name that no other test has imported."""
    name = f"mine_{request.node.name}"
    yield name
    sys.modules.pop(name, None)


def test_what_it_prints_stays_out_of_the_json(module, pictures, train, cli):
    pictures()
    Path(f"{module}.py").write_text(NETWORK.format(power=1))
    assert cli("evaluate", f"{module}:Net", "plants", "--json").json["rows"] == 12
    assert train("supervised", "plants", "--backbone", f"{module}:Net", "--json").json["rows"] == 12


def test_a_file_that_an_installed_module_hides_is_named(here, cli):
    Path("code.py").write_text(NETWORK.format(power=1))
    assert "Rename code.py" in cli("evaluate", "code:Net", "pendulum", fails=True).err
    assert "not a module" in cli("evaluate", ".code:Net", "pendulum", fails=True).err


def test_an_edited_backbone_is_another_run(module, pictures, train):
    pictures()
    arguments = "supervised", "plants", "--backbone", f"{module}:Net", "--freeze-backbone"
    Path(f"{module}.py").write_text(NETWORK.format(power=1))
    train(*arguments)
    Path(f"{module}.py").write_text(NETWORK.format(power=2))
    assert "differs in: source code" in train(*arguments, fails=True).err


def test_remembered_options_run_no_code(module, pictures, train, cli):
    pictures()
    train("supervised", "plants")
    Path(f"{module}.py").write_text("open('ran', 'w').close()")
    stored = json.loads(Path("run/run.json").read_text())
    stored["data"]["options"]["like"] = f"{module}:Scene"
    Path("run/run.json").write_text(json.dumps(stored))
    for data in ((), ("plants",), ("pendulum",)):
        assert f"--plugin {module}" in cli("evaluate", "run", *data, fails=True).err
    Path("c.toml").write_text(f'like = "{module}:Scene"')
    if os.name == "posix":
        Path(f"{module}:Scene").touch()
    assert f"--plugin {module}" in train("supervised", "plants", "--config", "c.toml", fails=True).err
    assert not Path("ran").exists()
