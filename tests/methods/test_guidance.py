from dataclasses import replace

import numpy as np
import pytest

import crlkit
from crlkit.methods.base import METHODS, Task


@pytest.mark.parametrize("name", ["ivae", "sufficient-change"])
def test_a_frozen_backbone_keeps_the_guidance_of_pictures(name):
    cls, task = METHODS.get(name), Task((20,), 3, frozenset({"environment"}), environments=4)
    weights = [cls(task, cls.Settings(freeze_backbone=frozen)).guidance.weight for frozen in (False, True)]
    assert weights == [0, 30]


def test_with_views_as_domains_the_camera_goes_to_the_style():
    rng, view = np.random.default_rng(0), np.arange(3000) % 3
    factors = rng.uniform(-1, 1, (1000, 2)).repeat(3, 0)
    features = np.c_[factors, np.eye(3)[view]] @ rng.normal(size=(5, 12))
    data = crlkit.load_data((features, factors))
    split = np.array(["validation", "test", *["train"] * 8])[np.arange(3000) // 3 % 10]
    data = replace(data, table=data.table.assign(instance=np.arange(3000) // 3, view=view, split=split))
    settings = {"steps": 600, "width": 32, "unmixing_layers": 0, "guidance": 30}
    codes = crlkit.train("sufficient-change", data, domain="view", report=False, **settings).encode(data)
    by_camera = codes.reshape(1000, 3, 4).mean(0).var(0) / codes.var(0)
    assert by_camera[:2].max() < 0.1 and by_camera[2:].max() > 0.7
    assert crlkit.score(factors, codes[:, :2], metrics=["r2"], context=False)["r2"] > 0.8
