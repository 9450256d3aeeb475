"""Time crlkit's scores beside the same protocols written plainly with scikit-learn.

Usage: python benchmarks/scoring.py [versus] [commands] [large]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.stats import entropy
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.preprocessing import StandardScaler

import crlkit

CASES = Path(__file__).parents[2] / "shared/data/metric-cases"


def mixture(rows, factors, codes, categorical=0):
    random = np.random.default_rng(0)
    truth = random.normal(size=(rows, factors))
    mixed = np.tanh(truth @ random.normal(size=(factors, codes)) / factors**0.5)
    truth[:, :categorical] = np.clip(2 * truth[:, :categorical] + 5, 0, 9).astype(int)
    return truth.astype(np.float32), (mixed + 0.05 * random.normal(size=mixed.shape)).astype(np.float32)


def case(name, *shape):
    """The public arrays if they are beside the checkout, or else a mixture of their size."""
    if not CASES.is_dir():
        return mixture(*shape)
    return [np.load(CASES / f"{name}.{side}.npy") for side in ("factors", "codes")]


def plain_r2(factors, codes):
    """The better of a linear and a kernel regressor. It fits one half, where crlkit fits five folds."""
    half = len(factors) // 2
    y, x = (StandardScaler().fit(side[:half]).transform(side.astype(float)) for side in (factors, codes))
    grid = {"alpha": [1, 0.1, 0.01, 0.001], "gamma": np.logspace(-2, 2, 4)}
    model = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=3).fit(x[:half], y[:half])
    if cross_val_score(LinearRegression(), x[:half], y[:half], cv=3).mean() > model.best_score_:
        model = LinearRegression().fit(x[:half], y[:half])
    return np.mean(1 - (y[half:] - model.predict(x[half:])).var(0) / y[half:].var(0))


def plain_disentanglement(factors, codes):
    fitted = len(factors) * 4 // 5
    models = [GradientBoostingRegressor(random_state=0).fit(codes[:fitted], y[:fitted]) for y in factors.T]
    importance = np.stack([model.feature_importances_ for model in models], 1) + 1e-12
    return np.average(1 - entropy(importance, base=len(models), axis=1), weights=importance.sum(1))


def timed(function, *arguments, repeats=1, **options):
    """The result, and the median time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function(*arguments, **options)
        times.append(time.perf_counter() - start)
    return result, np.median(times)


def command(*arguments):
    """Seconds and peak memory of a whole command."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "crlkit", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - start:.2f} s, {usage.ru_maxrss / 1e6:.2f} GB"


def score_command(factors, codes, *options):
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "arrays.npz"), factors=factors, codes=codes)
        return command("score", f"{file}:factors", f"{file}:codes", *options)


def versus():
    for key, plain, arrays in (
        ("r2", plain_r2, case("nonlinear-mixture", 8000, 5, 5)),
        ("dci_disentanglement", plain_disentanglement, case("pendulum-entangled", 5482, 4, 16)),
    ):
        theirs, slow = timed(plain, *arrays)
        ours, fast = timed(crlkit.score, *arrays, metrics=[key], context=False, repeats=5)
        print(
            f"{key}: {ours[key]:.4f} in {fast:.3f} s; plain {theirs:.4f} in {slow:.2f} s; {slow / fast:.0f}x"
        )
    _, seconds = timed(crlkit.score, *mixture(16_000, 129, 256), metrics=["mcc"], context=False, repeats=5)
    print(f"MCC, 16,000 x 129 x 256: {seconds:.3f} s")


def commands():
    print("crlkit --help:", command("--help").partition(",")[0])
    print("score, 8,000 x 5 x 5:", score_command(*case("nonlinear-mixture", 8000, 5, 5)))


def large():
    print("score, 200,000 x 20 x 64:", score_command(*mixture(200_000, 20, 64)))
    print(
        "with ten 10-class factors:",
        score_command(*mixture(200_000, 20, 64, 10), "--categorical", "0,1,2,3,4,5,6,7,8,9"),
    )


if __name__ == "__main__":
    for part in (versus, commands, large):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
