"""How well a small supervised network reads each 3D scene's continuous variables from 64 px pictures.

    python benchmarks/read_back.py [--nuisance] [SCENE ...]

Every picture has a random one of the four cameras. The correlations are on the test split.
"""

import argparse
import tempfile

import numpy as np

import crlkit
from crlkit.core.progress import quiet

SOLID = ("circuit", "spring", "slope", "refraction", "plasticine", "figure")
STEPS = 1500

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=SOLID)
    parser.add_argument("--nuisance", action="store_true")
    arguments = parser.parse_args()
    print("| Scene | MCC | Weakest variable |\n|---|---|---|")
    for name in arguments.scenes:
        with quiet(), tempfile.TemporaryDirectory() as folder:
            data = crlkit.generate(name, view="random", nuisance=arguments.nuisance)
            continuous = [variable.name for variable in data.variables if variable.kind == "continuous"]
            data = crlkit.load_data(data, variables=continuous)
            run = crlkit.train("supervised", data, out=folder, steps=STEPS, report=False)
            test = data.split("test")
            codes = np.asarray(run.encode(test.observations()))
        mcc = crlkit.score(test.factors, codes, metrics=["mcc"], context=False, variables=test.variables)
        each = mcc.metrics["mcc"]["per_factor"]
        weakest = min(each, key=each.get)
        print(f"| `{name}` | {mcc['mcc']:.3f} | `{weakest}`, {each[weakest]:.3f} |", flush=True)
