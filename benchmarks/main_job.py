"""The whole `crlkit train icm-vae` command on the public files, against the published program.

    python benchmarks/main_job.py PENDULUM_FOLDER FLOW_FOLDER --yardstick ../shared/yardstick.py

Every command starts with an empty cache, so it reads the PNG files. Scores are medians over the seeds.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def crlkit(*arguments, cache):
    """The command's JSON, its seconds and its peak memory in GB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "crlkit", *map(str, arguments), "--json"]
    process = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=os.environ | {"CRLKIT_CACHE": cache}
    )
    printed = process.stdout.read()
    usage = os.wait4(process.pid, 0)[2]
    return json.loads(printed), time.perf_counter() - start, usage.ru_maxrss / 1e6


def measure(folder, like, seed, flags):
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        test, seconds, memory = crlkit(
            "train", "icm-vae", folder, "--like", like, "--out", run, "--seed", seed, *flags, cache=scratch
        )
        published = "--split", "train", "--protocol", "icm-vae", "--no-context", "--counterfactual-rows", 0
        train = crlkit("evaluate", run, *published, cache=scratch)[0]["metrics"]
    figures = {"seconds": seconds, "GB": memory, "MCC": test["metrics"]["mcc"]["value"]}
    figures["MCC under intervention"] = test["intervened"]["metrics"]["mcc"]["value"]
    figures |= {
        key: train[name]["value"]
        for key, name in [("D", "dci_disentanglement"), ("C", "dci_completeness"), ("IRS", "irs")]
    }
    return figures | {
        f"error {name}": row["error"]
        for name, row in test["counterfactuals"]["variables"].items()
        if row.get("error")
    }


def line(figures):
    return ", ".join(f"{name} {value:.4f}" for name, value in figures.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `crlkit train`.")
    parser.add_argument("folders", nargs="+", type=Path, help="named pendulum or flow")
    parser.add_argument("--yardstick", help="a script that prints the published program's seconds")
    parser.add_argument("--seeds", type=int, default=3)
    arguments, flags = parser.parse_known_args()
    published = arguments.yardstick and int(subprocess.check_output([sys.executable, arguments.yardstick]))
    for folder in arguments.folders:
        runs = []
        for seed in range(arguments.seeds):
            runs.append(measure(folder, folder.name.partition(".")[0], seed, flags))
            print(f"{folder.name}, seed {seed}: {line(runs[-1])}", flush=True)
        medians = {name: statistics.median(run[name] for run in runs) for name in runs[0]}
        print(f"{folder.name}, median: {line(medians)}")
        if published and folder.name.startswith("pendulum"):
            print(f"published program: {published} s, or {published / medians['seconds']:.0f} times as long")
