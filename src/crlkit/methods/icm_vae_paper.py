"""ICM-VAE as its paper describes it, and as its authors' program runs it. In both the encoder gives ε.

    paper       E[−log p(x|z) + β·(log q(ε|x) + log q(z|x) − log p(ε) − log p(z|u))]
    published   −log p(x|z) + β·(‖z − λ‖²/2σ² + (‖ε‖²/2 − Σ a)/12)

The program takes the encoder's mean for ε, and never samples.
"""

from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from crlkit.core.errors import CrlkitError
from crlkit.methods.base import Batch, Task
from crlkit.methods.parts.causal_autoencoder import CausalAutoencoder, per_row
from crlkit.nn import published
from crlkit.nn.gaussians import standard_log_prob
from crlkit.nn.labels import LabelScale

if TYPE_CHECKING:
    from crlkit.methods.icm_vae import IcmVaeSettings

NOISE_WEIGHT = 1 / 12
"""The program ends with 0.1 for the noise, and 1.2 for the labels."""

_PAPER = {
    "objective": "paper",
    "variable_dim": 4,
    "style_dim": 0,
    "anneal": 1.0,
    "anchor": 0.0,
    "prior_deviation": 0.1,
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "adam_betas": (0.9, 0.999),
    "schedule": "constant",
    "batch_size": 64,
    "steps": 9000,
}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": _PAPER | {"networks": "paper-dense"},
    "paper-circuit": _PAPER
    | {"networks": "paper-convolutional", "steps": 35_000, "batch_size": 100, "beta": 0.05},
    "published": _PAPER
    | {"objective": "published", "mechanisms": "shared", "decoder_parts": False, "steps": 4000}
    | {"beta": 1.2, "anneal": 0.93, "prior_deviation": 1.0, "signal_to_noise": 30.0},
}


def departures(task: Task, settings: "IcmVaeSettings") -> dict[str, Any]:
    """How these settings' `CausalAutoencoder` differs from the default one."""
    changes: dict[str, Any] = {"encodes_noise": settings.objective != "default"}
    scale, is_large = LabelScale(task.variables, settings.variable_dim), settings.networks != "default"
    if (is_large and len(task.shape) != 3) or (changes["encodes_noise"] and scale.categorical):
        raise CrlkitError("The paper's model takes pictures and no categorical variable. Leave out --preset.")
    if is_large and task.backbone:
        raise CrlkitError("The paper's networks take no backbone. Leave out --backbone or --preset.")
    if is_large:
        encoder, decoder = published.NETWORKS[settings.networks]
        widths = [*scale.blocks.widths, settings.style_dim]
        changes["networks"] = encoder(task.shape, 2 * sum(widths)), decoder(task.shape, widths)
    if is_large or settings.mechanisms == "shared":
        changes |= {"widths": (100, 100), "activation": nn.ReLU}
    return changes


def loss(
    model: CausalAutoencoder, settings: "IcmVaeSettings", batch: Batch, progress: Tensor
) -> dict[str, Tensor]:
    samples = settings.objective == "paper"
    labels, known = model.codec.known_codes(batch.labels, batch.known)
    shared, posterior, codes, style = model.reconstruct(batch.observations, progress, sample=samples)
    centre, (noise, log_det) = model.prior(labels, codes, model.scm.parents), model.scm.inverse(codes)
    misfit, noise_nll = (
        0.5 * ((codes - centre) / settings.prior_deviation).square(),
        -standard_log_prob(noise),
    )
    if samples:
        entropy = posterior.entropy()
        terms = {"labels": known * (misfit - entropy + log_det), "mechanisms": noise_nll - entropy}
    else:
        terms = {"labels": known * misfit, "mechanisms": NOISE_WEIGHT * (noise_nll + log_det)}
    terms["anchor"] = settings.anchor * known * 0.5 * ((centre - labels) / settings.prior_deviation).square()
    terms["style"] = settings.style_cost * style.divergence()
    return shared | per_row(terms, settings.beta * settings.kl_weight(progress))
