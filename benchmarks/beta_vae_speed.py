"""Train beta-vae and pythae's BetaVAE, each with its defaults, on the same pictures for as many epochs.

Usage: python benchmarks/beta_vae_speed.py PYTHON_WITH_PYTHAE [--scene pendulum] [--epochs 3]

Each time covers the library's whole training call, with building, validating and saving, but no imports.
The error is the mean squared error per value on the validation split, decoded from the posterior's mean.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch


def run_pythae(folder, epochs):
    from pythae.models import BetaVAE, BetaVAEConfig
    from pythae.pipelines import TrainingPipeline
    from pythae.trainers import BaseTrainerConfig

    train, validation = (
        torch.from_numpy(np.load(folder / f"{name}.npy")).movedim(-1, 1).contiguous() / 255
        for name in ("train", "validation")
    )
    start = time.perf_counter()
    model = BetaVAE(BetaVAEConfig(input_dim=tuple(train.shape[1:])))
    configuration = BaseTrainerConfig(output_dir=str(folder / "pythae"), num_epochs=epochs)
    TrainingPipeline(model, configuration)(train, validation)
    seconds = time.perf_counter() - start
    with torch.no_grad():
        drawn = model.eval().decoder(model.encoder(validation).embedding).reconstruction
    return seconds, (drawn - validation).square().mean().item()


def run_crlkit(folder, data, epochs):
    import crlkit
    from crlkit.methods.beta_vae import BetaVaeSettings

    train = crlkit.train
    steps = -(-epochs * len(data.split("train")) // BetaVaeSettings().batch_size)
    start = time.perf_counter()
    run = train("beta-vae", data, out=folder / "crlkit", steps=steps, report=False)
    seconds = time.perf_counter() - start
    validation = data.split("validation").observations()
    return seconds, np.square(run.reconstruct(validation) / 255 - validation / 255).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--scene", default="pendulum")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()

    import crlkit

    data = crlkit.load_data(arguments.scene)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for split in ("train", "validation"):
            np.save(folder / f"{split}.npy", data.split(split).observations())
        command = [arguments.python, __file__, "--peer", name, str(arguments.epochs)]
        subprocess.run(command, check=True, stdout=sys.stderr)
        results = {"pythae": json.loads((folder / "result.json").read_text())}
        results["crlkit"] = run_crlkit(folder, data, arguments.epochs)
    images = arguments.epochs * len(data.split("train"))
    print(f"{images:,} images of {data.shape}, {torch.get_num_threads()} threads")
    for library, (seconds, error) in results.items():
        print(f"{library}: {seconds:.1f} s, {images / seconds:,.0f} images/s, error {error:.5f}")
    print(f"ratio: {results['pythae'][0] / results['crlkit'][0]:.1f}")


if __name__ == "__main__":
    # PyTorch imports this when the first optimiser is made, which is no part of either library's work.
    import torch._dynamo

    if sys.argv[1:2] == ["--peer"]:
        work = Path(sys.argv[2])
        (work / "result.json").write_text(json.dumps(run_pythae(work, int(sys.argv[3]))))
    else:
        main()
