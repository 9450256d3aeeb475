"""What each departure from a paper is worth.

    python benchmarks/ablations.py icm-vae PENDULUM_FOLDER
    python benchmarks/ablations.py guidance

The first goes from `--preset published` to the default, and each row keeps the changes above it. D, C and IRS
are on the training split by the `icm-vae` protocol, and the rest on the test split. The second takes the aids
away from `ivae` and `sufficient-change`, on `refraction` at 32 px in 41 environments.
"""

import argparse
import tempfile

import crlkit
from crlkit.core.progress import quiet
from crlkit.methods.icm_vae import IcmVae

DEFAULT = IcmVae.Settings().model_dump()
DEPARTURES = {
    "`--preset published`": (),
    "Separate, unbounded mechanisms and priors": ("mechanisms",),
    "The prior anchored to the labels": ("anchor",),
    "The encoder gives z, and samples": ("objective", "prior_deviation", "signal_to_noise", "beta", "anneal"),
    "Muon, smaller batches, a decaying rate": (
        "optimizer",
        "learning_rate",
        "adam_betas",
        "schedule",
        "batch_size",
    ),
    "One code a variable, and style codes": ("variable_dim", "style_dim"),
    "Decoder parts": ("decoder_parts",),
    "Own edits: the default": ("own_edits",),
}
AIDS = {
    "Default": {},
    "No discriminant step": {"discriminants": False},
    "No guidance either": {"guidance": 0},
}


def icm_vae_row(title, data, settings):
    with quiet(), tempfile.TemporaryDirectory() as out:
        run = crlkit.train("icm-vae", data, out=out, report=False, **settings)
        plain = {"context": False, "counterfactual_rows": 0, "intervened": False}
        train = crlkit.evaluate(run, data, split="train", protocol="icm-vae", **plain)
        test = crlkit.evaluate(run, data, metrics=["mcc"], context=False, counterfactual_rows=128)
    errors = [row["error"] for row in test.counterfactuals["variables"].values()]
    figures = [train[name] for name in ("dci_disentanglement", "dci_completeness", "irs")]
    figures += [test.intervened["metrics"]["mcc"]["value"], sum(errors[:2]) / 2, sum(errors[2:]) / 2]
    print(f"| {title} | {' | '.join(f'{figure:.3f}' for figure in figures)} |", flush=True)


def icm_vae(folder, seed):
    data = crlkit.load_data(folder, like="pendulum")
    settings = IcmVae.presets["published"] | {"seed": seed, "steps": 1600, "own_edits": 0}
    for title, names in DEPARTURES.items():
        settings |= {name: DEFAULT[name] for name in names}
        icm_vae_row(title, data, settings)
    icm_vae_row("The default without the causal prior", data, settings | {"causal_prior": False})


def guidance(seed):
    data = crlkit.generate(
        "refraction", size=32, design="environments", changes="all", environments=41, seed=1
    )
    for title, settings in AIDS.items():
        figures = []
        for method in ("ivae", "sufficient-change"):
            with quiet(), tempfile.TemporaryDirectory() as out:
                short = {"steps": 1200, "refit_steps": 500, "seed": seed, "report": False}
                run = crlkit.train(method, data, out=out, **short, **settings)
                figures.append(
                    crlkit.evaluate(run, data, metrics=["mcc"], context=False, intervened=False)["mcc"]
                )
        print(f"| {title} | {' | '.join(f'{figure:.2f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["icm-vae", "guidance"])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.which == "icm-vae":
        icm_vae(arguments.folder, arguments.seed)
    else:
        guidance(arguments.seed)
