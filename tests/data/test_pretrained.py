import json

import pytest
import torch

from crlkit import CrlkitError
from crlkit.nn.pretrained import backbone_from_config, load_backbone

transformers = pytest.importorskip("transformers")

MEAN, DEVIATION = [0.2, 0.4, 0.6], [0.5, 0.25, 0.1]
ATTENTION = {
    "hidden_size": 12,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}
MODELS = {
    "resnet": {"embedding_size": 4, "hidden_sizes": [4, 12], "depths": [1, 1], "layer_type": "basic"},
    "dinov2": ATTENTION,
    "vit": ATTENTION | {"intermediate_size": 8},
}


@pytest.fixture(params=MODELS)
def saved(request, tmp_path):
    """A classifier, as most checkpoints on the hub are."""
    config = transformers.AutoConfig.for_model(request.param, **MODELS[request.param])
    model = transformers.AutoModelForImageClassification.from_config(config).eval()
    model.save_pretrained(tmp_path)
    settings = {"image_mean": MEAN, "image_std": DEVIATION, "do_normalize": True}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    return tmp_path, model.base_model


def test_features_are_those_of_the_model_on_normalised_input(saved):
    folder, model = saved
    pictures = torch.rand(2, 3, 32, 32)
    output = model((pictures - torch.tensor(MEAN)[:, None, None]) / torch.tensor(DEVIATION)[:, None, None])
    expected = (
        output.last_hidden_state[:, 0] if output.pooler_output is None else output.pooler_output.flatten(1)
    )
    backbone = load_backbone(str(folder), 3)
    torch.testing.assert_close(backbone(pictures), expected)

    grey = torch.rand(2, 1, 21, 50)
    assert backbone(grey).shape == (2, backbone.features) == (2, 12)
    torch.testing.assert_close(backbone(grey), backbone(grey.repeat(1, 3, 1, 1)))

    rebuilt = backbone_from_config(json.loads(json.dumps(backbone.config_dict)))
    rebuilt.load_state_dict(backbone.state_dict())
    torch.testing.assert_close(rebuilt(grey), backbone(grey))


def test_pickled_weights_are_not_read(tmp_path):
    model = transformers.ResNetModel(transformers.ResNetConfig(**MODELS["resnet"]))
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(CrlkitError, match="safetensors"):
        load_backbone(str(tmp_path), 3)
